"""AMD's captures of MFMA, WMMA and DOT results: dots.jsonl and wmma_tiles.jsonl."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lbrec import (
    FORMAT_BITS,
    DataError,
    Provenance,
    Recording,
    Tensor,
    from_codes,
    product_case,
    register_case,
)

ARCHS = {"MI300X": "gfx942", "Radeon Pro W7900": "gfx1100", "Radeon AI Pro R9700": "gfx1201"}
TILE = 16


@dataclass(frozen=True)
class Group:
    """The calls of one instruction. Each has a whole tile, or one element of D and its operands."""

    file: str
    device: str
    instruction: str
    wave: int
    calls: list[dict[str, Any]]

    @property
    def arch(self) -> str:
        return ARCHS[self.device]

    @property
    def side(self) -> int:
        return TILE if self.file == "wmma_tiles.jsonl" else 1

    @property
    def depth(self) -> int:
        return len(self.calls[0]["a"]) // self.side

    def format(self, operand: str) -> str:
        return str(self.calls[0][f"{operand}_type"]).replace("xf32", "tf32")

    def codes(self, operand: str) -> list[list[int]]:
        values = (call[operand] for call in self.calls)
        return [[int(word, 16) for word in ([one] if isinstance(one, str) else one)] for one in values]

    def recording(self, case: dict[str, Any], tensors: dict[str, Tensor]) -> Recording:
        name = f"{self.device}-{self.instruction}-wave{self.wave}"
        return Recording(name, case, tensors, provenance(self.device, self.file))


def provenance(device: str, file: str) -> Provenance:
    source = "rocjitsu, github.com/ROCm/rocm-systems"
    return Provenance(device, source, "published words", licence="MIT", files=file)


def recognises(folder: Path) -> bool:
    return (folder / "dots.jsonl").is_file() and (folder / "wmma_tiles.jsonl").is_file()


def groups(folder: Path) -> Iterator[Group]:
    for file in ("dots.jsonl", "wmma_tiles.jsonl"):
        found: dict[tuple[str, str, int], list[dict[str, Any]]] = defaultdict(list)
        for line in (folder / file).read_text(encoding="utf-8").splitlines():
            call = json.loads(line)
            wave = call.get("wave", 64 if "mfma" in call["instruction"] else 32)
            found[call["device"], call["instruction"], wave].append(call)
        yield from (Group(file, *key, calls) for key, calls in found.items())


def matrices(group: Group, operand: str, rows: int, columns: int) -> Tensor:
    codes = [code for call in group.codes(operand) for code in call]
    return from_codes(group.format(operand), (len(group.calls), rows, columns), codes)


def read(folder: Path) -> Iterator[Recording]:
    for group in groups(folder):
        side, depth = group.side, group.depth
        yield group.recording(
            product_case("mma", group.arch, group.instruction, *(group.format(operand) for operand in "abd")),
            {
                "a": matrices(group, "a", side, depth),
                "b": matrices(group, "b", depth, side),
                "acc_init": matrices(group, "c", side, side),
                "d": matrices(group, "d", side, side),
            },
        )


def instruction_shape(group: Group) -> tuple[int, int]:
    """M, which is also N, and the number of blocks."""
    found = re.search(r"_(\d+)x\d+x\d+_(?:(\d+)b_)?", group.instruction)
    if not found:
        raise DataError(f"{group.instruction} has no shape")
    return int(found[1]), int(found[2] or 1)


def holders(group: Group, line: int, k: int) -> list[tuple[int, int]]:
    """The lanes, each with its element, for A[line, k] or B[k, line] of block 0; after AMD's ISA manuals."""
    if group.arch == "gfx1100":
        return [(line + copy, k) for copy in range(0, group.wave, TILE)]
    if group.arch == "gfx1201" and group.wave == 32:
        return [(line + TILE * (k // 4 % 2), k % 4 + 4 * (k // 8))]
    size, blocks = instruction_shape(group)
    run = size * group.depth * blocks // group.wave
    return [(line + size * blocks * (k // run), k % run)]


def input_registers(group: Group, operand: str) -> Tensor:
    bits = FORMAT_BITS[group.format(operand)]
    count = (holders(group, 0, group.depth - 1)[0][1] + 1) * bits // 32
    words = [0] * (len(group.calls) * group.wave * count)
    for call, codes in enumerate(group.codes(operand)):
        for index, code in enumerate(codes):
            line, k = divmod(index, group.depth) if operand == "a" else divmod(index, group.side)[::-1]
            for lane, element in holders(group, line, k):
                register, bit = divmod(element * bits, 32)
                words[(call * group.wave + lane) * count + register] |= code << bit
    return from_codes("u32", (len(group.calls), group.wave, count), words)


def result_registers(group: Group, operand: str, lanes: int, count: int) -> Tensor:
    """A lone result is in lane 0's first register. RDNA3 spreads a tile over its lanes in row-major order."""
    words = [0] * (len(group.calls) * lanes * count)
    for call, codes in enumerate(group.codes(operand)):
        for index, code in enumerate(codes):
            register, lane = divmod(index, lanes)
            words[(call * lanes + lane) * count + register] = code
    return from_codes("u32", (len(group.calls), lanes, count), words)


def read_registers(folder: Path) -> Iterator[Recording]:
    """The source gives matrices, so the registers are ours: whatever it leaves out of A, B and C is zero."""
    for group in groups(folder):
        if group.instruction.startswith("v_dot"):
            continue
        size, blocks = instruction_shape(group)
        whole = (group.wave, size * size * blocks // group.wave)
        yield group.recording(
            register_case(group.arch, group.instruction) | {"wave": group.wave},
            {
                "a": input_registers(group, "a"),
                "b": input_registers(group, "b"),
                "c": result_registers(group, "c", *whole),
                "d": result_registers(group, "d", *(whole if group.side == TILE else (1, 1))),
            },
        )
