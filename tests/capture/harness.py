"""The runner's modules, and the vendor's layout tables that judge them."""

import csv
import functools
import os
import re
import sys
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tools/capture"), str(ROOT / "tools/import")]

from cases import read_suite  # noqa: E402

SUITE = ROOT / "tools/capture/suite.jsonl"
CASES = {case.name: case for case in read_suite(SUITE)}
LAYOUTS = Path(os.environ.get("LASTBIT_DATA", ROOT.parent / "shared")) / "layouts"
needs_layouts = pytest.mark.skipif(
    not LAYOUTS.is_dir(), reason=f"LANE LAYOUTS NOT CHECKED: {LAYOUTS} is missing; set LASTBIT_DATA"
)


def spread(scales, shape):
    """One for each element of an operand that they cover in equal blocks."""
    return scales.repeat(shape[0] // scales.shape[0], 0).repeat(shape[1] // scales.shape[1], 1)


@functools.cache
def layout_tables():
    """By name: rows of (lane, register, bit, block, row, column)."""
    tables = defaultdict(list)
    for file in ("nvidia_mma.csv", "nvidia_wgmma.csv"):
        with (LAYOUTS / file).open() as lines:
            for row in csv.DictReader(lines):
                keys = ("lane", "reg", "bit", "block", "row", "col")
                tables[row["layout"]].append(tuple(int(row[key]) for key in keys))
    return {name: sorted(set(rows)) for name, rows in tables.items()}


@functools.cache
def layout_index():
    with (LAYOUTS / "index.csv").open() as lines:
        return [row for row in csv.DictReader(lines) if row["file"].startswith("nvidia")]


def layout(spelling, operand, bits):
    """That of any listed instruction of this shape whose elements are as wide; None if there is none."""
    m, n, k = re.search(r"\.m(\d+)n(\d+)k(\d+)", spelling).groups()
    sizes = {"A": {"M": m, "K": k}, "B": {"N": n, "K": k}, "D": {"M": m, "N": n}}[operand]
    quads = "m8n8k4" in spelling and "f16" in spelling
    if (m, n, operand, bits) == ("64", "8", "D", 16):  # Listed for N = 32, whose first registers these are.
        return [row for row in layout_tables()["D_64x32_b16"] if row[5] < 8]
    for entry in layout_index():
        name = entry["layout"]
        if (
            entry["operand"] == operand
            and all(entry[key] == size for key, size in sizes.items())
            and re.search(rf"_b{bits}(_|$)", name)
            and ("quad" in name) == quads
            and (not quads or ".row.col." in entry["instruction"])
            and (operand != "A" or name.startswith("Asp") == (".sp" in spelling))
        ):
            return layout_tables()[name]
    return None
