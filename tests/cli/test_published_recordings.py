"""The model against what real GPUs returned to other people."""

import csv
import json
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file


@pytest.fixture(scope="module")
def imported(published, root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    subprocess.run(
        [sys.executable, root / "tools/import/import_recordings.py", published, "-o", folder], check=True
    )
    return folder


def replay_without_mismatch(lastbit, paths, path):
    recordings = lastbit.json(["replay", *paths, "--path", path])["recordings"]
    for recording in recordings:
        assert not recording["not_judged"]
        assert (recording["origin"], recording["mismatches"]) == ("gpu", 0)
    return recordings


def test_no_mismatch_on_the_plain_path(lastbit, imported):
    """It takes a share of the whole GEMMs, which have 700 million products."""
    others = [folder for folder in imported.iterdir() if folder.name != "mmaemu"]
    assert replay_without_mismatch(lastbit, others + sorted(imported.glob("mmaemu/*"))[::23], "plain")


def test_no_mismatch_and_exactly_the_replayed_units_claim_to_be_recorded(lastbit, imported):
    recordings = replay_without_mismatch(lastbit, [imported], "tuned")
    judged = Counter()
    for recording in recordings:
        judged[Path(recording["file"]).parent.name] += recording["elements"]
    # The published set of Khattak and Mikaitis is larger than the part that is usually to hand.
    assert judged.pop("khattak-mikaitis") >= 60000
    in_registers = {"pantheonsim": 79872, "rocjitsu": 628, "tensor-mirror": 76544}
    assert {name: judged.pop(f"{name}-registers") for name in in_registers} == in_registers
    assert judged.pop("zluda") == 384
    assert judged.pop("pantheonsim-forms-matrices") == 28800
    # So is that of mmaemu.
    assert judged.pop("mmaemu") >= 1897272
    assert judged == {
        "observations": 193,
        "pantheonsim": 86016,
        "pantheonsim-forms": 32256,
        "rocjitsu": 1108,
        "rocjitsu-wmma": 165,
        "tensor-mirror": 480640,
    }

    replayed = {recording["unit"]["name"] for recording in recordings if recording["unit"]}
    lines = lastbit.run("units").stdout.splitlines()
    claimed = {line.split()[0] for line in lines if re.search("recorded: (.*; )?(?!this project)", line)}
    assert claimed == replayed


def test_ptx_spellings_of_casts_and_operations_mean_what_cards_did(lastbit, published):
    """PantheonSim's results, stored as the capture runner would. Of a pair, it keeps the low half."""
    forms = defaultdict(list)
    with (published / "pantheonsim/elementwise.csv").open() as lines:
        for row in csv.DictReader(lines):
            forms[row["instruction"]].append(row)
    for instruction, rows in forms.items():
        cast = instruction.startswith("cvt")
        result, source = (instruction.split(".")[i] for i in (-2 if cast else -1, -1))
        columns = {key: key for key in "abc" if rows[0][key]}
        if cast:
            columns = {"a": "b" if result.endswith("x2") else "a"}
        tensors = {}
        for key, column in (columns | {"d": "d"}).items():
            size = int(re.search(r"\d+", result if key == "d" else source)[0]) // 8
            tensors[key] = np.array([int(row[column], 16) for row in rows], "u8").astype(f"u{size}")
        case = {"op": "cast" if cast else "op", "instruction": instruction}
        provenance = {"origin": "gpu", "device": "H100", "source": "PantheonSim", "method": "rebuilt"}
        metadata = {"lastbit_recording": "1", "case": json.dumps(case), "provenance": json.dumps(provenance)}
        save_file(tensors, f"{instruction}.lbrec", metadata)
    recordings = lastbit.json("replay .")["recordings"]
    assert {recording["mismatches"] for recording in recordings} == {0}
    assert sum(recording["elements"] for recording in recordings) == 8766
