"""Tiles and GEMMs rebuilt from the digests of tensor-mirror: manifest.jsonl and a folder for each set."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from lbrec import Provenance, Recording, Tensor, product_case


def recognises(folder: Path) -> bool:
    return (folder / "manifest.jsonl").is_file()


def ptx_spelling(name: str) -> str:
    """From the source's `m16n8k32.mxf8f6f4.1x.f32...`."""
    name = re.sub(r"\.(\w*f[468]\w*f4)\.", r".kind::\1.", name)
    return "mma." + re.sub(r"\.(\d)x\.", r".block_scale.scale_vec::\1X.", name)


def read(folder: Path) -> Iterator[Recording]:
    for line in (folder / "manifest.jsonl").read_text(encoding="utf-8").splitlines():
        entry = json.loads(line)
        count, m, n, k = (entry[key] for key in ("count", "M", "N", "K"))
        arrays = {
            "a": ("a.bin", entry["a_type"], (count, m, k)),
            "b": ("b.bin", entry["b_type"], (count, n, k)),
            "acc_init": ("c.bin", entry["c_type"], (count, m, n)),
            "d": ("d.bin", entry["d_type"], (count, m, n)),
        }
        if scales := re.search(r"\.(\d)x\.", entry["instruction"]):
            arrays["scale_a"] = ("sfa.bin", "u8", (count, m, int(scales[1])))
            arrays["scale_b"] = ("sfb.bin", "u8", (count, int(scales[1]), n))
        op = "gemm" if entry["path"].startswith("gemm/") else "mma"
        formats = (entry["a_type"], entry["b_type"], entry["d_type"])
        case = product_case(op, entry["device"], ptx_spelling(entry["instruction"]), *formats)
        yield Recording(
            name=entry["path"],
            case=case | {"transpose_b": True},
            tensors={
                key: Tensor(format_name, shape, (folder / entry["path"] / file).read_bytes())
                for key, (file, format_name, shape) in arrays.items()
            },
            provenance=Provenance(
                device=entry["device"],
                source="tensor-mirror, github.com/PabloSoage/tensor-mirror",
                method="rebuilt from the published recipe, with the published SHA-256",
                licence="Apache-2.0",
                files=f"{entry['path']} (run {entry['source_run']}, SHA-256 {entry['source_d_sha256']})",
            ),
        )
