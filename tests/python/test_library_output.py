"""Verdicts on real cuBLASLt outputs, all of them correct. The target study_library_output takes all."""

import sys
from pathlib import Path

import lastbit
import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "study"))

from library_output import archive, calls, check, missed_targets


@pytest.fixture(scope="module")
def folder(published):
    return published / "mmaemu"


@pytest.fixture(scope="module")
def by_id(folder):
    return {call["id"]: call for call in calls(folder)}


def test_a_share_of_the_calls_meets_every_target(folder):
    assert len(calls(folder)) == 2777
    assert not missed_targets(folder, calls(folder)[::20])


@pytest.mark.parametrize(
    ("name", "hint", "flags"),
    [
        ("hopper0022", "none", "--out-overflow saturate"),
        ("ada0960", "none", "--epilogue fma-alpha-zero"),
        ("ada0156", "none", ""),
        ("ada2344", "none", "--split-k-merge folded"),
        ("ada2344", "split", "--split-k-merge folded"),
        ("ada2442", "none", "--split-k-deal round-robin"),
        ("hopper0003", "kernel", "--split-k"),
        ("hopper0058", "none", ""),
    ],
)
def test_a_call_that_the_first_release_misjudged_is_exact(folder, by_id, name, hint, flags):
    report = check(folder, by_id[name], hint)
    assert report.verdict == "exact"
    assert not report.causes
    schedule = report.to_dict()["schedule"]
    assert any(flags in fitting for fitting in [schedule["flags"], *schedule["alike"]])


def test_one_element_names_no_schedule(folder, by_id):
    report = check(folder, by_id["ada2482"], "none")
    assert (report.verdict, report.elements) == ("exact", 1)
    assert not report.to_dict()["schedule"]["found"]


def test_a_stated_overflow_policy_binds(folder, by_id):
    report = check(folder, by_id["hopper0022"], "none", out_overflow="nonfinite")
    assert report.verdict == "wrong"
    assert report.causes[0].id == "overflow-policy"


def test_the_proven_bound_allows_for_scales_whose_product_underflows(folder, by_id):
    call = by_id["ada0156"]
    tensors = archive(folder / call["file"])
    options = {name: call[name] for name in ("arch", "a_format", "b_format", "out_format")}
    options |= dict.fromkeys(["scale_a", "scale_b"], np.float32([2.0**-75]))
    # Neither a search nor a trial can excuse the output, and the golden one keeps what the GPU lost.
    options |= {"scale_order": "a-first", "search": False, "proven_only": True}
    report = lastbit.check_gemm(tensors[call["a"]], tensors[call["b"]], tensors[call["id"]], **options)
    assert report.mismatches > 0
    assert report.verdict == "plausible"
