"""Tensors in a safetensors file, written and read one at a time."""

import hashlib
import json
import math
import mmap
import os
import tempfile
import weakref
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import typed, words_and_format
from ._errors import InputError

_LONGEST_HEADER = 100_000_000  # That of the safetensors library.
_CHUNK = 1 << 22
_LARGE = 1 << 20
_DTYPES = {
    **{name: name.upper() for name in ("f64", "f32", "f16", "bf16")},
    **{name: f"F8_{name.upper()}" for name in ("e4m3", "e5m2", "e8m0")},
    "s8": "I8",
    "s32": "I32",
}


def _dtype(format: _core.Format) -> str:
    return _DTYPES.get(format.name, f"U{8 * format.bytes}")


def _are_counts(values: Any) -> bool:
    return isinstance(values, list) and all(type(each) is int and each >= 0 for each in values)


def _buffer(size: int) -> "bytearray | mmap.mmap":
    """A large one does not come on top of what earlier calls left with malloc, and is not left there."""
    if size <= _LARGE:
        return bytearray(size)
    _core.release_freed_memory()
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE)


def oriented(stored: NDArray[Any], reference: dict[str, Any]) -> NDArray[Any]:
    return typed(stored.transpose(np.argsort(reference["axes"])), _core.parse_format(reference["format"]))


class Store:
    """Holds its tensors in a temporary file, or in the file that it was opened from.

    A tensor's reference has its `key`, its `format`, its `axes` in the order in which they are stored, and
    the `crc32` of its bytes.
    """

    def __init__(self, file: "IO[bytes] | None" = None, name: str = "the trace") -> None:
        self._file = file or tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._name = name
        self._start = self._size = 0
        self._entries: dict[str, dict[str, Any]] = {}
        self._keys_by_content: dict[tuple[Any, ...], str] = {}
        self.metadata: dict[str, Any] = {}

    def put(self, key: str, array: Any, *, shared: bool = False) -> dict[str, Any]:
        """Copies the array. Equal `shared` ones are kept once, such as weights that every token uses."""
        words, format = words_and_format(array)
        # Keeping the order of the axes in memory spares a copy, and lets a diagnosis see the real strides.
        axes = sorted(range(words.ndim), key=lambda axis: -abs(words.strides[axis]))
        stored = words.transpose(axes)
        data = np.ascontiguousarray(stored).reshape(-1).view(np.uint8).data
        if shared:
            content = hashlib.sha256(data).digest(), format.name, stored.shape
            key = self._keys_by_content.setdefault(content, key)
        if key not in self._entries:
            self._file.write(data)
            self._file.flush()
            span = [self._size, self._size + len(data)]
            self._entries[key] = {"dtype": _dtype(format), "shape": list(stored.shape), "data_offsets": span}
            self._size = span[1]
        return {"key": key, "format": format.name, "axes": axes, "crc32": zlib.crc32(data)}

    def verify(self, reference: dict[str, Any]) -> None:
        """Raises a LookupError, TypeError or ValueError unless `read` can follow it."""
        entry, format = self._entries[reference["key"]], _core.parse_format(reference["format"])
        (begin, end), shape, axes = entry["data_offsets"], entry["shape"], reference["axes"]
        sound = _are_counts(shape) and len(shape) <= 8 and math.prod(shape) * format.bytes == end - begin > 0
        if not (
            sound
            and entry["dtype"] == _dtype(format)
            and _are_counts(axes)
            and sorted(axes) == [*range(len(shape))]
        ):
            raise ValueError(f"the tensor {reference['key']!r} does not fit its description")

    def size_of(self, reference: dict[str, Any]) -> int:
        begin, end = self._entries[reference["key"]]["data_offsets"]
        return int(end - begin)

    def _read_into(self, buffer: memoryview, offset: int) -> None:
        while buffer:
            count = os.preadv(self._file.fileno(), [buffer], self._start + offset)
            if count == 0:
                raise InputError(f"{self._name} was cut off after it was loaded; load it again")
            buffer, offset = buffer[count:], offset + count

    def read(self, reference: dict[str, Any]) -> NDArray[Any]:
        """The tensor as it is stored, which `oriented` turns back."""
        entry, format = self._entries[reference["key"]], _core.parse_format(reference["format"])
        size = self.size_of(reference)
        data = np.frombuffer(_buffer(size), np.uint8)
        self._read_into(data.data, entry["data_offsets"][0])
        # Damaged numbers would be blamed on the kernel. The first traces have no checksums.
        if "crc32" in reference and zlib.crc32(data.data) != reference["crc32"]:
            raise InputError(
                f"{self._name} is damaged: the tensor {reference['key']!r} does not match its checksum; "
                "copy or record it again"
            )
        return data.view(f"u{format.bytes}").reshape(entry["shape"])

    def save(self, path: Path, metadata: dict[str, str]) -> None:
        header = json.dumps({"__metadata__": metadata, **self._entries}, separators=(",", ":")).encode()
        header += b" " * (-len(header) % 8)
        if len(header) > _LONGEST_HEADER:
            raise InputError(
                "the trace has too many calls for one file; record fewer, with `modules` or `every`"
            )
        buffer = memoryview(bytearray(_CHUNK))
        try:
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".lastbit-") as folder:
                draft = Path(folder, "trace")
                with draft.open("wb") as file:
                    file.write(len(header).to_bytes(8, "little") + header)
                    for offset in range(0, self._size, _CHUNK):
                        self._read_into(buffer[: self._size - offset], offset)
                        file.write(buffer[: self._size - offset])
                draft.replace(path)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None

    @staticmethod
    def open(path: Path) -> "Store":
        try:
            if not path.is_file():
                raise InputError(f"there is no file {path}")
            store = Store(path.open("rb"), str(path))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        store._read_header()
        return store

    def _read_header(self) -> None:
        size, start = os.fstat(self._file.fileno()).st_size, self._file.read(9)
        length = int.from_bytes(start[:8], "little")
        self._start = 8 + length
        cut_off = f"{self._name} is cut off: it has {size:,} bytes, and needs {{}}; copy or record it again"
        foreign = InputError(
            f"{self._name} is not a trace; `lastbit.torch.record(...).save(path)` writes one"
        )
        if len(start) == 9 and (start[8:] != b"{" or length > _LONGEST_HEADER):
            raise foreign
        if size < max(self._start, 9):
            raise InputError(cut_off.format("more for its header"))
        try:
            self._entries = json.loads(start[8:] + self._file.read(max(length - 1, 0)))
            self.metadata = dict(self._entries.pop("__metadata__", {}))
            spans = [entry["data_offsets"] for entry in self._entries.values()]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise foreign from None
        if not all(_are_counts(span) and len(span) == 2 for span in spans):
            raise foreign
        self._size = max((span[1] for span in spans), default=0)
        if size < self._start + self._size:
            raise InputError(cut_off.format(f"{self._start + self._size:,}"))
