"""The checks of softmax, RMS norm and layer norm."""

import pickle
from dataclasses import replace
from decimal import Decimal, localcontext
from fractions import Fraction
from xml.etree import ElementTree

import lastbit
import numpy as np
import pytest
from norm_kernels import DATA, DTYPES, F32, FAULTS, OPS, Kernel, correct_kernel

BF16 = DTYPES["bf16"]


def true_row(kernel, row):
    with localcontext(prec=90):
        x, w, b = ([Decimal(float(v)) for v in array] for array in (kernel.x[row], kernel.w, kernel.b))
        if kernel.op == "softmax":
            terms = [(v - max(x)).exp() for v in x]
            return [term / sum(terms) for term in terms]
        centred = kernel.op == "layer-norm"
        mean = centred * sum(x) / len(x)
        root = (sum((v - mean) ** 2 for v in x) / len(x) + Decimal(kernel.eps)).sqrt()
        return [(v - mean) / root * weight + centred * bias for v, weight, bias in zip(x, w, b, strict=True)]


def nearest(value, dtype):
    guess = dtype(float(value))
    around = [np.nextafter(guess, dtype(-np.inf)), guess, np.nextafter(guess, dtype(np.inf))]
    return min(around, key=lambda near: abs(Fraction(float(near)) - Fraction(value)))


@pytest.mark.parametrize("format", DTYPES)
@pytest.mark.parametrize("op", OPS)
def test_the_correctly_rounded_result_is_exact(op, format):
    kernel = Kernel.on(op, "offset", format, (4, 37))
    got = np.array([[nearest(value, kernel.out) for value in true_row(kernel, row)] for row in range(4)])
    report = kernel.check(lastbit, got, search=False)
    assert report.reason == "every bit equals the correctly rounded result"
    assert (report.verdict, report.to_dict()["op"]) == ("exact", op)


def test_a_result_next_to_a_tie_is_rounded_correctly():
    # With the least eps, 1 / sqrt(1 + eps) is 1 in doubles, and the product is a tie that would round up.
    x, w = np.ones((1, 1), F32), np.array([1 + 3 / 256], F32)
    options = {"out_format": "bf16", "at": (0, 0)}
    assert lastbit.explain(x, w, "rms-norm", eps=0.0, **options).value == 1 + 4 / 256
    assert lastbit.explain(x, w, "rms-norm", eps=1e-30, **options).value == 1 + 2 / 256


def test_no_correct_kernel_is_wrong():
    for seed in range(180):
        kernel = correct_kernel(seed)
        report = kernel.check(lastbit, kernel.run(), threads=1)
        assert report.verdict != "wrong" and not report.causes, f"seed {seed}: {report}"


@pytest.mark.parametrize(
    "op, choices, shown",
    [
        ("rms-norm", {"order": "chain", "form": "divide"}, "one sum from first to last, a division by sqrt"),
        ("rms-norm", {"order": "numpy", "form": "weight-first"}, "the weight first"),
        ("layer-norm", {"order": "lanes32", "form": "one-pass"}, "32 lanes that merge by halves, one pass"),
        ("layer-norm", {"form": "welford"}, "Welford's updates"),
    ],
)
def test_the_search_names_the_order(op, choices, shown):
    kernel = Kernel.on(op, "offset", "f32", (32, 500), **choices)
    report = kernel.check(lastbit, kernel.run())
    schedule = report.to_dict()["schedule"]
    assert report.verdict == "exact" and schedule["found"] and shown in schedule["flags"]
    assert schedule["kernel_evidence"]["level"] == "assumed"
    assert kernel.check(lastbit, kernel.run(), search=False).verdict == "plausible"


def test_an_order_that_a_narrow_output_hides_is_not_named():
    kernel = Kernel.on("rms-norm", "normal", "bf16", (4, 300), form="llama")
    schedule = kernel.check(lastbit, kernel.run()).to_dict()["schedule"]
    assert schedule["undetermined"] and not schedule["found"]
    assert schedule["flags"] == "a cast to bf16 before the weight"


@pytest.mark.parametrize("format, form", [("bf16", "llama"), ("f16", "plain"), ("f32", "plain")])
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_wrong_and_named(name, format, form):
    cause, ops, data, run = FAULTS[name]
    for op in ops:
        kernel = Kernel.on(op, data, "bf16" if name == "truncation" else format, (16, 300), form=form)
        report = kernel.check(lastbit, run(kernel))
        assert (report.verdict, report.causes[0].id) == ("wrong", cause), report


@pytest.mark.parametrize(
    "name, words",
    [
        ("eps outside", "outside the root"),
        ("eps 3e-5", "an eps of 3e-05, not 1e-05"),
        ("n - 1", "divided by n - 1"),
        ("padded n", "is 512, not the row's 300"),
        ("dropped warp", "columns 96 to 127 of every 128"),
        ("overrun", "24 elements past the end"),
        ("temperature", "a temperature of 0.7"),
        ("no rescale", "block of 16"),
    ],
)
def test_the_message_has_the_fault_s_own_numbers(name, words):
    _, ops, data, run = FAULTS[name]
    kernel = Kernel.on(ops[-1], data, "bf16", (16, 300))
    cause = kernel.check(lastbit, run(kernel)).causes[0]
    assert words in cause.message and cause.confirmed


def test_a_fault_is_confirmed_only_by_every_bit():
    kernel = Kernel.on("rms-norm", "tiny", "bf16", (600, 512))
    got = replace(kernel, eps=1e-6).run()
    assert kernel.check(lastbit, got).causes[0].confirmed
    got.view(np.uint16)[301, 7] ^= 1
    cause = kernel.check(lastbit, got).causes[0]
    assert cause.id == "wrong-eps" and not cause.confirmed


def test_a_number_that_was_fitted_to_one_row_confirms_nothing():
    kernel = Kernel.on("rms-norm", "normal", "bf16", (1, 512))
    report = kernel.check(lastbit, kernel.run(root=lambda v: np.sqrt(v) * F32(1.2345)))
    assert report.verdict == "wrong" and not any(cause.confirmed for cause in report.causes)


@pytest.mark.parametrize("format, n", [("bf16", 2048), ("f32", 8192)])
def test_proven_only_leaves_out_the_sharper_tests(format, n):
    kernel = Kernel.on("layer-norm", "normal", format, (8, n))
    got = FAULTS["n - 1"][3](kernel)
    assert kernel.check(lastbit, got, proven_only=True).verdict == "plausible"
    report = kernel.check(lastbit, got)
    assert report.verdict == "wrong" and "n - 1" in report.causes[0].message


def test_a_factor_that_all_rows_share_shows_below_the_noise_of_one():
    kernel = Kernel.on("rms-norm", "normal", "f32", (16, 4096))
    report = kernel.check(lastbit, replace(kernel, eps=4e-6).run())
    bounds = report.to_dict()["bounds"]
    assert bounds["beyond_pooled"] and bounds["beyond_proven"] == bounds["beyond_trials"] == 0
    assert report.causes[0].id == "wrong-eps"


def test_one_bad_element_among_many_is_found_on_any_number_of_threads():
    kernel = Kernel.on("layer-norm", "normal", "f32", (900, 256))
    got = kernel.run()
    got[777, 5] += F32(0.001)
    report = kernel.check(lastbit, got, threads=1)
    assert report.verdict == "wrong" and report.to_dict()["worst"][0]["index"] == [777, 5]
    assert kernel.check(lastbit, got, threads=3) == report


def test_a_masked_row_may_be_nan_or_zero_but_not_uniform():
    x = np.array([[0, 0], [-np.inf, -np.inf]], F32)
    for fill in (np.nan, 0):
        assert lastbit.check_softmax(x, np.array([[0.5, 0.5], [fill, fill]], F32)).verdict == "exact"
    report = lastbit.check_softmax(x, np.full((2, 2), 0.5, F32))
    assert (report.verdict, report.causes[0].id) == ("wrong", "masked-row")


@pytest.mark.parametrize("fill", [0, np.nan])
def test_unwritten_rows_of_large_scores_are_not_taken_for_an_overflow(fill):
    kernel = Kernel.on("softmax", "normal", "f32", (16, 64))
    kernel = replace(kernel, x=kernel.x - 200)
    got = kernel.run()
    assert kernel.check(lastbit, kernel.run(subtract=False)).causes[0].id == "missing-maximum"
    got[12:] = fill
    assert kernel.check(lastbit, got).causes[0].id == "bad-region"


def test_squares_that_overflow_are_not_taken_for_a_factor():
    kernel = Kernel.on("layer-norm", "huge", "f16", (8, 100))
    got = kernel.run(add=lambda terms: terms.astype("f2").astype(F32).sum(-1, keepdims=True))
    assert kernel.check(lastbit, got).causes[0].id == "narrow-accumulator"


def test_warnings_say_what_could_not_show():
    def warnings(data):
        kernel = Kernel.on("rms-norm", data, "bf16", (4, 64))
        return " ".join(kernel.check(lastbit, kernel.run()).to_dict()["warnings"])

    assert "misplaced eps may not show" in warnings("normal")
    assert warnings("tiny") == ""
    x = np.array([[1e30, 1e30], [np.nan, 1], [3, 3]], F32)
    report = lastbit.check_rms_norm(x, None, np.array([[0, 0], [1, 2], [1, 1]], F32), eps=0.0)
    assert report.verdict == "plausible"
    assert "in row 0, a legal kernel may overflow" in str(report) and "in row 1, X has a NaN" in str(report)


def test_any_leading_axes_strides_and_formats_are_read():
    kernel = Kernel.on("layer-norm", "normal", "bf16", (6, 40))
    got = kernel.run()
    x = np.asfortranarray(kernel.x.reshape(2, 3, 40))
    w = kernel.w.astype(np.float64)[None]
    lastbit.testing.assert_layer_norm(x, w, kernel.b.astype(F32), got.reshape(x.shape), eps=1e-5)
    lastbit.testing.assert_layer_norm(kernel.x[0], kernel.w, kernel.b, got[0], eps=1e-5)
    for convert in (lambda array: array.view(np.uint16), lambda array: array.astype(F32)):
        arrays = map(convert, (kernel.x, kernel.w, kernel.b, got))
        assert lastbit.check_layer_norm(*arrays, eps=1e-5, format="bf16").to_dict()["format"] == "bf16"
    bare = replace(kernel, w=np.ones(40, BF16), b=np.zeros(40, BF16))
    lastbit.testing.assert_layer_norm(kernel.x, None, None, bare.run(), eps=1e-5)
    lastbit.testing.assert_rms_norm(kernel.x, None, replace(bare, op="rms-norm").run(), eps=1e-5)
    with pytest.raises(lastbit.testing.MismatchError, match="no legal kernel"):
        lastbit.testing.assert_softmax(kernel.x, got)


X = np.ones((2, 4), F32)


@pytest.mark.parametrize(
    "x, w, got, eps, words",
    [
        (X, None, X.T, 0.0, r"is \[4,2\], but X is \[2,4\]"),
        (X, X[0, :3], X, 0.0, r"the weight is \[3\], but X is \[2,4\] and needs \[4\]"),
        (X, X[0, :, None], X, 0.0, r"the weight is \[4,1\]"),
        (X, None, X, -1e-5, "eps is -1e-05"),
        (X, None, X, np.nan, "eps is nan"),
        (X[:0], None, X[:0], 0.0, "no elements"),
        (X[:, :0], None, X[:, :0], 0.0, "no elements"),
        (X[0, 0], None, X[0, 0], 0.0, "no last axis"),
        (X.view(np.uint32), None, X, 0.0, "does not say which float format"),
        (X, None, lastbit.cast(X, "e4m3"), 0.0, "takes f16, bf16, f32 or f64"),
    ],
)
def test_bad_input_is_refused(x, w, got, eps, words):
    with pytest.raises(lastbit.InputError, match=words):
        lastbit.check_rms_norm(x, w, got, eps=eps)


def test_eps_must_be_given_to_a_norm_and_not_to_a_softmax():
    with pytest.raises(TypeError, match="give the kernel's eps"):
        lastbit.check_layer_norm(X, None, None, X)
    with pytest.raises(TypeError, match="eps"):
        lastbit.check_softmax(X, X, eps=1e-5)


@pytest.mark.parametrize(
    "name, title",
    [
        ("eps outside", "The factor of each row"),
        ("1 + w", "The weight that"),
        ("base 2", "against their scores"),
    ],
)
def test_the_reports_carry_the_cause_and_its_sketch(name, title):
    cause, ops, data, run = FAULTS[name]
    kernel = Kernel.on(ops[0], data, "f16", (16, 300))
    report = kernel.check(lastbit, run(kernel))
    assert title in report.to_html() and report.to_dict()["accuracy"]["ratio"] > 3
    case = ElementTree.fromstring(report.to_junit("mine")).find("*/testcase")
    assert (case.get("classname"), case[0].get("type")) == (f"lastbit.{ops[0]}", cause)
    assert pickle.loads(pickle.dumps(report)) == report


def test_explain_shows_an_element_and_what_the_kernel_used():
    kernel = Kernel.on("layer-norm", "tiny", "f32", (3, 50))
    options = {"bias": kernel.b, "eps": kernel.eps}
    element = lastbit.explain(kernel.x, kernel.w, "layer-norm", at=(2, 7), **options)
    assert element.value == nearest(true_row(kernel, 2)[7], F32)
    row = lastbit.explain(
        kernel.x, kernel.w, "layer-norm", at=2, got=replace(kernel, eps=0.0).run(), **options
    )
    used = next(line for line in str(row).splitlines() if "eps that it used" in line).split()[-1]
    assert float(used) == pytest.approx(kernel.x[2].astype(float).var(), rel=1e-5)
    assert lastbit.explain(kernel.x, None, "softmax", at=1).at == (1, kernel.x[1].argmax())
    with pytest.raises(lastbit.InputError, match="outside X"):
        lastbit.explain(kernel.x, None, "softmax", at=(1, 50))


def test_the_generators_make_the_hard_rows():
    def scores(pattern):
        return lastbit.generate_softmax("f32", (64, 100), pattern=pattern)

    def rows(pattern):
        return lastbit.generate_norm("f32", (64, 100), pattern=pattern)

    masked = np.isneginf(scores("specials"))
    assert masked.all(1).any() and (masked[:, 0] & ~masked[:, -1]).any()
    assert np.median(scores("edges").argmax(1)) >= 96 and scores("overflow").max() > 1000
    assert rows("subnormals").var(1).max() < 1e-3 and np.abs(rows("cancellation").mean(1)).max() > 16
    assert np.array_equal(rows("mixed"), rows("mixed")) and np.isfinite(rows("mixed")).all()


def hunted(op, change=lambda kernel: kernel.run()):
    def function(x, w=None, b=None):
        return change(Kernel(op, x, w, b, x.dtype.type))

    eps = {} if op == "softmax" else {"eps": 1e-5}
    return lastbit.hunt(function, op, format="bf16", trials=44, **eps)


@pytest.mark.parametrize("op", DATA)
def test_a_hunt_passes_a_correct_kernel(op):
    assert hunted(op)


@pytest.mark.parametrize(
    "op, name",
    [
        ("softmax", "no rescale"),
        ("softmax", "no maximum"),
        ("rms-norm", "eps 1e-6"),
        ("layer-norm", "mean square"),
    ],
)
def test_a_hunt_shrinks_a_fault_and_keeps_its_cause(op, name):
    cause, _, _, run = FAULTS[name]
    found = hunted(op, run).counterexample
    assert found.inputs[0].size <= 17 and found.report.verdict == "wrong"
    assert found.report.causes[0].id == cause
