"""Which matrix element each lane's registers hold, after the PTX ISA."""

import re
from array import array
from dataclasses import dataclass
from operator import itemgetter

from lbrec import FORMAT_BITS

Place = tuple[int, int, int]  # Block, row, column. B is [n, k].


@dataclass(frozen=True)
class MatrixInstruction:
    spelling: str
    kind: str
    m: int
    n: int
    k: int
    d: str
    a: str
    b: str
    c: str

    @classmethod
    def parse(cls, spelling: str) -> "MatrixInstruction":
        kind, *parts = spelling.split(".")
        shape = re.search(r"\.m(\d+)n(\d+)k(\d+)\.", spelling)
        types = [part for part in parts if part in FORMAT_BITS][:4]
        if kind == "wmma" and len(types) == 2:
            types[1:1] = ["f16", "f16"]
        if kind == "wgmma":
            types += types[:1]
        if kind not in ("mma", "wmma", "wgmma") or not shape or len(types) != 4:
            raise ValueError(f"'{spelling}' is not the full PTX spelling of an mma, wmma or wgmma")
        if kind == "wgmma" and shape[2] != "8":
            raise ValueError("wgmma is run with N = 8 only, since N affects no value")
        return cls(spelling, kind, int(shape[1]), int(shape[2]), int(shape[3]), *types)

    @property
    def sparse(self) -> bool:
        return re.search(r"\.sp[.:]", self.spelling) is not None

    @property
    def scales(self) -> int:
        """For each row of A; 0 without block scaling."""
        found = re.search(r"scale_vec::(\d)X", self.spelling)
        return int(found[1]) if found else 0

    @property
    def threads(self) -> int:
        return 128 if self.kind == "wgmma" else 32

    @property
    def blocks(self) -> int:
        """f16 m8n8k4 does four products at once, one in each pair of quads."""
        return 4 if (self.m, self.k, self.a) == (8, 4, "f16") else 1

    def shapes(self) -> dict[str, tuple[int, int]]:
        """Of each operand of one product. A sparse A holds the stored half; its metadata is a word a lane."""
        shapes = {
            "a": (self.m, self.k // 2 if self.sparse else self.k),
            "b": (self.n, self.k),
            "acc_init": (self.m, self.n),
        }
        if self.sparse:
            shapes["metadata"] = (self.threads, 1)
        if self.scales:
            shapes |= {"scale_a": (self.m, self.scales), "scale_b": (self.scales, self.n)}
        return shapes | {"d": (self.m, self.n)}

    def element_bits(self, operand: str) -> int:
        """In a register, where fp6 takes a byte."""
        formats = {"a": self.a, "b": self.b, "acc_init": self.c, "d": self.d, "metadata": "u32"}
        bits = FORMAT_BITS[formats.get(operand, "u8")]
        return 8 if bits == 6 else bits

    def places(self, operand: str) -> list[Place]:
        """Of every element, lane by lane, from the lowest bits of a lane's first register."""
        rows, columns = self.shapes()[operand]
        bits = self.element_bits(operand)
        if self.kind == "wmma" or operand == "metadata":  # wmma loads its own fragments.
            return [(0, row, column) for row in range(rows) for column in range(columns)]
        if self.kind == "wgmma" and operand == "b":
            return shared_memory_places(rows, columns, bits)
        if operand.startswith("scale_"):
            return [scale_place(operand, lane, byte % self.scales) for lane in range(32) for byte in range(4)]
        count = self.blocks * rows * columns // self.threads
        place = quad_pair_place if self.blocks == 4 else warp_place
        return [place(operand, rows, bits, lane, i) for lane in range(self.threads) for i in range(count)]

    def order(self, operand: str) -> list[int]:
        rows, columns = self.shapes()[operand]
        return [(block * rows + row) * columns + column for block, row, column in self.places(operand)]


def warp_place(operand: str, rows: int, bits: int, lane: int, element: int) -> Place:
    warp, group, member = lane // 32, lane % 32 // 4, lane % 4
    run = max(32 // bits, 1) if operand in ("a", "b") else 2
    piece, within = divmod(element, run)
    across, down = divmod(piece, 1 if rows == 8 else 2)
    return 0, 16 * warp + 8 * down + group, (4 * across + member) * run + within


def quad_pair_place(operand: str, _rows: int, bits: int, lane: int, element: int) -> Place:
    block, upper = lane % 16 // 4, 4 * (lane // 16)
    if operand in ("a", "b") or bits == 16:
        return block, upper + lane % 4, element
    return block, upper + (lane & 1) + (element & 2), (element & 4) + (lane & 2) + (element & 1)


def scale_place(operand: str, lane: int, scale: int) -> Place:
    return (0, lane // 4 + 8 * (lane % 2), scale) if operand == "scale_a" else (0, scale, lane // 4)


def shared_memory_places(rows: int, columns: int, bits: int) -> list[Place]:
    """K-major without swizzle: core matrices of 8 rows by 16 bytes, one after another along k."""
    run = 128 // bits
    return [(0, row, k + i) for k in range(0, columns, run) for row in range(rows) for i in range(run)]


def permuted(data: bytes, element_bytes: int, order: list[int], tile_size: int) -> bytes:
    code = {1: "B", 2: "H", 4: "I", 8: "Q"}[element_bytes]
    elements, result, pick = array(code, data), array(code), itemgetter(*order)
    for start in range(0, len(elements), tile_size):
        result.extend(pick(elements[start : start + tile_size]))
    return result.tobytes()


def to_registers(instruction: MatrixInstruction, operand: str, matrices: bytes) -> bytes:
    order, bits = instruction.order(operand), instruction.element_bits(operand)
    data = permuted(matrices, max(bits // 8, 1), order, max(order) + 1)
    if bits >= 8:
        return data
    per_byte = 8 // bits
    return bytes(
        sum(code << (bits * i) for i, code in enumerate(data[start : start + per_byte]))
        for start in range(0, len(data), per_byte)
    )


def from_registers(instruction: MatrixInstruction, registers: bytes) -> bytes:
    order = instruction.order("d")
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return permuted(registers, instruction.element_bits("d") // 8, inverse, len(order))
