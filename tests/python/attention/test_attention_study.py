"""A slice of the study of attention, softmax and norms in tests/study/attention."""

import json
import math
import subprocess
import sys

import pytest


def test_correct_kernels_pass_and_large_faults_fail(root, tmp_path):
    log = tmp_path / "log.jsonl"
    script = root / "tests/study/attention/run.py"
    run = subprocess.run(
        [sys.executable, "-B", script, "--percent", "5", "--jobs", "1", "--log", log],
        capture_output=True,
        text=True,
    )
    assert run.stderr == ""
    records = [json.loads(line) for line in log.read_text().splitlines()]
    correct = [record for record in records if not record["kind"].endswith("faulty")]
    large = [
        record
        for record in records
        if record["kind"].endswith("faulty") and (record["ratio"] or math.inf) >= 3
    ]
    assert len(correct) >= 100
    assert [record for record in correct if record["verdict"] == "wrong"] == []
    assert sum(record["verdict"] == "wrong" for record in large) >= 0.9 * len(large) > 30


@pytest.mark.parametrize(
    ("case", "rival"), [("rms-norm-faulty:170", "wrong-eps"), ("layer-norm-faulty:141", "narrow-accumulator")]
)
def test_two_faults_that_give_the_same_bits_are_not_confirmed(root, case, rival):
    command = [sys.executable, "-B", root / "tests/study/attention/run.py", "--seed", "8", "--show", case]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f" {rival}: " in report and report.count("confirmed") == report.count("not confirmed") > 1
