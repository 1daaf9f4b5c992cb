"""PantheonSim's m16n8 `mma.sync` calls, as matrices and as per-lane registers: warp_registers.jsonl."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lbrec import (
    FORMAT_BITS,
    Provenance,
    Recording,
    Tensor,
    from_codes,
    from_registers,
    product_case,
    register_case,
)


def recognises(folder: Path) -> bool:
    return (folder / "warp_registers.jsonl").is_file() and (folder / "digests.csv").is_file()


def place(operand: str, lane: int, element: int, per_register: int) -> tuple[int, int]:
    """The PTX ISA's fragment layouts. B comes out as [n, k]."""
    group, member = divmod(lane, 4)
    if operand in "cd":
        return group + 8 * (element // 2), 2 * member + element % 2
    register, within = divmod(element, per_register)
    k_block, row_block = divmod(register, 2) if operand == "a" else (register, 0)
    return group + 8 * row_block, (4 * k_block + member) * per_register + within


def matrices(calls: list[dict[str, Any]], operand: str, format_name: str, rows: int, columns: int) -> Tensor:
    bits = FORMAT_BITS[format_name]
    per_register = 32 // bits
    codes = [0] * (len(calls) * rows * columns)
    for index, call in enumerate(calls):
        for lane, registers in enumerate(call[operand]):
            for element in range(len(registers) * per_register):
                word = int(registers[element // per_register], 16) >> (bits * (element % per_register))
                row, column = place(operand, lane, element, per_register)
                codes[(index * rows + row) * columns + column] = word % (1 << bits)
    return from_codes(format_name, (len(calls), rows, columns), codes)


def grouped_calls(folder: Path) -> dict[tuple[str, str], list[dict[str, Any]]]:
    groups: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    for line in (folder / "warp_registers.jsonl").read_text(encoding="utf-8").splitlines():
        call = json.loads(line)
        groups[call["device"], call["instruction"]].append(call)
    return groups


def provenance(device: str) -> Provenance:
    return Provenance(
        device=device,
        source="PantheonSim, github.com/pantheongpu/pantheonsim",
        method="rebuilt from the published recipe, with the published digests",
        licence="Apache-2.0",
        files="warp_registers.jsonl",
    )


def matrix_recording(name: str, arch: str, calls: list[dict[str, Any]], origin: Provenance) -> Recording:
    instruction = calls[0]["instruction"]
    _, shape, *_, d_type, a_type, b_type, c_type = instruction.split(".")
    m, n, k = map(int, re.findall(r"\d+", shape))
    return Recording(
        name=name,
        case=product_case("mma", arch, instruction, a_type, b_type, d_type) | {"transpose_b": True},
        tensors={
            "a": matrices(calls, "a", a_type, m, k),
            "b": matrices(calls, "b", b_type, n, k),
            "acc_init": matrices(calls, "c", c_type, m, n),
            "d": matrices(calls, "d", d_type, m, n),
        },
        provenance=origin,
    )


def read(folder: Path) -> Iterator[Recording]:
    for (device, instruction), calls in grouped_calls(folder).items():
        yield matrix_recording(f"{device}-{instruction}", device, calls, provenance(device))


def read_registers(folder: Path) -> Iterator[Recording]:
    for (device, instruction), calls in grouped_calls(folder).items():
        yield Recording(
            name=f"{device}-{instruction}",
            case=register_case(device, instruction),
            tensors={key: from_registers([call[key] for call in calls]) for key in "abcd"},
            provenance=provenance(device),
        )
