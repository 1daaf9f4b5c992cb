"""Assertions, and reports and cases on their way to a notebook or another process."""

import pickle
import subprocess
import sys
from xml.etree import ElementTree

import lastbit as lb
import numpy as np
import pytest
from lastbit.testing import MismatchError, assert_cast, assert_conv, assert_gemm, assert_op, assert_same_bits

A, B = lb.generate_gemm("bf16", (96, 40, 512), pattern="normal")
CASE = lb.Case("gemm", A, B, arch="h100", out_format="bf16")


def test_an_assertion_returns_the_report_or_fails_with_the_diagnosis():
    assert assert_gemm(A, B, CASE.run(), arch="h100").verdict == "exact"
    with pytest.raises(AssertionError) as failure:
        assert_gemm(A, B, CASE.run(out_round="rz"), arch="h100", accept="plausible")
    cause = failure.value.report.causes[0]
    assert (cause.id, cause.confirmed) == ("output-rounding", True)
    assert " ".join(cause.message.split()) in " ".join(str(failure.value).split())
    assert str(pickle.loads(pickle.dumps(failure.value))) == str(failure.value)


def test_plausible_passes_only_when_accepted():
    order = np.random.default_rng(1).permutation(512)
    got = lb.gemm(A[:, order], B[order], arch="h100")
    with pytest.raises(MismatchError, match='accept="plausible"'):
        assert_gemm(A, B, got, arch="h100")
    report = assert_gemm(A, B, got, arch="h100", accept="plausible")
    assert report.verdict == "plausible"
    assert not report
    with pytest.raises(lb.InputError, match="cannot accept 'wrong'"):
        assert_gemm(A, B, -got, arch="h100", accept="wrong")


def test_the_other_assertions_against_numpy():
    x = np.random.default_rng(1).integers(1, 9, (2, 3, 6)).astype(np.float16)
    w = x[:, :, :2]
    windows = np.lib.stride_tricks.sliding_window_view(x, 2, axis=2)
    for check, right in [
        (lambda got: assert_conv(x, w, got, arch="a100"), np.einsum("ncqs,kcs->nkq", windows, w)),
        (lambda got: assert_op("div", x, x[::-1], got), x / x[::-1]),
        (lambda got: assert_cast(x / np.float64(7), got, "f16"), (x / np.float64(7)).astype(np.float16)),
        (lambda got: assert_same_bits(got, x * 0), x * 0),
    ]:
        assert check(right).mismatches == 0
        right.flat[5] *= -1
        with pytest.raises(MismatchError):
            check(right)


def test_a_failure_points_at_the_users_line(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import lastbit\ndef test_it():\n    lastbit.testing.assert_op('add', 1.0, 2.0, 4.0)\n"
    )
    result = subprocess.run(
        [sys.executable, "-B", "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "test_it.py:3: MismatchError" in result.stdout
    assert "testing.py" not in result.stdout


def test_a_report_displays_and_pickles():
    report = CASE.check(CASE.run(out_round="rz"))
    assert report._repr_html_().startswith("<div")
    assert "output-rounding" in report._repr_html_()
    assert "&lt;mine&gt;" in report.to_html("<mine>")
    assert ElementTree.fromstring(report.to_junit("mine")).find(".//failure") is not None
    copy = pickle.loads(pickle.dumps(report))
    assert copy == report != CASE.check(CASE.run())
    assert (copy.verdict, str(copy), copy.to_html()) == ("wrong", str(report), report.to_html())


@pytest.mark.parametrize(
    "case",
    [
        CASE,
        lb.Case(
            "conv", A.reshape(2, 3, 64, 128), B.reshape(-1)[:54].reshape(2, 3, 3, 3), arch="a100", stride=4
        ),
        lb.Case("cast", A.T, to="e2m1", round="stochastic", seed=3),
        lb.Case("fma", A, A[::-1], 1.5, round="ru"),
    ],
    ids=lambda case: case.op,
)
def test_cases_pickle(case):
    assert pickle.loads(pickle.dumps(case)).check(case.run()).verdict == "exact"


def test_a_case_of_a_later_version_is_refused():
    with pytest.raises(lb.InputError, match="version 2"):
        lb.Case("abs").__setstate__((2,))


def test_windows_hold_the_bits_of_the_whole_and_must_not_overlap():
    whole = CASE.run()
    assert_same_bits(CASE.run(window=np.s_[90:, 3:20]), whole[90:, 3:20])
    part = CASE.check(whole, window=np.s_[:50, :])
    with pytest.raises(lb.InputError, match="overlap"):
        lb.merge([part, part])
    with pytest.raises(TypeError, match="without a step"):
        CASE.run(window=np.s_[::2, :])
    with pytest.raises(lb.InputError, match="window"):
        CASE.run(window=np.s_[-5:, :])
