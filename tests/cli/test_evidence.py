"""What the project claims of real GPUs: golden/gpu, the units' evidence and docs/evidence.md agree."""

import re
from collections import defaultdict
from pathlib import Path

import pytest
from test_replay import write_recording

COLUMNS = (
    "Recorded by this project",
    "Recorded by others",
    "Rebuilt from others' digests",
    "Published model",
    "Assumed",
)


def replay_golden(lastbit, folder):
    """Its recordings, once it has been found fit to be golden/gpu."""
    assert sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) < 10 << 20, "too large"
    lines = (folder / "open.txt").read_text().splitlines()
    listed = {folder / line.split()[0] for line in lines if line and not line.startswith("#")}
    found = any(folder.rglob("*.lbrec"))
    recordings = lastbit.json(["replay", folder], 1 if listed else 0)["recordings"] if found else []
    assert all(one["origin"] == "gpu" for one in recordings), "not from a GPU"
    differing = {
        Path(one["file"]) for one in recordings if one["mismatches"] and one["verdict"] != "plausible"
    }
    assert differing == listed, "open.txt is out of date"
    return recordings


def unit_evidence(lastbit):
    """By unit: the columns that it belongs in."""
    columns = {}
    for line in lastbit.run("units").stdout.splitlines()[1:]:
        level, sources = re.search(r"(recorded|published|assumed): (.*)", line).groups()
        recorded = {
            0 if x.startswith("this project") else 2 if "rebuilt" in x else 1 for x in sources.split("; ")
        }
        columns[line.split()[0]] = {"recorded": recorded, "published": {3}, "assumed": {4}}[level]
    return columns


def test_golden_gpu_is_reproduced_and_is_what_the_units_claim(lastbit, root):
    recordings = replay_golden(lastbit, root / "golden/gpu")
    units = [(one["unit"]["name"], one["mismatches"]) for one in recordings if one["unit"]]
    confirmed = {name for name, _ in units} - {name for name, mismatches in units if mismatches}
    assert {name for name, columns in unit_evidence(lastbit).items() if 0 in columns} == confirmed


@pytest.mark.parametrize(
    ("changes", "listed", "cause"),
    [
        ({"origin": "model"}, "", "not from a GPU"),
        ({"origin": "gpu", "result": 12}, "", '"passed": false'),
        ({"origin": "gpu", "result": 12}, "another.lbrec", "out of date"),
    ],
)
def test_golden_gpu_takes_no_model_output_and_no_unlisted_mismatch(lastbit, changes, listed, cause):
    write_recording("one.lbrec", **changes)
    Path("open.txt").write_text(listed)
    with pytest.raises(AssertionError, match=cause):
        replay_golden(lastbit, lastbit.folder)


def evidence_table(lastbit):
    rows = defaultdict(lambda: [defaultdict(list) for _ in COLUMNS])
    for name, columns in unit_evidence(lastbit).items():
        arch, *instruction, accumulator, a, b = name.split(".")
        for column in columns:
            rows[arch, ".".join(instruction)][column][accumulator].append((a, b))

    def inputs_text(pairs):
        """Formats that mix freely are joined by slashes."""
        words = []
        while pairs:
            mixed = [b for a, b in pairs if a == pairs[0][0]]
            block = [(a, b) for a in mixed for b in mixed]
            if pairs[0] not in block or not set(block) <= set(pairs):
                block = pairs[:1]
                mixed = ["*".join(dict.fromkeys(pairs[0]))]
            words.append("/".join(mixed))
            pairs = [pair for pair in pairs if pair not in block]
        return " ".join(words)

    def cell(inputs_by_accumulator):
        return "; ".join(
            f"`{inputs_text(inputs)}` to {to}"
            for to, inputs in sorted(inputs_by_accumulator.items(), reverse=True)
        )

    lines = [["GPU", "Instruction", *COLUMNS], ["---"] * (2 + len(COLUMNS))]
    # Instructions and architectures with the same entries share a row.
    archs = defaultdict(list)
    for (arch, instruction), cells in rows.items():
        archs[(instruction, *map(cell, cells))].append(arch)
    instructions = defaultdict(list)
    for (instruction, *cells), names in archs.items():
        instructions[(" ".join(names), *cells)].append(instruction)
    lines += [[names, " ".join(kinds), *cells] for (names, *cells), kinds in instructions.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def test_the_evidence_page_lists_every_unit_as_the_table_of_units_does(lastbit, root):
    table = evidence_table(lastbit)
    assert f"\n\n{table}\n" in (root / "docs/evidence.md").read_text(), f"its table should be:\n{table}"
