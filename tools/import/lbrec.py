"""Writes the recording format of docs/recordings.md."""

import json
import struct
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

WORD_BYTES = {"f32": 4, "tf32": 4, "f16": 2, "bf16": 2}
FLOAT_TYPES = {"f32": "F32", "f16": "F16"}


class DataError(Exception):
    """The published data is not what its importer expects."""


@dataclass(frozen=True)
class Tensor:
    format: str
    shape: tuple[int, ...]
    data: bytes

    @property
    def word_bytes(self) -> int:
        return WORD_BYTES.get(self.format, 1)

    def __post_init__(self) -> None:
        needed = self.word_bytes
        for extent in self.shape:
            needed *= extent
        if needed != len(self.data):
            raise DataError(f"shape {self.shape} in {self.format} needs {needed} bytes, not {len(self.data)}")


def from_codes(format_name: str, shape: tuple[int, ...], codes: Iterable[int]) -> Tensor:
    size = WORD_BYTES.get(format_name, 1)
    return Tensor(format_name, shape, b"".join(code.to_bytes(size, "little") for code in codes))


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
    case: dict[str, str | bool]
    tensors: dict[str, Tensor] = field(repr=False)
    provenance: Provenance

    def write(self, folder: Path) -> None:
        header: dict[str, object] = {
            "__metadata__": {
                "lastbit_recording": "1",
                "case": json.dumps(self.case),
                "provenance": json.dumps(asdict(self.provenance)),
            }
        }
        offset = 0
        for key, tensor in self.tensors.items():
            header[key] = {
                "dtype": FLOAT_TYPES.get(tensor.format, f"U{8 * tensor.word_bytes}"),
                "shape": tensor.shape,
                "data_offsets": [offset, offset + len(tensor.data)],
            }
            offset += len(tensor.data)
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        payload = b"".join(tensor.data for tensor in self.tensors.values())

        folder.mkdir(parents=True, exist_ok=True)
        safe_name = "".join(c if c.isalnum() or c in "._" else "-" for c in self.name.lower())
        partial = folder / f"{safe_name}.partial"
        try:
            partial.write_bytes(struct.pack("<Q", len(text)) + text + payload)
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
