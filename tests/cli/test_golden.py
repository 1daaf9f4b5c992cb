"""The frozen corpus. If a change of bits is meant, run `lastbit golden regenerate`, and say why."""

import re
import shutil
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="module")
def frozen(root):
    lines = [line for path in (root / "golden/model").glob("*.txt") for line in path.read_text().splitlines()]
    return {name: digests for name, *digests in (line.split() for line in lines if not line.startswith("#"))}


def test_the_plain_path_regenerates_the_corpus(lastbit, root, release_build):
    lastbit.run("golden regenerate again --path plain")
    files = {path.name: path.read_text() for path in (root / "golden/model").glob("*.txt")}
    assert {path.name: path.read_text() for path in Path("again").iterdir()} == files


def test_verify_finds_what_was_changed_and_nothing_else(lastbit, root, frozen):
    shutil.copytree(root / "golden/model", "corpus")
    path = Path("corpus/cast.txt")
    lines = path.read_text().splitlines()
    names = [line.split()[0] for line in lines[2:5]]
    lines[2] = f"{names[0]} {frozen[names[0]][0]} 00000000"
    lines[3] = f"{names[1]} 00000000 {frozen[names[1]][1]}"
    lines[4] = "cast/lost 0 0"
    path.write_text("\n".join(lines))
    text = lastbit.run("golden verify corpus", 1).stdout
    assert text.startswith(f"{len(frozen) - 3:,} sets")
    assert [line.strip() for line in text.splitlines()[2::2]] == [names[0], names[1], "cast/lost", names[2]]

    path.write_text("# lastbit.golden/2\n")
    lastbit.refuses("golden verify corpus", "newer")
    lastbit.refuses("golden verify nowhere", "nowhere")


def rule_in_effect(unit, rule, k):
    """Steps of two lengths may be alike at one K, and all are for a sum that can only rise."""
    if "saturating" not in rule:
        return rule
    if re.search(r"\.u\d\.u\d$", unit):
        return "saturating"
    stored = k // 2 if ".sp" in unit else k
    limit = re.search(r"L=(\d+)", rule)
    return stored // 2 if "K/2" in rule else min(stored, int(limit[1])) if limit else stored


def test_the_vectors_tell_unlike_rules_apart(lastbit, frozen):
    """Units of the same formats and K have the same inputs, so one digest for two rules is a blind spot."""
    rows = [re.split(r"  +", line) for line in lastbit.run("units").stdout.splitlines()[1:]]
    rules = {row[0]: row[2] for row in rows}
    assert {name.split("/")[1] for name in frozen if name.startswith("unit/")} == set(rules)
    alike = defaultdict(set)
    for name, digests in frozen.items():
        if name.startswith("unit/"):
            _, unit, k = name.split("/")
            alike[tuple(digests)].add(rule_in_effect(unit, rules[unit], int(k[1:])))
    assert [group for group in alike.values() if len(group) > 1] == []


@pytest.mark.parametrize(
    "name",
    [
        "unit/sm80.mma.f32.bf16.bf16/k8",
        "unit/sm120.mma.nvf4.f32.e2m1.e2m1/k64",
        "unit/sm80.mma.sp.s32.s8.s8/k64",
        "schedule/bf16/epilogue-fma-beta",
        "schedule/tf32/tf32-split",
        "conv/nhwc/dgrad/crs",
        "cast/f32/e4m3/stochastic-nvidia",
        "cast/f32/e2m1/rz",
        "op/fma/bf16/ftz",
    ],
)
def test_exported_vectors_are_the_frozen_ones_and_their_command_gives_them(lastbit, frozen, name):
    lastbit.run(f"golden export {name} -o .")
    about = Path("about.txt").read_text().splitlines()
    for role, digest in zip(("input:", "output:"), frozen[name], strict=True):
        stems = [line.split()[1] for line in about if line.startswith(role)]
        tensors = [np.load(f"{stem}.npy") for stem in stems]
        assert f"{zlib.crc32(b''.join(tensor.tobytes() for tensor in tensors)):08x}" == digest
        for stem, tensor in zip(stems, tensors, strict=True):
            words = " ".join(
                line.split("//")[0] for line in Path(f"{stem}.hex").read_text().splitlines()
            ).split()
            assert [int(word, 16) for word in words] == tensor.view(f"u{tensor.itemsize}").ravel().tolist()
    command = next(line for line in about if line.startswith("command:")).split()[2:]
    lastbit.run([*command, "-o", "again.npy"])
    assert np.load("again.npy").tobytes() == np.load("d.npy").tobytes()


def test_an_unknown_set_is_refused(lastbit):
    lastbit.refuses("golden export unit/none -o out", "golden list")
    assert not Path("out").exists()
