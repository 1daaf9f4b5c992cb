"""tensor-mirror's block-scaled tiles as registers: it keeps each lane's scale word, and the selectors."""

import json
from array import array
from collections.abc import Iterator
from pathlib import Path

import tensor_mirror
from lbrec import Provenance, Recording, Tensor, from_codes, register_case
from pantheonsim import place


def registers(path: Path, operand: str, count: int, bits: int) -> Tensor:
    """From row-major tiles, of which B's are [n, k]. A code keeps the bits that its container has."""
    codes = array("I" if bits == 32 else "B", path.read_bytes())
    size, per_register = len(codes) // count, 32 // bits
    columns = size // (8 if operand == "b" else 16)
    places = (place(operand, lane, i, per_register) for lane in range(32) for i in range(size // 32))
    order = [row * columns + column for row, column in places]
    ordered = [codes[start + index] for start in range(0, len(codes), size) for index in order]
    if bits == 4:
        ordered = [low % 16 + high % 16 * 16 for low, high in zip(ordered[::2], ordered[1::2], strict=True)]
    return Tensor("u32", (count, 32, size // 32 // per_register), array(codes.typecode, ordered).tobytes())


def read(folder: Path) -> Iterator[Recording]:
    for line in (folder / "manifest.jsonl").read_text(encoding="utf-8").splitlines():
        entry = json.loads(line)
        files, count = folder / entry["path"], entry["count"]
        if not (files / "sel.bin").is_file():
            continue
        bits = 256 // entry["K"]
        tensors = {x: registers(files / f"{x}.bin", x, count, bits if x in "ab" else 32) for x in "abcd"}
        for x in "ab":
            tensors[f"scale_{x}"] = Tensor("u32", (count, 32, 1), (files / f"s{x}.bin").read_bytes())
        tensors["selectors"] = from_codes("u32", (count, 4), array("H", (files / "sel.bin").read_bytes()))
        yield Recording(
            name=entry["path"],
            case=register_case(entry["device"], tensor_mirror.ptx_spelling(entry["instruction"])),
            tensors=tensors,
            provenance=Provenance(
                device=entry["device"],
                source="tensor-mirror, github.com/PabloSoage/tensor-mirror",
                method="rebuilt from the published recipe, with the published SHA-256",
                licence="Apache-2.0",
                files=f"{entry['path']} (run {entry['source_run']}, SHA-256 {entry['source_d_sha256']})",
            ),
        )
