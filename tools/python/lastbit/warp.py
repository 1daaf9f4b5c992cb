"""Single instructions on the registers of a warp's lanes, and their fragment layouts.

Registers are NumPy arrays of uint32 with the shape [lanes, registers]. An f64 takes two, low word first.
"""

from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Unpack

from . import _core
from ._arrays import typed, words_and_format
from ._errors import InputError
from ._matrix import Unit
from ._types import ArrayLike, FormatLike

__all__ = ["Layout", "Mma", "MmaOperands", "Move", "layout"]

_PLACE = np.dtype([(name, np.intp) for name in ("lane", "element", "reg", "bit", "block", "row", "column")])


@dataclass(frozen=True, eq=False)
class Layout:
    """Where one operand lies. `places` has the fields lane, element, reg, bit, block, row and column."""

    operand: str
    lanes: int
    registers: int
    bits: int
    blocks: int
    rows: int
    columns: int
    span: int
    places: NDArray[np.void]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the matrix, with a leading axis if the instruction computes several products."""
        return (self.blocks, self.rows, self.columns) if self.blocks > 1 else (self.rows, self.columns)

    def _slots(self) -> tuple[Any, Any]:
        """Indices into the registers, as little-endian bits, and into the matrix."""
        places = self.places
        if self.span != 1 or places["bit"].max() >= 32:
            raise InputError(f"this {self.operand} is no plain matrix in 32-bit registers; use its places")
        bits = (32 * places["reg"] + places["bit"])[:, None] + np.arange(self.bits)
        return (places["lane"][:, None], bits), (places["block"], places["row"], places["column"])

    def _require_fit(self, format: _core.Format) -> None:
        if format.bits != self.bits and (format.is_signed or format.is_float or format.bits < self.bits):
            raise InputError(
                f"{self.operand} has elements of {self.bits} bits, and {format.name} has {format.bits}; "
                "use a format of that width, or unsigned integers that hold the containers"
            )

    def pack(self, matrix: ArrayLike) -> NDArray[np.uint32]:
        """The registers that hold the bits of a matrix."""
        words, format = words_and_format(matrix, "the matrix")
        self._require_fit(format)
        if words.shape != self.shape:
            raise InputError(f"{self.operand} has shape {list(self.shape)}, not {list(words.shape)}")
        if int(words.max()) >> self.bits:
            raise InputError(f"{int(words.max()):#x} does not fit the {self.bits} bits of an element")
        slots, elements = self._slots()
        codes = words.reshape(self.blocks, self.rows, self.columns)[elements].astype(np.uint64)
        bits = np.zeros((self.lanes, 32 * self.registers), np.uint8)
        bits[slots] = codes[:, None] >> np.arange(self.bits, dtype=np.uint64) & 1
        return np.packbits(bits, axis=1, bitorder="little").view(np.uint32)

    def unpack(self, registers: ArrayLike, format: FormatLike) -> NDArray[Any]:
        """The matrix that these registers hold."""
        parsed = _core.parse_format(format)
        self._require_fit(parsed)
        slots, elements = self._slots()
        words = _registers(registers, self.operand, (self.lanes, self.registers))
        bits = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")[slots].astype(np.uint64)
        matrix = np.zeros((self.blocks, self.rows, self.columns), f"u{parsed.bytes}")
        matrix[elements] = (bits << np.arange(self.bits, dtype=np.uint64)).sum(axis=1)
        return typed(matrix.reshape(self.shape), parsed)


def _layout(fields: dict[str, Any]) -> Layout:
    return Layout(places=np.array(fields.pop("places"), _PLACE), **fields)


def _registers(array: ArrayLike, name: str, shape: tuple[int, int]) -> NDArray[np.uint32]:
    words, format = words_and_format(array, name)
    if format.bytes != 4 or words.shape not in (shape, shape[:1] if shape[1] == 1 else shape):
        raise InputError(
            f"{name} must be 32-bit registers of shape {list(shape)}, not {format.name} of shape "
            f"{list(words.shape)}; Layout.pack makes them from a matrix"
        )
    return np.ascontiguousarray(words).reshape(shape)


def _bytes(shared: object) -> NDArray[np.uint8]:
    if isinstance(shared, bytes | bytearray):
        return np.frombuffer(shared, np.uint8)
    if not isinstance(shared, np.ndarray) or shared.dtype.hasobject or not shared.flags.c_contiguous:
        raise TypeError("shared memory must be bytes, a bytearray or a contiguous NumPy array")
    return shared.reshape(-1).view(np.uint8)


def layout(arch: str, instruction: str, operand: str, *, wave: int = 0) -> Layout:
    """`operand` is "A", "B", "C", "D", "E" (sparsity metadata), "SFA" or "SFB" (scales)."""
    return _layout(_core.layout(arch, instruction, operand, wave))


class MmaOperands(TypedDict, total=False):
    """What sparse and block-scaled instructions and `wgmma` take besides A, B and C."""

    metadata: "ArrayLike | None"
    sparsity_selector: int | None
    scale_a: "ArrayLike | None"
    scale_a_byte_id: int | None
    scale_a_thread_id: int | None
    scale_b: "ArrayLike | None"
    scale_b_byte_id: int | None
    scale_b_thread_id: int | None
    shared: bytes | bytearray | NDArray[Any] | None
    a_descriptor: int | None
    b_descriptor: int | None
    transpose_a: bool | None
    transpose_b: bool | None
    negate_a: bool | None
    negate_b: bool | None


class Mma:
    """`mma.sync`, `mma.sp`, `wgmma`, MFMA or WMMA, by the vendor's spelling. Call it to execute it."""

    def __init__(self, arch: str, instruction: str, *, wave: int = 0) -> None:
        self._instruction = _core.Mma(arch, instruction, wave)
        self.unit = Unit(**self._instruction.unit())

    def layout(self, operand: str) -> Layout:
        return _layout(self._instruction.layout(operand))

    def __call__(
        self,
        a: "ArrayLike | None" = None,
        b: "ArrayLike | None" = None,
        c: "ArrayLike | None" = None,
        **more: Unpack[MmaOperands],
    ) -> NDArray[np.uint32]:
        """The registers of D. Without `c` the sum starts at zero."""
        given: dict[str, Any] = {"a": a, "b": b, "c": c, **more}
        operands = {"a": "A", "b": "B", "c": "C", "metadata": "E", "scale_a": "SFA", "scale_b": "SFB"}
        for name, operand in operands.items():
            if given.get(name) is not None:
                given[name] = _registers(given[name], name, self._instruction.shape(operand))
        if given.get("shared") is not None:
            given["shared"] = _bytes(given["shared"])
        return self._instruction.execute(given).words()


class Move:
    """`ldmatrix`, `stmatrix` or `movmatrix`, by its PTX. `addresses` has each lane's byte offset."""

    def __init__(self, arch: str, instruction: str) -> None:
        self._instruction = _core.Move(arch, instruction)
        self.layout = _layout(self._instruction.layout())
        self._shape = self.layout.lanes, self.layout.registers

    def load(self, shared: bytes | bytearray | NDArray[Any], addresses: ArrayLike) -> NDArray[np.uint32]:
        return self._instruction.load(_bytes(shared), addresses).words()

    def store(self, shared: bytearray | NDArray[Any], addresses: ArrayLike, registers: ArrayLike) -> None:
        memory = _bytes(shared)
        if not memory.flags.writeable:
            raise InputError("the shared memory is read-only; pass a bytearray or a writable array")
        self._instruction.store(memory, addresses, _registers(registers, "registers", self._shape))

    def transpose(self, registers: ArrayLike) -> NDArray[np.uint32]:
        return self._instruction.transpose(_registers(registers, "registers", self._shape)).words()
