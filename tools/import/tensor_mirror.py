"""Tiles and GEMMs rebuilt from the digests of tensor-mirror: manifest.jsonl and a folder for each set."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from lbrec import FORMAT_BITS, Provenance, Recording, Tensor, product_case


def recognises(folder: Path) -> bool:
    return (folder / "manifest.jsonl").is_file()


def ptx_spelling(name: str) -> str:
    """From the source's `m16n8k32.mxf8f6f4.1x.f32...`."""
    name = re.sub(r"\.(\w*f[468]\w*f4)\.", r".kind::\1.", name)
    return "mma." + re.sub(r"\.(\d)x\.", r".block_scale.scale_vec::\1X.", name)


def operand_format(name: str, instruction: str) -> str:
    """At K = 32 the card reads all of an e2m1 byte's bits 5:0, as e2m3, and the source made them random."""
    return "e2m3" if name == "e2m1" and "k32." in instruction else name


def without_unused_bits(data: bytes, format_name: str) -> bytes:
    bits = 7 if format_name == "ue4m3" else FORMAT_BITS[format_name]
    return data if bits >= 8 else bytes(byte % 2**bits for byte in data)


def read(folder: Path) -> Iterator[Recording]:
    for line in (folder / "manifest.jsonl").read_text(encoding="utf-8").splitlines():
        entry = json.loads(line)
        count, m, n, k = (entry[key] for key in ("count", "M", "N", "K"))
        a, b = (operand_format(entry[key], entry["instruction"]) for key in ("a_type", "b_type"))
        arrays = {
            "a": ("a.bin", a, (count, m, k)),
            "b": ("b.bin", b, (count, n, k)),
            "acc_init": ("c.bin", entry["c_type"], (count, m, n)),
            "d": ("d.bin", entry["d_type"], (count, m, n)),
        }
        if scales := re.search(r"\.(\d)x\.", entry["instruction"]):
            scale = "ue4m3" if entry["instruction"].endswith("ue4m3") else "e8m0"
            arrays["scale_a"] = ("sfa.bin", scale, (count, m, int(scales[1])))
            arrays["scale_b"] = ("sfb.bin", scale, (count, int(scales[1]), n))
        op = "gemm" if entry["path"].startswith("gemm/") else "mma"
        case = product_case(op, entry["device"], ptx_spelling(entry["instruction"]), a, b, entry["d_type"])
        yield Recording(
            name=entry["path"],
            case=case | {"transpose_b": True},
            tensors={
                key: Tensor(
                    name, shape, without_unused_bits((folder / entry["path"] / file).read_bytes(), name)
                )
                for key, (file, name, shape) in arrays.items()
            },
            provenance=Provenance(
                device=entry["device"],
                source="tensor-mirror, github.com/PabloSoage/tensor-mirror",
                method="rebuilt from the published recipe, with the published SHA-256",
                licence="Apache-2.0",
                files=f"{entry['path']} (run {entry['source_run']}, SHA-256 {entry['source_d_sha256']})",
            ),
        )
