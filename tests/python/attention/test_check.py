"""Verdicts and causes for attention. NumPy in float64 makes the outputs that no order of the model does."""

import lastbit
import ml_dtypes
import numpy as np
import pytest

BF16 = ml_dtypes.bfloat16


def draw(s=70, t=200, d=64, heads=(4, 2), dtype=BF16, seed=0):
    rng = np.random.default_rng(seed)
    shapes = (2, heads[0], s, d), (2, heads[1], t, d), (2, heads[1], t, d)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def scores_of(q, k, keep=True):
    k = np.repeat(k, q.shape[1] // k.shape[1], axis=1)
    return np.where(keep, q.astype("f8") @ k.astype("f8").swapaxes(2, 3) / np.sqrt(q.shape[3]), -np.inf)


def from_scores(scores, v, casts_p=True):
    p = np.exp(scores - scores.max(-1, keepdims=True))
    v = np.repeat(v, scores.shape[1] // v.shape[1], axis=1)
    return (p.astype(v.dtype).astype("f8") if casts_p else p) @ v.astype("f8") / p.sum(-1, keepdims=True)


def plain(q, k, v, keep=True):
    return from_scores(scores_of(q, k, keep), v).astype(q.dtype)


def first_cause(report):
    assert report.verdict == "wrong", str(report)
    return report.causes[0]


@pytest.mark.parametrize(
    "order",
    [
        {"kernel": "flash2"},
        {"kernel": "torch-flash", "split_kv": 2},
        {"kernel": "flash3", "block_n": 80},
        {"kernel": "torch-efficient"},
        {"kernel": "triton", "block_n": 32, "block_m": 128},
    ],
    ids=lambda order: order["kernel"],
)
def test_the_search_finds_each_order(order):
    q, k, v = draw(s=300, t=300, heads=(1, 1))
    got, lse = lastbit.attention(
        q, k, v, arch="h100", causal=True, out_format="f32", return_lse=True, **order
    )
    report = lastbit.check_attention(q, k, v, got, arch="h100", causal=True, lse=lse)
    assert report.verdict == "exact"
    for name, value in order.items():
        assert f"--{name.replace('_', '-')} {value}" in report.reason
    assert "no attention order has been compared with a GPU" in str(report)


def test_another_order_than_the_stated_one_is_plausible():
    q, k, v = draw()
    got = lastbit.attention(q, k, v, arch="a100", kernel="triton", out_format="f32")
    report = lastbit.check_attention(q, k, v, got, arch="a100", kernel="flash2")
    assert (report.verdict, report.causes[0].id) == ("plausible", "other-schedule")
    assert "--kernel triton" in report.causes[0].flags


@pytest.mark.parametrize(("arch", "dtype"), [("mi300x", BF16), ("gfx90a", np.float16), ("h100", np.float32)])
def test_an_output_is_judged_where_no_order_is_known(arch, dtype):
    q, k, v = draw(dtype=dtype)
    with pytest.raises(lastbit.InputError, match="check attention"):
        lastbit.attention(q, k, v, arch=arch)
    report = lastbit.testing.assert_attention(q, k, v, plain(q, k, v), arch=arch, accept="plausible")
    assert "no kernel's order is known" in str(report)
    assert (
        first_cause(lastbit.check_attention(q, k, v, plain(q, k[:, :, :-1], v[:, :, :-1]), arch=arch)).id
        == "missing-terms"
    )


def shared_error_cases():
    """Inputs whose rounding errors do not average out."""
    q, k, v = draw(s=40, t=1500, heads=(1, 1))
    tokens = np.random.default_rng(1).integers(0, 2, 1500)
    yield "two repeated tokens", q, k[:, :, tokens], v[:, :, tokens]
    yield (
        "opposite values",
        q,
        k[:, :, tokens],
        (v[:, :, :1].astype("f4") * (2 * tokens - 1)[:, None]).astype(BF16),
    )
    yield "tiny scores, and V is K", (q.astype("f4") / 2000).astype(BF16), k, k
    yield "equal rows and columns", q[:, :, [0] * 40], k, v[..., [0] * 64]
    yield "V is nearly constant", q, k, (1 + v.astype("f4") / 256).astype(BF16)
    sink = k.copy()
    sink[:, :, 0] = q[:, :, 0].astype("f4") * 2.5
    yield (
        "weights that underflow f16",
        *(x.astype("f2") for x in (q[:, :, [0] * 40], sink, abs(v) * (np.arange(1500) > 0)[:, None])),
    )


@pytest.mark.parametrize("case", list(shared_error_cases()), ids=lambda case: case[0])
@pytest.mark.parametrize("out", ["own", "f4"])
def test_errors_that_keys_share_are_legal(case, out):
    _, q, k, v = case
    got = from_scores(scores_of(q, k), v).astype(q.dtype if out == "own" else out)
    lastbit.testing.assert_attention(q, k, v, got, arch="h100", accept="plausible", search=False)


def test_scaling_q_in_its_own_format_is_legal_with_a_warning():
    q, k, v = draw(d=128)
    q = (q.astype("f4") * 6).astype(BF16)
    scaled = (q.astype("f4") * np.float32(128**-0.5)).astype(BF16)
    got = from_scores(scores_of(scaled, k) * np.sqrt(128), v).astype(BF16)
    report = lastbit.check_attention(q, k, v, got, arch="h100")
    assert report.verdict == "plausible"
    assert "scale Q and round it to bf16" in str(report)


@pytest.mark.parametrize(
    ("stated", "used", "cause", "flags"),
    [
        ({"causal": True}, {"causal": "top-left"}, "wrong-mask", "--align top-left"),
        (
            {"causal": True, "window_left": 31},
            {"causal": True, "window_left": 32},
            "wrong-mask",
            "--window-left 32",
        ),
        ({"softmax_scale": 0.2}, {}, "wrong-scale", "--softmax-scale 0.125"),
        ({"kv_lengths": [200, 150]}, {}, "wrong-padding", ""),
    ],
)
def test_a_known_kernel_that_solves_another_problem_is_confirmed(stated, used, cause, flags):
    q, k, v = draw()
    got = lastbit.attention(q, k, v, arch="a100", kernel="torch-flash", **used)
    found = first_cause(lastbit.check_attention(q, k, v, got, arch="a100", **stated))
    assert (found.id, found.confirmed, found.flags) == (cause, True, flags)


def faulty_outputs():
    q, k, v = draw()
    scores = scores_of(q, k)
    keys = np.arange(200)
    yield "wrong-head", "h mod 2", plain(q, np.tile(k, (1, 2, 1, 1)), np.tile(v, (1, 2, 1, 1)))
    yield (
        "wrong-padding",
        "scores 0",
        plain(q, *(np.pad(x, [(0, 0), (0, 0), (0, 56), (0, 0)]) for x in (k, v))),
    )
    yield "missing-terms", "keys 64 to 127", plain(q, k, v, keys // 64 != 1)
    yield "stale-terms", "keys 128 to 159", plain(q, k, v[:, :, np.where(keys // 32 == 4, keys - 32, keys)])
    yield "wrong-scale", "0.1375", from_scores(scores * 1.1, v)
    halves = [from_scores(scores[..., part], v[:, :, part]) for part in (slice(128), slice(128, None))]
    yield "wrong-merge", "128 keys", (halves[0] + halves[1]) / 2
    running = np.maximum.accumulate(np.maximum.reduceat(scores, keys[::64], -1), -1)[..., keys // 64]
    yield "missing-rescale", "blocks of 64", from_scores(scores - running, v)
    right = from_scores(scores, v).astype("f4")
    yield "output-rounding", "toward zero", (right.view("u4") & 0xFFFF0000).view("f4")
    yield "permuted-output", "other places", right.swapaxes(1, 2).reshape(right.shape)
    yield "bad-region", "never written", right * (np.arange(70) < 64)[:, None]


@pytest.mark.parametrize(
    ("cause", "words", "got"), list(faulty_outputs()), ids=lambda x: x if isinstance(x, str) else ""
)
def test_a_fault_is_named(cause, words, got):
    found = first_cause(lastbit.check_attention(*draw(), got.astype(BF16), arch="h100"))
    assert (found.id, found.confirmed) == (cause, False)
    assert words in found.message


def test_scores_in_16_bits_are_their_own_cause():
    q, k, v = draw()
    q = (q.astype("f4") * 4).astype(BF16)
    got = from_scores(scores_of(q, k).astype(BF16).astype("f8"), v).astype(BF16)
    assert first_cause(lastbit.check_attention(q, k, v, got, arch="h100")).id == "narrow-scores"


def test_a_row_without_keys_must_be_zero():
    q, k, v, mask = lastbit.generate_attention("f16", (1, 2, 1, 40, 100, 32), pattern="normal")
    assert not mask.any(axis=1).all()
    with np.errstate(invalid="ignore"):
        got = plain(q, k, v, mask)
    assert first_cause(lastbit.check_attention(q, k, v, got, arch="a100", mask=mask)).id == "masked-row"
    lastbit.testing.assert_attention(q, k, v, np.nan_to_num(got), arch="a100", mask=mask, accept="plausible")


def test_the_lse_is_judged_in_either_base():
    q, k, v = draw()
    got, lse = lastbit.attention(q, k, v, arch="a100", return_lse=True)
    assert lastbit.check_attention(q, k, v, got, arch="a100", lse=lse).verdict == "exact"
    assert (
        lastbit.check_attention(q, k, v, got, arch="a100", lse=lse / np.float32(np.log(2))).verdict
        == "plausible"
    )
    lse[1, 2, 3] += 0.1
    found = first_cause(lastbit.check_attention(q, k, v, got, arch="a100", lse=lse))
    assert found.id == "wrong-lse"
    assert "[1,2,3]" in found.message


def test_a_known_order_that_overflows_is_exact_with_a_warning():
    x = np.full((1, 64), 133120, BF16)
    report = lastbit.check_attention(x, x, x, lastbit.attention(x, x, x, arch="a100"), arch="a100")
    assert report.verdict == "exact"
    assert "gives NaN where the true value is finite" in str(report)


def test_a_window_has_the_bits_of_the_whole_in_either_layout():
    q, k, v = draw()
    options = {"arch": "a100", "causal": True, "split_kv": 2, "block_n": 64, "q_lengths": [70, 50]}
    whole = lastbit.attention(q, k, v, **options).swapaxes(1, 2)
    turned = [x.swapaxes(1, 2) for x in (q, k, v)]
    window = np.s_[1:2, 33:60, 1:3, 8:40]
    part = lastbit.attention(*turned, layout="bshd", window=window, threads=2, **options)
    lastbit.testing.assert_same_bits(part, whole[window])
    for got in part, whole:
        assert (
            lastbit.check_attention(*turned, got, layout="bshd", window=window, **options).elements
            == 17 * 2 * 32
        )


def test_a_sample_misses_no_tile_of_rows():
    q, k, v = draw(s=1000, t=64, heads=(1, 1))
    got = lastbit.attention(q, k, v, arch="a100")
    assert lastbit.check_attention(q, k, v, got, arch="a100", sample=100).elements < got.size / 40
    got[1, 0, 448:512] = 0
    assert first_cause(lastbit.check_attention(q, k, v, got, arch="a100", sample=100)).id == "bad-region"


def test_empty_sequences():
    q, k, v = draw()
    assert lastbit.attention(q[:, :, :0], k, v, arch="a100").shape == (2, 4, 0, 64)
    got, lse = lastbit.attention(q, k[:, :, :0], v[:, :, :0], arch="a100", return_lse=True)
    assert not got.view("u2").any()
    assert (lse == np.inf).all()
    assert lastbit.check_attention(q, k[:, :, :0], v[:, :, :0], got, arch="a100").verdict == "exact"
    for spoiled in 1, np.nan:
        assert (
            first_cause(
                lastbit.check_attention(q, k[:, :, :0], v[:, :, :0], np.full_like(got, spoiled), arch="a100")
            ).id
            == "masked-row"
        )
    with pytest.raises(lastbit.InputError, match="nothing to judge"):
        lastbit.check_attention(q[:, :, :0], k, v, q[:, :, :0], arch="a100")


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda q, k, v: (q[:, :3], k, v), {}, "2 KV heads do not divide 3 query heads"),
        (lambda q, k, v: (q, k, v[:, :, 1:]), {}, "the same heads and keys"),
        (lambda q, k, v: (q[..., 1:], k, v), {}, "one head size"),
        (lambda q, k, v: (q, k.astype("f2"), v), {}, "one format"),
        (lambda q, k, v: (q[0], k, v), {}, "must all be"),
        (None, {"arch": "mi300x"}, "only on NVIDIA"),
        (None, {"kernel": "flash3"}, "only on sm90"),
        (None, {"kernel": "flash9"}, "flash2"),
        (None, {"kernel": "triton", "split_kv": 2}, "does not split"),
        (None, {"block_n": 20}, "multiple of 16"),
        (None, {"split_kv": 0}, "from 1 to 128"),
        (None, {"softmax_scale": float("nan")}, "positive number"),
        (None, {"window_left": -1}, "leave it out"),
        (None, {"kv_lengths": [1, 201]}, "from 0 to 200"),
        (None, {"q_lengths": [1]}, "one for each"),
        (None, {"mask": np.zeros((70, 199), bool)}, "must broadcast"),
        (None, {"mask": np.full(200, 2)}, "other than 0 and 1"),
        (None, {"out_format": "s8"}, "signed float"),
    ],
)
def test_bad_input_is_refused(change, options, words):
    with pytest.raises(lastbit.InputError, match=words):
        lastbit.attention(*(change(*draw()) if change else draw()), **{"arch": "a100", **options})


def test_explain_ends_in_the_bits_of_the_output():
    q, k, v = draw()
    explanation = lastbit.explain_attention(q, k, v, arch="a100", causal=True, block_n=64, at=(1, 3, 5, 7))
    assert (
        explanation.bits
        == lastbit.attention(q, k, v, arch="a100", causal=True, block_n=64).view("u2")[1, 3, 5, 7]
    )
    keep = np.arange(200) <= np.arange(70)[:, None] + 130
    assert explanation.true_value == pytest.approx(
        from_scores(scores_of(q, k, keep), v, casts_p=False)[1, 3, 5, 7], rel=1e-12
    )
    text = str(explanation)
    assert text.index("128 to 191") < text.index("64 to 127") < text.index("  0 to 63")
    assert "192 to" not in text


def test_the_patterns_have_late_maxima_and_large_scores():
    def scores(pattern):
        return scores_of(*lastbit.generate_attention("bf16", (1, 8, 8, 4, 256, 64), pattern=pattern)[:2])

    places = scores("edges").argmax(-1)
    assert (places > 192).any()
    assert (places < 64).any()
    assert scores("overflow").min() > 89
    assert scores("subnormals").max() < -104


def test_a_hunt_passes_a_right_kernel_and_shrinks_a_missing_maximum():
    options = {"arch": "a100", "format": "bf16", "trials": 11}
    assert lastbit.hunt(plain, "attention", **options)

    @np.errstate(all="ignore")
    def unshifted(q, k, v):
        p = np.exp(scores_of(q, k).astype("f4"))
        return (
            p @ np.repeat(v, q.shape[1] // v.shape[1], axis=1).astype("f4") / p.sum(-1, keepdims=True)
        ).astype(BF16)

    found = lastbit.hunt(unshifted, "attention", shrink_calls=200, **options).counterexample
    assert found.inputs[1].shape == (1, 1, 1, 64)
    assert found.report.causes[0].id == "missing-maximum"


def test_a_hunt_draws_masked_rows():
    with np.errstate(invalid="ignore"):
        result = lastbit.hunt(
            lambda q, k, v, mask: plain(q, k, v, mask == 1),
            "attention",
            arch="a100",
            format="f16",
            masked=True,
            shrink_calls=100,
        )
    assert result.counterexample.report.causes[0].id == "masked-row"


@pytest.mark.parametrize("kernel", ["flash2", "torch-flash", "flash3", "torch-efficient", "triton"])
def test_a_row_whose_past_is_masked_does_not_see_its_future(kernel):
    q, k, v = draw(s=4, t=4)
    got = lastbit.attention(q, k, v, arch="h100", kernel=kernel, causal=True, mask=np.arange(4) >= 2)
    assert not got[:, :, :2].astype("f4").any()
    assert got[:, :, 2:].astype("f4").all()


@pytest.mark.parametrize("format", ["f16", "bf16", "e4m3"])
@pytest.mark.parametrize("pattern", lastbit.patterns())
def test_a_known_kernel_with_unusual_blocks_is_never_wrong(format, pattern):
    q, k, v, mask = lastbit.generate_attention(format, (1, 4, 2, 40, 500, 64), pattern=pattern)
    for options in {"causal": True}, {"mask": mask, "out_format": "f32"}:
        got, lse = lastbit.attention(q, k, v, arch="h100", block_n=288, return_lse=True, **options)
        lastbit.testing.assert_attention(
            q, k, v, got, arch="h100", lse=lse, search=False, accept="plausible", **options
        )


def test_nans_in_some_columns_are_a_region_and_no_masked_row():
    q, k, v = draw()
    got = lastbit.attention(q, k, v, arch="a100", causal=True)
    got[..., 48:] = np.nan
    assert first_cause(lastbit.check_attention(q, k, v, got, arch="a100", causal=True)).id == "bad-region"
