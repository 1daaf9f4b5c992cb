"""Runs PTX kernels on the CPU, with a GPU's bits and a sanitizer."""

import operator
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._arrays import is_torch
from ._errors import InputError

__all__ = ["Dependence", "KernelError", "Module", "Parameter", "Pointer", "Run"]

_Sizes = int | Sequence[int]
_Span = tuple[int, int, bool, str, int]


class KernelError(InputError):
    """A faulty kernel. The message has the source line and the thread.

    `kind` is `out-of-bounds`, `misaligned`, `race`, `uninitialized`, `deadlock`, `trap`,
    `illegal-instruction` or `step-limit`.
    """

    def __init__(self, message: str, kind: str) -> None:
        super().__init__(message)
        self.kind = kind

    def __str__(self) -> str:
        return str(self.args[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], self.kind)


class Parameter(NamedTuple):
    """`type` is as PTX spells it, and `size` counts bytes. A struct is an array of `b8`."""

    name: str
    type: str
    size: int


class Dependence(NamedTuple):
    """A reason why a GPU may give other bits: `fusion`, `approximate` or `atomic-order`, and where."""

    cause: str
    place: str
    instruction: str


@dataclass(frozen=True)
class Pointer:
    """Points `offset` bytes into an array, a tensor or a storage, all of which the kernel may touch."""

    storage: Any
    offset: int = 0
    name: str = ""


@dataclass(frozen=True)
class Run:
    """`grade` is `certain`, or the causes of the dependences. `output` is what the kernel printed."""

    grade: str
    dependences: list[Dependence]
    evidence: list[str]
    output: str
    steps: int

    @property
    def certain(self) -> bool:
        return not self.dependences

    def __str__(self) -> str:
        lines = (f"\n  {cause}: {place} ({instruction})" for cause, place, instruction in self.dependences)
        return f"grade: {self.grade}" + "".join(lines)


def _strided(start: int, shape: Sequence[int], strides: Sequence[int], item: int) -> tuple[int, int, int]:
    """The lowest address of a view, how many bytes it spans, and where in them its first element is."""
    if 0 in shape:
        return start, 0, 0
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    return start - before, sum(map(abs, reaches)) + item, before


def _span(given: Any, what: str) -> _Span:
    pointer = given if isinstance(given, Pointer) else Pointer(given)
    memory = pointer.storage
    writable = True
    if isinstance(memory, np.ndarray):
        if memory.dtype.hasobject or not memory.dtype.isnative:
            raise TypeError(f"{what} has dtype {memory.dtype}; pass numbers in this machine's byte order")
        start, size, first = _strided(memory.ctypes.data, memory.shape, memory.strides, memory.itemsize)
        writable = memory.flags.writeable
    elif not is_torch(memory) and type(memory).__name__ != "UntypedStorage":
        raise TypeError(f"{what} is a {type(memory).__name__}; pass an array, a number, bytes or None")
    elif memory.device.type != "cpu":
        raise TypeError(f"{what} is on {memory.device}; move it to the CPU")
    elif is_torch(memory):
        item = memory.element_size()
        start, size, first = _strided(
            memory.data_ptr(), memory.shape, [s * item for s in memory.stride()], item
        )
    else:
        start, size, first = memory.data_ptr(), memory.nbytes(), 0
    return start, size, writable, pointer.name, first + _within(pointer.offset, 64, f"the offset of {what}")


def _within(number: int, bits: int, what: str) -> int:
    if not -(2 ** (bits - 1)) <= operator.index(number) < 2 ** (bits - 1):
        raise InputError(f"{what} is {number}, which is out of range")
    return operator.index(number)


def _number(value: float, parameter: Parameter, what: str) -> bytes:
    """Python's numbers have no width, so they take the parameter's."""
    if parameter.type in ("f32", "f64") or (isinstance(value, float) and parameter.type in ("b32", "b64")):
        with np.errstate(over="ignore"):
            return np.float32(value).tobytes() if parameter.size == 4 else struct.pack("d", value)
    if isinstance(value, float) or parameter.size > 8:
        raise TypeError(
            f"{what} is {value}, but {parameter.name} is a .{parameter.type}; pass a NumPy scalar or bytes"
        )
    try:
        return value.to_bytes(parameter.size, "little", signed=value < 0)
    except OverflowError:
        raise InputError(f"{what} is {value}, which does not fit a .{parameter.type}") from None


def _argument(value: Any, parameter: Parameter, what: str) -> bytes | _Span:
    if isinstance(value, np.generic):
        return value.tobytes()
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if value is None:
        return bytes(8)
    return _number(value, parameter, what) if isinstance(value, int | float) else _span(value, what)


def _sizes(given: _Sizes, what: str) -> list[int]:
    sizes = list(given) if isinstance(given, Iterable) else [given]
    if not 1 <= len(sizes) <= 3:
        raise InputError(f"{what} has 1 to 3 sizes, not {len(sizes)}")
    return [_within(size, 64, f"a size of {what}") for size in sizes] + [1] * (3 - len(sizes))


class Module:
    """Decoded PTX. Whatever cannot run on `arch` is refused here, by its spelling and its line."""

    def __init__(self, text: str | bytes, arch: str = "h100") -> None:
        if not isinstance(text, str | bytes):
            raise TypeError(f"a module is made from the text of PTX, not from a {type(text).__name__}")
        self._module = _core.PtxModule(text.encode(errors="replace") if isinstance(text, str) else text, arch)
        self.arch = arch
        self.entries = {
            name: [Parameter(*p) for p in parameters] for name, parameters in self._module.entries()
        }

    def launch(
        self,
        entry: str,
        grid: _Sizes,
        block: _Sizes,
        args: Iterable[Any],
        shared: int = 0,
        *,
        cluster: _Sizes | None = None,
        buffers: Iterable[Any] = (),
        fuse: bool = True,
        check: bool = True,
        max_steps: int = 200_000_000,
        threads: int = 0,
    ) -> Run:
        """Runs a kernel, and raises `KernelError` if it is faulty.

        An array or a `Pointer` in `args` is a pointer to its memory. A NumPy scalar, a number or bytes are a
        value. `buffers` is more memory, which the kernel reaches by host addresses in structs or tables.
        `fuse=False` is ptxas's `--fmad=false`. `check=False` looks for no races or uninitialised reads.
        """
        args, buffers = list(args), list(buffers)
        parameters = self.entries[self._module.entry(entry)]
        if len(args) != len(parameters):
            raise InputError(f"{entry} takes {len(parameters)} arguments, not {len(args)}")
        arguments = [_argument(args[i], parameter, f"argument {i}") for i, parameter in enumerate(parameters)]
        options = {
            "grid": _sizes(grid, "the grid"),
            "block": _sizes(block, "the block"),
            "cluster": None if cluster is None else _sizes(cluster, "the cluster"),
            "shared": _within(shared, 64, "shared"),
            "buffers": [_span(buffer, f"buffer {i}") for i, buffer in enumerate(buffers)],
            "fuse": bool(fuse),
            "check": bool(check),
            "max_steps": _within(max_steps, 64, "max_steps"),
            "threads": _within(threads, 32, "threads"),
        }
        fields = self._module.launch(entry, arguments, options)
        fields["dependences"] = [Dependence(*found) for found in fields["dependences"]]
        return Run(**fields)
