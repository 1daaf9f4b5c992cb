"""What the diagnosis of a product reads from the residual, and what it says."""

import pickle
import xml.etree.ElementTree as ElementTree

import lastbit
import numpy as np
import pytest
from ml_dtypes import bfloat16


def operands(m, n, k, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((m, k), "f4").astype(bfloat16), (
        rng.standard_normal((k, n), "f4") / 32
    ).astype(bfloat16)


def gemm(a, b, **options):
    return lastbit.gemm(a, b, arch="h100", out_format="bf16", **options)


def check(a, b, got, **options):
    return lastbit.check_gemm(a, b, got, arch="h100", **options)


A, B = operands(64, 128, 1536)
K = np.arange(1536)
STALE = K - 192 * (K // 64 == 5)
RECIPES = [
    (lambda **o: gemm(A, B, **o)[:, K[:128] ^ 1], "permuted-output", "column XOR 1 in place of column"),
    (lambda **o: gemm(A[:, K ^ 8], B, **o), "permuted-operand", "k XOR 8 in place of k"),
    (
        lambda **o: gemm(A[:, STALE], B[STALE], **o),
        "stale-terms",
        "(k = 128 to 191), in place of 64 terms of 1536 (k = 320 to 383)",
    ),
    (lambda **o: gemm(A, B[K % 64], **o), "stale-terms", "B is read with k mod 64 in place of k"),
]


@pytest.mark.parametrize("order", [{}, {"split_k": 3}], ids=["one chain", "hidden split"])
@pytest.mark.parametrize(("kernel", "cause", "words"), RECIPES, ids=[words for _, _, words in RECIPES])
def test_the_commonest_bugs_are_named_with_their_index(kernel, cause, words, order):
    report = check(A, B, kernel(**order))
    assert (report.verdict, report.causes[0].id) == ("wrong", cause), report
    assert words in report.causes[0].message


def test_a_cause_is_confirmed_only_if_the_model_with_it_gives_every_bit():
    got = gemm(A, B[K % 64])
    assert check(A, B, got).causes[0].confirmed
    got.view("u2")[17, 5] ^= 1
    cause = check(A, B, got).causes[0]
    assert (cause.id, cause.confirmed) == ("stale-terms", False)


def test_a_hidden_order_is_found_under_a_fault():
    got = lastbit.gemm(A, B[K % 64], arch="h100", split_k=3)
    cause = check(A, B, got).causes[0]
    assert cause.confirmed
    assert "--split-k 3" in cause.message


def test_two_faults_at_once_are_both_named():
    bias = B[0] * bfloat16(32)
    report = check(A, B, gemm(A[:, :1400], B[:1400], bias=bias + bias), bias=bias)
    assert {cause.id for cause in report.causes} == {"bias", "missing-terms"}
    assert all(cause.confirmed for cause in report.causes)


def test_a_small_fault_on_top_of_a_large_one_is_named_second():
    report = check(A, B, gemm(A[:, K ^ 8], B, out_round="rz"))
    assert [cause.id for cause in report.causes] == ["permuted-operand", "output-rounding"]


def test_an_operand_is_solved_for_where_the_other_has_enough_lines():
    a, b = operands(24, 200, 48)
    order = np.random.default_rng(1).permutation(48)
    cause = check(a, b, gemm(a[:, order], b)).causes[0]
    assert (cause.id, cause.confirmed) == ("permuted-operand", True)


@pytest.mark.parametrize(
    "part", [{"window": (slice(8, 56), slice(16, 112))}, {"sample": 3000}], ids=["window", "sample"]
)
def test_a_part_of_the_output_is_enough(part):
    assert check(A, B, gemm(A, B[K % 64]), **part).causes[0].id == "stale-terms"


def test_where_nothing_fits_the_report_says_what_was_ruled_out():
    a, b = operands(40, 48, 128)
    report = check(a, b, gemm(*operands(40, 48, 128, seed=1)))
    assert report.causes == []
    assert [warning[:10] for warning in report.warnings] == ["ruled out:"]


def test_a_budget_that_runs_out_is_a_warning_and_more_effort_ends_it():
    a, b = operands(32, 64, 20000)
    got = gemm(*operands(32, 64, 20000, seed=1))
    assert any("--effort" in warning for warning in check(a, b, got).warnings)
    assert any(warning.startswith("ruled out") for warning in check(a, b, got, effort=8).warnings)
    with pytest.raises(lastbit.InputError, match="--effort is 0; give 1 or more"):
        check(a, b, got, effort=0)


def test_the_page_draws_the_index_that_was_used_also_after_pickling():
    report = pickle.loads(pickle.dumps(check(A, B, gemm(A, B[K % 64]))))
    page = report.to_html()
    start = page.index("<svg", page.index("Where B came from"))
    dots = ElementTree.fromstring(page[start : page.index("</svg>", start) + 6]).findall("circle")
    heights = {
        kind: {dot.get("cy") for dot in dots if dot.get("class") == kind} for kind in ("same", "other")
    }
    assert len(heights["same"]) == 256
    assert min(map(float, heights["other"])) > sorted(map(float, heights["same"]))[240]


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 3, 2), (3, 1, 700), (2, 2, 33), (5, 70, 1), (1, 300, 64)])
@pytest.mark.parametrize("fill", [0.0, 1.0, np.nan, np.inf, None])
def test_odd_shapes_and_outputs_get_a_verdict(shape, fill):
    a, b = operands(*shape)
    got = gemm(*operands(*shape, seed=1)) if fill is None else np.full(shape[:2], fill, bfloat16)
    assert check(a, b, got, bias=b[0], scale_a=np.full(len(a), 0.5, "f4")).verdict == "wrong"


def test_a_unit_that_counts_differing_bits_is_not_read_as_a_sum_of_products():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 2, (32, 256), "u1"), rng.integers(0, 2, (256, 48), "u1")
    options = {"arch": "a100", "format": "b1", "instruction": "mma.xor.popc"}
    got = lastbit.gemm(a, b, **options).copy()
    got[:16] = rng.integers(100, 156, (16, 48))
    assert [cause.id for cause in lastbit.check_gemm(a, b, got, **options).causes] == ["bad-region"]


@pytest.mark.parametrize("mode", ["rna", "rne"])
def test_one_tie_of_tf32_is_no_fault_in_an_unknown_order(mode):
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 192, 64)).astype("f4")
    a, b = ((x.view("u4") | 1).view("f4") for x in (a, b.T))
    a[101, 7] = 1 + 2.0**-11
    order = np.random.default_rng(1).permutation(64)
    got = lastbit.gemm(a[:, order], b[order], arch="h100", tf32=mode)
    report = check(a, b, got, format="tf32")
    assert report.verdict == "plausible" and f"--tf32 {mode}" in report.to_dict()["schedule"]["flags"]


def test_a_guess_that_fits_outranks_a_reading_that_predicts_nothing():
    """Trained filters have alike taps, and activations are sparse, so a table of terms seems to fit too."""
    rng = np.random.default_rng(4)
    x = rng.standard_normal((1, 128, 8, 8)) + rng.standard_normal((1, 128, 1, 1))
    x = np.maximum(x - 0.5, 0).astype("f4")
    w = rng.standard_normal((128, 128, 3, 3), "f4") * rng.uniform(0, 1, (3, 3)).astype("f4")
    w += rng.standard_normal((128, 128, 1, 1), "f4") / 2
    order, options = rng.permutation(128), {"arch": "h100", "instruction": "fma", "pad": 1}
    got = lastbit.conv(x[:, order], w[:, order].swapaxes(2, 3), **options)
    assert lastbit.check_conv(x, w, got, **options).causes[0].id == "transposed"
