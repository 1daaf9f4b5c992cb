"""A slice of the study of attention, softmax and norms in tests/study/attention."""

import json
import math
import subprocess
import sys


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
