"""Every attention order equals a separate transcription of its description. Neither has met a GPU."""

import csv

import lastbit
import ml_dtypes
import numpy as np
import pytest
import transcription
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

# A smaller seed is no simpler, so nothing shrinks.
SEEDED = settings(max_examples=32, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
ARCHS = {
    "flash2": ["a100", "sm86", "sm89", "h100"],
    "torch-flash": ["a100", "sm86", "sm89", "h100"],
    "torch-efficient": ["a100", "sm89", "h100"],
    "flash3": ["h100"],
    "triton": ["a100", "sm89", "h100"],
}
FLASH = ("flash2", "torch-flash", "flash3")
FINITE_DATA = ["normal", "normal", "large scores", "late maxima", "underflow", "tiny values", "wide", "ties"]


@pytest.fixture(scope="module")
def sfu(published):
    return transcription.SpecialFunctions(published / "sfu" / "coefficients.csv")


def draw_values(rng, data, format, shapes):
    q, k, v = (rng.standard_normal(shape) for shape in shapes)
    facts = ml_dtypes.finfo(lastbit.cast(1.0, format).dtype)
    if data == "large scores":
        q, k = q * 8, k * 8
    elif data in ("late maxima", "underflow"):  # The second gives weights around the least normal f32.
        q[..., 0] = np.sqrt(q.shape[-1])
        k[..., 0] = (
            np.linspace(0, 20, k.shape[2]) if data == "late maxima" else rng.uniform(-110, -80, k.shape[:-1])
        )
        if data == "underflow":
            top = rng.integers(k.shape[2])
            k[:, :, top, 0], v[:, :, top] = 0, 0
    elif data == "tiny values":
        q, v = q * rng.choice([1, float(facts.tiny)]), v * float(facts.tiny) * rng.choice([0.25, 8])
    elif data == "wide":
        q, k = (x * 2.0 ** rng.integers(-12, 3, x.shape) for x in (q, k))
        v = v * 2.0 ** rng.integers(facts.minexp - 4, facts.maxexp - 3, (*v.shape[:2], 1, v.shape[3]))
    elif data == "ties":
        q, k, v = (np.rint(x / 2) for x in (q, k, v))
    elif data == "specials":
        x = (q, k, v)[rng.integers(3)]
        x.flat[rng.integers(x.size, size=2)] = rng.choice([np.nan, np.inf, -np.inf, float(facts.max)], 2)
    return [lastbit.cast(x, format) for x in (q, k, v)]


def draw_masks(rng, kernel, format, shape):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    batch, heads, s, t = shape
    options = {"causal": pick(False, False, True, True, "top-left")}
    if rng.random() < 0.25:
        options["window_left"] = pick(None, 0, 5, 70, int(rng.integers(t)))
        options["window_right"] = None if options["causal"] else pick(None, 0, 9)
    mask_shape = pick(shape, (s, t), (batch, 1, 1, t), (1, heads, s, t))
    if kernel == "torch-efficient" and rng.random() < 0.4:
        bias = np.where(
            rng.random(mask_shape) < pick(0, 0.3, 0.99), -np.inf, rng.standard_normal(mask_shape) * 3
        )
        options["mask"] = lastbit.cast(bias, pick(format, "f32"))
    elif rng.random() < 0.2:
        options["mask"] = rng.random(mask_shape) < pick(0.01, 0.5, 0.9)
    if rng.random() < 0.2:
        options |= {"q_lengths": rng.integers(1, s + 1, batch), "kv_lengths": rng.integers(1, t + 1, batch)}
    return options


def draw_case(seed, kernel, formats=("f16", "bf16"), data=FINITE_DATA, masked=True, splits=(1,)):
    """One seed draws all of a case, as Hypothesis would keep most of so many choices at their simplest."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    format, split_kv = pick(*formats), pick(*splits)
    batch, kv_heads, group = pick((1, 1, 1), (1, 1, 1), (2, 1, 1), (1, 2, 2)) if split_kv < 9 else (1, 1, 1)
    d = pick(8, 16, 32, 40, 64, 64, 72, 96, 104, 128, 128, 192, 256)
    t = (
        pick(1, 64, 128, 129, *map(int, rng.integers(2, 400, 6)))
        if split_kv < 9
        else int(rng.integers(1, 3)) * 16 * split_kv
    )
    s = pick(1, min(t, 140), *map(int, rng.integers(2, 40, 3)))
    shapes = (batch, kv_heads * group, s, d), (batch, kv_heads, t, d), (batch, kv_heads, t, d)
    is_fp8 = format == "e4m3"
    blocks = (32, 64, 128) if kernel == "triton" else (64, 128, 160) if is_fp8 else (None, None, 32, 64, 96)
    options = {
        "arch": pick(*ARCHS[kernel]),
        "kernel": kernel,
        "out_format": pick("bf16" if is_fp8 else format, "f32"),
        "softmax_scale": pick(None, None, None, 1.0, 0.3),
        "block_n": pick(*blocks) if split_kv < 9 else 16,
        "split_kv": split_kv,
    }
    if masked:
        options |= draw_masks(rng, kernel, format, (*shapes[0][:3], t))
    return draw_values(rng, pick(*data), format, shapes), options, pick("bhsd", "bhsd", "bshd")


def assert_bits(got, want, what):
    assert (got.shape, got.dtype) == (want.shape, want.dtype), what
    np.testing.assert_array_equal(got.view(f"u{got.itemsize}"), want.view(f"u{want.itemsize}"), what)


def assert_transcribed(sfu, operands, options, layout="bhsd"):
    def laid_out(x):
        return np.ascontiguousarray(x.swapaxes(1, 2)) if layout == "bshd" else x

    want, want_lse = transcription.attention(sfu, *operands, **options)
    lengths = options.get("q_lengths", np.array([want.shape[2]]))
    live = np.broadcast_to(np.arange(want.shape[2]) < lengths[:, None, None], want_lse.shape)
    for path in "plain", "tuned":
        got, lse = lastbit.attention(
            *map(laid_out, operands), layout=layout, path=path, return_lse=True, **options
        )
        assert_bits(got, laid_out(want), f"the output of the {path} path, with {options}")
        assert_bits(lse[live], want_lse[live], f"LSE of the {path} path, with {options}")
    return want


SEEDS = st.integers(0, 2**32)


@pytest.mark.parametrize("kernel", ARCHS)
@SEEDED
@given(seed=SEEDS)
def test_each_order_equals_its_transcription(sfu, kernel, seed):
    assert_transcribed(sfu, *draw_case(seed, kernel))


@pytest.mark.parametrize("kernel", FLASH)
@settings(SEEDED, max_examples=16)
@given(seed=SEEDS)
def test_splits_merge_as_transcribed(sfu, kernel, seed):
    assert_transcribed(sfu, *draw_case(seed, kernel, splits=(2, 2, 3, 4, 5, 8)))


@pytest.mark.parametrize("kernel", FLASH)
@settings(SEEDED, max_examples=6)
@given(seed=SEEDS)
def test_many_splits_are_first_summed_in_each_thread(sfu, kernel, seed):
    assert_transcribed(sfu, *draw_case(seed, kernel, data=["normal"], masked=False, splits=(9, 19, 35, 70)))


@settings(SEEDED, max_examples=20)
@given(seed=SEEDS)
def test_flash3_takes_fp8(sfu, seed):
    assert_transcribed(sfu, *draw_case(seed, "flash3", formats=["e4m3"], splits=(1, 1, 3)))


@pytest.mark.parametrize("kernel", ARCHS)
@settings(SEEDED, max_examples=10)
@given(seed=SEEDS)
def test_infinities_and_nans_spread_as_transcribed(sfu, kernel, seed):
    # Without masks: whether a masked NaN is ever loaded depends on the tile of queries.
    splits = (1, 1, 2) if kernel in FLASH else (1,)
    assert_transcribed(sfu, *draw_case(seed, kernel, data=["specials"], masked=False, splits=splits))


@pytest.mark.parametrize("d", [64, 72, 96, 104, 128, 136, 192, 200, 256])
def test_default_blocks_are_those_of_the_tables(sfu, d):
    operands = draw_values(np.random.default_rng(d), "normal", "f16", [(1, 1, n, d) for n in (2, 300, 300)])
    for kernel, arch, options in [
        ("flash2", "a100", {}),
        ("flash2", "a100", {"split_kv": 2}),
        ("flash2", "sm86", {}),
        ("torch-flash", "sm89", {"causal": True}),
        ("torch-efficient", "a100", {}),
        ("flash3", "h100", {}),
        ("flash3", "h100", {"causal": True}),
    ]:
        assert_transcribed(sfu, operands, {"arch": arch, "kernel": kernel, "out_format": "f32", **options})


def test_flash3_keeps_its_causal_block_in_a_window(sfu):
    operands = draw_values(np.random.default_rng(0), "normal", "f16", [(1, 1, n, 128) for n in (2, 300, 300)])
    options = {"arch": "h100", "kernel": "flash3", "out_format": "f32", "causal": True, "window_left": 200}
    assert_transcribed(sfu, operands, options)


@pytest.mark.parametrize(("kernel", "want"), [("flash2", np.nan), ("torch-flash", 133120)])
def test_133120_gives_nan_only_when_fused(sfu, kernel, want):
    """From pytorch/pytorch#121558."""
    x = np.full((1, 1, 1, 64), 133120, ml_dtypes.bfloat16)
    got = assert_transcribed(sfu, [x, x, x], {"arch": "a100", "kernel": kernel, "out_format": "bf16"})
    np.testing.assert_array_equal(got.astype("f4"), np.full(x.shape, want))


@pytest.mark.parametrize("kernel", ARCHS)
def test_the_transcription_computes_attention(sfu, kernel):
    q, k, v = draw_values(np.random.default_rng(0), "normal", "f16", [(1, 1, 150, 192)] * 3)
    options = {"arch": "h100", "kernel": kernel, "out_format": "f32", "causal": True, "block_n": 32}
    got, lse = transcription.attention(sfu, q, k, v, split_kv=3 if kernel in FLASH else 1, **options)
    weights = np.tril(np.exp(q.astype("f8") @ k.astype("f8").swapaxes(2, 3) / np.sqrt(192)))
    np.testing.assert_allclose(got, weights @ v.astype("f8") / weights.sum(-1, keepdims=True), atol=1e-3)
    np.testing.assert_allclose(lse, (np.log2 if kernel == "triton" else np.log)(weights.sum(-1)), atol=1e-5)


@pytest.mark.parametrize(
    ("file", "instruction", "method"),
    [
        ("a100.csv", "ex2.approx.ftz.f32", "ex2_ftz"),
        ("a100.csv", "lg2.approx.ftz.f32", "lg2_ftz"),
        ("a100.csv", "rcp.approx.ftz.f32", "rcp_ftz"),
        ("gb300-rebuilt.csv", "ex2.approx.f32", "ex2"),
        ("gb300-rebuilt.csv", "lg2.approx.f32", "lg2"),
    ],
)
def test_the_transcribed_unit_gives_the_published_results(sfu, published, file, instruction, method):
    with (published / "sfu" / file).open() as lines:
        rows = [row for row in csv.DictReader(lines) if row["instruction"] == instruction]
    assert len(rows) >= 40
    x, want = (np.array([int(row[name], 16) for row in rows], "u4").view("f4") for name in "ad")
    with np.errstate(all="ignore"):
        assert_bits(getattr(sfu, method)(x), want, instruction)
