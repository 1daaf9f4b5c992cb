"""The cuda profile against what an H100 and an RTX 3060 returned."""

import csv
from collections import defaultdict

import numpy as np
import pytest

WORDS = {"f16": "u2", "bf16": "u2", "f32": "u4", "s32": "u4", "u32": "u4", "f64": "u8"}
MODES = {"rn": "rne", "rz": "rz", "rm": "rd", "rp": "ru"}


def recorded_cast(parts, a, b, d):
    """A packed conversion puts its first operand in the high half."""
    if parts[-2].endswith("x2"):
        a, d = np.concatenate([a, b]), np.concatenate([d >> 16, d & 0xFFFF])
    to = parts[-2].removesuffix("x2")
    flags = {"ftz": "--flush inputs", "relu": "--clamp relu"}
    np.save("a.npy", a.astype("u4"))
    modifiers = " ".join(flags[part] for part in parts[2:-2])
    return f"cast a.npy --format f32 --to {to} --round {MODES[parts[1][:2]]} {modifiers}", d.astype(WORDS[to])


def recorded_op(parts, operands, d):
    form = parts[-1].removesuffix("x2")
    word = WORDS[form]

    def elements(words):
        return words.astype("u4").view(word) if parts[-1].endswith("x2") else words.astype(word)

    for i, operand in enumerate(operands):
        np.save(f"{i}.npy", elements(operand))
    name = parts[0] + ("_nan" if "NaN" in parts else "")
    files = " ".join(f"{i}.npy" for i in range(len(operands)))
    flags = [
        f"--round {MODES[part]}" if part in MODES else f"--{part}" for part in parts[1:-1] if part != "NaN"
    ]
    return f"op {name} {files} --format {form} {' '.join(flags)}", elements(d)


@pytest.mark.parametrize("path", ["tuned", "plain"])
def test_the_cuda_profile_gives_every_recorded_elementwise_result(lastbit, published, path):
    forms = defaultdict(list)
    with (published / "pantheonsim/elementwise.csv").open() as file:
        for row in csv.DictReader(file):
            forms[row["instruction"]].append([int(row[key], 16) for key in "abcd" if row[key]])
    assert sum(map(len, forms.values())) == 8766
    for instruction, rows in forms.items():
        parts = instruction.split(".")
        *operands, d = np.array(rows, "u8").T
        if parts[0] == "cvt":
            command, want = recorded_cast(parts, operands[0], operands[-1], d)
        else:
            command, want = recorded_op(parts, operands, d)
        lastbit.run(f"{command} --like cuda --path {path} -o d.npy")
        np.testing.assert_array_equal(np.load("d.npy").view(want.dtype), want, instruction)
        if parts[0] != "cvt":
            report = lastbit.json(f"check {command} --like cuda --got d.npy")
            assert report["profile"]["evidence"]["level"] == "recorded", instruction
