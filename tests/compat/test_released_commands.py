"""Scripts that were written for a release still run, and the files that it wrote still open."""

import json
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from command_surface import lost_from, outputs_of, read_calls
from safetensors import safe_open

# Each of these takes seconds, so the test of the corpus alone runs them.
SLOW_COMMANDS = ("golden verify", "golden regenerate")


def test_every_call_runs_and_writes_what_it_did(lastbit, pinned):
    outputs = json.loads((pinned / "outputs.json").read_text())
    for line, calls in read_calls(pinned / "calls.txt").items():
        for words, wanted in zip(calls, outputs[line], strict=True):
            written = outputs_of(lastbit.path, words, lastbit.folder)
            assert lost_from(wanted, written, types_only=True) == [], " ".join(words)


def test_the_calls_use_every_flag_and_listed_value(pinned):
    calls = [words for some in read_calls(pinned / "calls.txt").values() for words in some]
    pairs = {pair for words in calls for pair in pairwise(words)}
    unused = []
    for command, flags in json.loads((pinned / "flags.json").read_text()).items():
        used = {word for words in calls if words[: len(command.split())] == command.split() for word in words}
        # `explain` knows --window only to refuse it.
        used |= {"--window"} if command.startswith("explain") else set()
        for flag, values in flags.items():
            if flag.startswith("-") and flag not in used and command not in SLOW_COMMANDS:
                unused.append(f"{command} {flag}")
            unused += [f"{flag} {value}" for value in values if (flag, value) not in pairs]
    assert unused == []


def test_the_corpus_verifies(lastbit, pinned):
    lastbit.run("golden verify golden --threads 0 --path tuned")
    # Refused for the value, so the flags are still known.
    lastbit.refuses("golden regenerate golden --threads 1 --path neither", "neither")


def test_recordings_replay_as_they_did(lastbit, pinned):
    wanted = json.loads(Path("replay.json").read_text())
    for recording in wanted["recordings"]:
        recording["unit"] = recording["unit"] and {"name": recording["unit"]["name"]}
    assert {recording["mismatches"] for recording in wanted["recordings"]} == {0}
    assert lost_from(wanted, lastbit.json("replay recordings")) == []


def test_a_reproducer_still_reproduces(lastbit, pinned):
    with safe_open("reproducer.safetensors", "np") as file:
        command = shlex.split(file.metadata()["command"])
    report = lastbit.json(command[1:], status=1)
    assert (report["elements"], report["mismatches"]) == (16, 16)


def test_the_capture_runner_reads_its_cases(pinned, root, monkeypatch):
    monkeypatch.syspath_prepend(root / "tools/import")
    monkeypatch.syspath_prepend(root / "tools/capture")
    from cases import read_suite

    lines = Path("cases.jsonl").read_text().splitlines()
    read = [case.fields for case in read_suite(Path("cases.jsonl"))]
    assert lost_from([json.loads(line) for line in lines], read) == []


@pytest.mark.parametrize(
    ("script", "flags"),
    [
        ("capture/capture.py", "-o --output --suite --only --credit --minutes --timeout --build"),
        ("import/import_recordings.py", "-o --output"),
    ],
)
def test_the_scripts_keep_their_flags(root, script, flags):
    text = subprocess.check_output([sys.executable, "-B", root / "tools" / script, "--help"], text=True)
    assert set(flags.split()) <= set(text.replace(",", " ").split())
