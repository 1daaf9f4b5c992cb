"""Faults that real kernels had: the shared field cases, and those rebuilt from public bug reports."""

import os
import subprocess
import sys
from pathlib import Path

import lastbit
import numpy as np
import pytest

FIELD = Path(__file__).resolve().parents[1] / "field"
SHARED = Path(os.environ.get("LASTBIT_DATA", FIELD.parents[2] / "shared")) / "field-cases"


def shared_cases():
    if not SHARED.is_dir():
        reason = f"NOT CHECKED ON THE FIELD CASES: {SHARED} is missing; set LASTBIT_DATA"
        return [pytest.param(None, None, None, None, marks=pytest.mark.skip(reason=reason))]
    table = [
        line.split("|")[1:] for line in (SHARED / "README.md").read_text().splitlines() if ".npz` |" in line
    ]
    rows = [[cell.strip(" `") for cell in row] for row in table]
    assert len(rows) == len(list(SHARED.glob("*.npz")))
    return [pytest.param(row[0], row[1], row[3], row[4], id=row[0]) for row in rows]


@pytest.mark.parametrize(("file", "call", "verdict", "cause"), shared_cases())
def test_a_shared_case_gets_its_verdict_and_its_cause(file, call, verdict, cause):
    report = eval(call, {**vars(lastbit), **np.load(SHARED / file)})
    assert (report.verdict, report.causes[0].id if report.causes else "none") == (verdict, cause), report


def score(*arguments):
    return subprocess.run(
        [sys.executable, "-B", FIELD / "run.py", *arguments], capture_output=True, text=True
    )


def test_every_rebuilt_fault_that_is_no_known_miss_gets_its_cause():
    known = (FIELD / "known_misses.txt").read_text().split()
    lines = score().stdout.splitlines()
    missed = [line for line in lines[:-1] if not line.startswith(" ")]
    assert int(lines[-1].split()[0]) > 300
    assert [line for line in missed if line.split(": ")[1].split(",")[0] not in known] == []
    assert [line for line in missed if line.startswith("falsely confirmed")] == []


def test_no_mended_kernel_is_wrong():
    result = score("--mended")
    assert result.returncode == 0, result.stdout + result.stderr
