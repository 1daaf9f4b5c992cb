"""The model against what real GPUs returned to other people."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def imported(published, root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    subprocess.run(
        [sys.executable, root / "tools/import/import_recordings.py", published, "-o", folder], check=True
    )
    return folder


@pytest.mark.parametrize("path", ["tuned", "plain"])
def test_no_mismatch(lastbit, imported, path):
    judged = Counter()
    for recording in lastbit.json(["replay", imported, "--path", path])["recordings"]:
        file = Path(recording["file"])
        if recording["not_judged"]:
            assert re.search("f8f6f4|mxf4", file.name), recording["not_judged"]
        else:
            assert (recording["origin"], recording["mismatches"]) == ("gpu", 0)
            judged[file.parent.name] += recording["elements"]
    # The published set of Khattak and Mikaitis is larger than the part that is usually to hand.
    assert judged.pop("khattak-mikaitis") >= 60000
    assert judged == {"observations": 193, "pantheonsim": 86016, "tensor-mirror": 371328}


def test_exactly_the_replayed_units_claim_to_be_recorded(lastbit, imported):
    recordings = lastbit.json(["replay", imported])["recordings"]
    replayed = {recording["unit"]["name"] for recording in recordings if recording["unit"]}
    claimed = {line.split()[0] for line in lastbit.run("units").stdout.splitlines() if "recorded: " in line}
    assert claimed == replayed
