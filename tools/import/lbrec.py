"""Writes the recording format of docs/recordings.md."""

import json
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

FORMATS_BY_BITS = {
    64: "f64",
    32: "f32 tf32 s32 u32",
    16: "f16 bf16",
    8: "e4m3 e5m2 e4m3fnuz e5m2fnuz e8m0 ue4m3 s8 u8",
    6: "e3m2 e2m3",
    4: "e2m1 s4 u4",
    1: "b1",
}
FORMAT_BITS = {name: bits for bits, names in FORMATS_BY_BITS.items() for name in names.split()}
FLOAT_TYPES = {"f32": "F32", "f16": "F16"}


def word_bytes(format_name: str) -> int:
    return (FORMAT_BITS[format_name] + 7) // 8


class DataError(Exception):
    """The published data is not what its importer expects."""


@dataclass(frozen=True)
class Tensor:
    format: str
    shape: tuple[int, ...]
    data: bytes

    @property
    def word_bytes(self) -> int:
        return word_bytes(self.format)

    def __post_init__(self) -> None:
        needed = self.word_bytes
        for extent in self.shape:
            needed *= extent
        if needed != len(self.data):
            raise DataError(f"shape {self.shape} in {self.format} needs {needed} bytes, not {len(self.data)}")


def from_codes(format_name: str, shape: tuple[int, ...], codes: Iterable[int]) -> Tensor:
    size = word_bytes(format_name)
    return Tensor(format_name, shape, b"".join(code.to_bytes(size, "little") for code in codes))


def recording_bytes(
    case: Mapping[str, object], provenance: Mapping[str, object], tensors: dict[str, Tensor]
) -> bytes:
    metadata = {"lastbit_recording": "1", "case": json.dumps(case), "provenance": json.dumps(provenance)}
    header: dict[str, object] = {"__metadata__": metadata}
    offset = 0
    for key, tensor in tensors.items():
        header[key] = {
            "dtype": FLOAT_TYPES.get(tensor.format, f"U{8 * tensor.word_bytes}"),
            "shape": tensor.shape,
            "data_offsets": [offset, offset + len(tensor.data)],
        }
        offset += len(tensor.data)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + b"".join(tensor.data for tensor in tensors.values())


@dataclass(frozen=True)
class Provenance:
    device: str
    source: str
    method: str
    licence: str
    files: str
    origin: str = "gpu"


@dataclass(frozen=True)
class Recording:
    name: str
    case: Mapping[str, object]
    tensors: dict[str, Tensor] = field(repr=False)
    provenance: Provenance

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        safe_name = "".join(c if c.isalnum() or c in "._" else "-" for c in self.name.lower())
        partial = folder / f"{safe_name}.partial"
        try:
            partial.write_bytes(recording_bytes(self.case, asdict(self.provenance), self.tensors))
            partial.replace(folder / f"{safe_name}.lbrec")
        finally:
            partial.unlink(missing_ok=True)


def product_case(
    op: str, arch: str, instruction: str, a_format: str, b_format: str, acc_format: str
) -> dict[str, str | bool]:
    return {
        "op": op,
        "arch": arch,
        "instruction": instruction,
        "a_format": a_format,
        "b_format": b_format,
        "acc_format": acc_format,
        "out_format": acc_format,
    }


def register_case(arch: str, instruction: str) -> dict[str, object]:
    return {"op": "mma", "arch": arch, "instruction": instruction, "registers": True, "out_format": "u32"}


def from_registers(calls: Sequence[Sequence[Sequence[str]]]) -> Tensor:
    """From [call][lane][register], in hexadecimal."""
    shape = (len(calls), len(calls[0]), len(calls[0][0]))
    return from_codes("u32", shape, (int(word, 16) for call in calls for lane in call for word in lane))
