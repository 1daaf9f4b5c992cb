"""Each float instruction against `op` and `cast` on their plain paths, which use no host arithmetic."""

import itertools

import lastbit
import numpy as np
import pytest
from ptx_kernels import each, run

FIELDS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
ROUNDINGS = {"rn": "rne", "rz": "rz", "rm": "rd", "rp": "ru", "rna": "rna"}
PLAIN = {"like": "cuda", "path": "plain"}


def codes(format, seed, count=4000):
    """Edge exponents crossed with edge fractions, and numbers near 1 whose sums meet ties."""
    rng = np.random.default_rng(seed)
    if format not in FIELDS:
        bits = int(format[1:])
        return (
            rng.integers(0, 2**bits, count, np.uint64) >> rng.integers(0, bits, count, np.uint64)
            ^ rng.choice(np.array([0, 2**bits - 1], np.uint64), count)
        ).astype(f"u{bits // 8}")
    e, f = FIELDS[format]
    top, bias = 2**e - 1, 2 ** (e - 1) - 1
    exponents = np.where(
        rng.random(count) < 0.3,
        rng.choice([0, 0, 1, 2, bias // 2, top - 1, top], count),
        bias + rng.integers(-14, 15, count),
    )
    fractions = np.where(
        rng.random(count) < 0.4,
        rng.choice([0, 0, 1, 2 ** (f - 1), 2**f - 1], count),
        rng.integers(0, 2**f, count),
    )
    words = (rng.integers(0, 2, count) << e | exponents).astype(np.uint64) << np.uint64(f) | fractions.astype(
        np.uint64
    )
    return words.astype(f"u{(1 + e + f) // 8}")


def rounding_in(modifiers):
    return ROUNDINGS.get(modifiers[0].removesuffix("i"), "rne") if modifiers else "rne"


def words(array):
    return array.view(f"u{array.itemsize}")


def paired(array):
    return array.view(f"u{2 * array.itemsize}")


def by_op(name, format, operands, **options):
    return words(lastbit.op(name, *operands, format=format, **PLAIN, **options))


SUMS = ("add", "sub", "mul", "fma")
FORMS = [
    *(f"{name}.rn.{t}" for name in SUMS for t in (*FIELDS, "f16x2", "bf16x2", "f32x2")),
    *(f"{name}.{t}" for name in ("min", "max", "abs", "neg") for t in (*FIELDS, "f16x2", "bf16x2")),
    *(f"{name}.{r}.{t}" for name in ("div", "rcp", "sqrt") for r in ("rn", "rz") for t in ("f32", "f64")),
    *(f"{name}.rn.{m}.{t}" for name in SUMS for m in ("ftz", "sat") for t in ("f32", "f16x2")),
    *(f"{name}.{t}" for name in ("min.NaN", "max.NaN", "max.ftz", "abs.ftz") for t in ("f32", "f16")),
    "fma.rm.f32", "fma.rp.f64", "add.rz.ftz.f32", "div.rn.ftz.f32", "fma.rn.relu.bf16x2",
]  # fmt: skip


@pytest.mark.parametrize("spelling", FORMS)
def test_arithmetic_gives_the_bits_of_op(spelling):
    name, *modifiers, type = spelling.split(".")
    format = type.removesuffix("x2")
    arity = 3 if name == "fma" else 1 if name in ("abs", "neg", "rcp", "sqrt") else 2
    operands = [codes(format, seed) for seed in range(arity)]
    options = {m: True for m in modifiers if m in ("ftz", "sat", "relu")}
    options["round"] = rounding_in(modifiers)
    wanted = by_op(name + "_nan" * ("NaN" in modifiers), format, operands, **options)
    if type != format:
        operands, wanted = [paired(x) for x in operands], paired(wanted)
    np.testing.assert_array_equal(each(spelling, wanted.dtype, *operands), wanted)


@pytest.mark.parametrize("format", ["f16", "bf16"])
def test_a_half_fma_rounds_once_where_f32_would_round_onto_a_tie(format):
    e, f = FIELDS[format]
    one = (2 ** (e - 1) - 1) << f
    # 1.5 times an odd fraction lies on a tie, and the smallest subnormal decides it.
    a, c = np.array(list(itertools.product(range(one + 1, one + 64, 2), [1, 0x8001])), np.uint16).T
    operands = [a, np.full_like(a, one + (4 << f) + 2 ** (f - 1)), c]
    wanted = by_op("fma", format, operands)
    assert (wanted[0::2] != wanted[1::2]).sum() > 20
    np.testing.assert_array_equal(each(f"fma.rn.{format}", "u2", *operands), wanted)


@pytest.mark.parametrize("type", ["f16", "bf16", "f32", "ftz.f32", "f64"])
def test_comparisons_agree_with_op(type):
    format = type.split(".")[-1]
    operands = [codes(format, 1), codes(format, 2)]
    for name in ["eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan"]:
        got = each(f"setp.{name}.{type} %q0, {{1}}, {{2}}; selp.b32 {{0}}, 1, 0, %q0", "u4", *operands)
        wanted = by_op(
            {"num": "ordered", "nan": "unordered"}.get(name, name), format, operands, ftz=type != format
        )
        np.testing.assert_array_equal(got, wanted, name)


def by_cast(x, source, to, **options):
    return words(lastbit.cast(x, to, format=source, **PLAIN, **options))


@pytest.mark.parametrize(
    "spelling",
    [
        "rn.f16.f32",
        "rz.f16.f32",
        "rn.bf16.f32",
        "rn.relu.bf16.f32",
        "rn.satfinite.f16.f32",
        "f32.f16",
        "f32.bf16",
        "f64.f32",
        "rn.f32.f64",
        "rz.f32.f64",
        "rn.f16.f64",
        "rna.tf32.f32",
        "sat.f32.f32",
        "rn.f32.s32",
        "rn.f32.u32",
        "rn.f32.s16",
        "rn.f32.s64",
        "rn.f32.u64",
        "rz.f32.s32",
        "rn.f16.s32",
        "rn.f64.s64",
        "rzi.s32.f32",
        "rni.s32.f32",
        "rmi.s64.f64",
        "rpi.u32.f32",
        "rzi.s16.f16",
        "rzi.u64.f32",
    ],
)
def test_conversions_give_the_bits_of_cast(spelling):
    *modifiers, to, source = spelling.split(".")
    options = {
        "round": rounding_in(modifiers),
        "clamp": next((m for m in modifiers if m in ("relu", "sat")), "none"),
    }
    options["overflow"] = "saturate" if "satfinite" in modifiers or to[0] in "su" else "nonfinite"
    x = codes(source, 3)
    wanted = by_cast(x, source, to, **options)
    np.testing.assert_array_equal(each(f"cvt.{spelling}", wanted.dtype, x), wanted)


@pytest.mark.parametrize("to", ["f16", "bf16", "e4m3", "e5m2"])
def test_the_first_source_of_a_pair_is_its_upper_half(to):
    x = codes("f32", 4)
    wanted = paired(by_cast(x, "f32", to, overflow="saturate"))
    np.testing.assert_array_equal(
        each(f"cvt.rn.satfinite.{to}x2.f32", wanted.dtype, x[1::2], x[0::2]), wanted
    )


def test_small_floats_widen_in_pairs():
    x = np.arange(256, dtype=np.uint8)
    np.testing.assert_array_equal(
        each("cvt.rn.f16x2.e4m3x2", "u4", paired(x)), paired(by_cast(x, "e4m3", "f16"))
    )
    nibbles = np.stack([x & 15, x >> 4], 1).ravel()
    np.testing.assert_array_equal(
        each("cvt.rn.f16x2.e2m1x2", "u4", x), paired(by_cast(nibbles, "e2m1", "f16"))
    )


@pytest.mark.parametrize(
    ("mode", "name"), [("rni", "roundeven"), ("rzi", "trunc"), ("rmi", "floor"), ("rpi", "ceil")]
)
def test_floats_round_to_whole_numbers(mode, name):
    x = codes("f32", 5)
    np.testing.assert_array_equal(each(f"cvt.{mode}.f32.f32", "u4", x), by_op(name, "f32", [x]))


def test_mixed_and_longer_forms():
    a, b, c = (codes("f32", seed) for seed in range(3))
    half = codes("f16", 3)
    np.testing.assert_array_equal(
        each("sub.rn.f32.f16", "u4", half, b), by_op("sub", "f32", [by_cast(half, "f16", "f32"), b])
    )
    np.testing.assert_array_equal(
        each("max.f32", "u4", a, b, c), by_op("max", "f32", [by_op("max", "f32", [a, b]), c])
    )
    least = by_op("min", "f32", [a & 0x7FFFFFFF, b & 0x7FFFFFFF])
    wanted = np.where(least > 0x7F800000, least, least | (a ^ b) & 0x80000000)
    np.testing.assert_array_equal(each("min.xorsign.abs.f32", "u4", a, b), wanted)


@pytest.mark.parametrize(
    "spelling", ["ex2.approx.ftz.f32", "rsqrt.approx.f32", "div.full.f32", "tanh.approx.f16"]
)
def test_approximate_instructions_give_the_bits_of_op(spelling):
    format = spelling.split(".")[-1]
    operands = [codes(format, seed) for seed in range(2 if spelling.startswith("div") else 1)]
    wanted = words(lastbit.op(spelling, *operands, format=format, arch="sm100", path="plain"))
    np.testing.assert_array_equal(each(spelling, wanted.dtype, *operands), wanted)


def test_the_long_reciprocal_root_says_that_it_is_assumed():
    x = np.array([0.25, 0])
    result = run("ld.f64 %d0, [%p0]; rsqrt.approx.f64 %d0, %d0; st.f64 [%p0+8], %d0;", [x])
    assert (x[1], result.grade) == (2, "approximate")
    assert "assumed" in result.evidence[0]


A, B, C = (np.random.default_rng(seed).standard_normal(256).astype(np.float32) for seed in range(3))
PRODUCT = "mul.f32 %r5, {1}, {2};"


def fma(a, b, c):
    return lastbit.op("fma", a, b, c)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (PRODUCT + "add.f32 {0}, {3}, %r5", fma(A, B, C)),
        (PRODUCT + "sub.f32 {0}, %r5, {3}", fma(A, B, -C)),
        (PRODUCT + "sub.f32 {0}, {3}, %r5", fma(-A, B, C)),
        (PRODUCT + "neg.f32 %r6, %r5; add.f32 {0}, %r6, {3}", fma(-A, B, C)),
        (PRODUCT + "mov.b32 {1}, 0; add.f32 {0}, %r5, {3}", fma(A, B, C)),
        (PRODUCT + "add.f32 %r6, %r5, {3}; add.f32 {0}, %r5, %r6", fma(A, B, fma(A, B, C))),
        (PRODUCT + "mul.f32 %r6, {1}, {3}; add.f32 {0}, %r5, %r6", fma(A, B, A * C)),
        ("mul.f32 {1}, {1}, {2}; add.f32 {0}, {1}, {3}", fma(A, B, C)),
        (PRODUCT + "st.global.f32 [%p0], %r5; add.f32 {0}, %r5, {3}", A * B + C),
        (PRODUCT + "add.rn.f32 {0}, %r5, {3}", A * B + C),
        (PRODUCT + "mov.b32 %r5, {1}; add.f32 {0}, %r5, {3}", A + C),
        ("mul.rn.f32 %r5, {1}, {2}; add.f32 {0}, %r5, {3}", A * B + C),
    ],
)
def test_products_fuse_as_ptxas_has_them(text, wanted):
    np.testing.assert_array_equal(each(text, "f4", A, B, C), wanted)


def test_the_grade_names_each_line_that_the_bits_depend_on():
    body = """ld.global.f32 %r0, [%p0]; mul.f32 %r1, %r0, %r0;
        sub.f32 %r2, %r1, 1.0;
        st.global.f32 [%p0+4], %r2;"""
    x = np.array([1 + 2**-12, 0], np.float32)
    assert run(body, [x], block=1).dependences == [("fusion", "line 3 of the PTX", "sub.f32")]
    assert x[1] == 2**-11 + 2**-24
    assert run(body, [x], block=1, fuse=False).grade == "certain"
    assert x[1] == 2**-11
    assert run(body, [np.float32([3, 0])], block=1).certain

    both = run(
        "ex2.approx.f32 %r0, 1.0;\n red.global.add.f32 [%p0], %r0;\n red.global.add.u32 [%p0+4], 1;", [x]
    )
    assert both.grade == "approximate, atomic-order"
    assert [place for _, place, _ in both.dependences] == ["line 2 of the PTX", "line 3 of the PTX"]
    assert both.evidence[0].startswith("ex2.approx.f32: assumed")


@pytest.mark.parametrize(
    ("spelling", "step", "random", "wanted"),
    [
        ("f16x2.f32 {0}, {1}, {2}", 2**-10, [0x17FF_1800, 0x1800_17FF], [0x3C00_4001, 0x3C01_4000]),
        ("bf16x2.f32 {0}, {1}, {2}", 2**-7, [0xBFFF_C000, 0xC000_BFFF], [0x3F80_4001, 0x3F81_4000]),
        # The first and the third take their halves reversed.
        (
            "satfinite.e4m3x4.f32 {0}, {{{1}, {2}, {1}, {2}}}",
            2**-3,
            [0xC000_0003, 3 << 16],
            [0x3841_3940, 0x3940_3840],
        ),
    ],
)
def test_a_quarter_step_rounds_up_from_three_quarters_of_the_random_bits(spelling, step, random, wanted):
    a = np.full(2, 1 + step / 4, np.float32)
    assert each(f"cvt.rs.{spelling}, {{3}}", np.uint32, a, 2 * a, np.uint32(random)).tolist() == wanted


def test_stochastic_rounding_saturates_and_clamps():
    a, random = np.float32([1e9]), np.uint32([0])
    assert each("cvt.rs.f16x2.f32", np.uint32, a, -a, random)[0] == 0x7C00_FC00
    assert each("cvt.rs.relu.satfinite.f16x2.f32", np.uint32, a, -a, random)[0] == 0x7BFF_0000
    with pytest.raises(lastbit.InputError, match="only sm100 and sm103"):
        each("cvt.rs.f16x2.f32", np.uint32, a, -a, random, arch="sm120")
