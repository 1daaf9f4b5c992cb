"""Quantisers with planted faults. They are written in NumPy, and the first cause must be theirs."""

import zlib

import lastbit as lb
import ml_dtypes
import numpy as np
import pytest

F16, F32, BF16 = np.float16, np.float32, ml_dtypes.bfloat16
E4M3, E5M2, E2M1 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn
ROWS, COLUMNS = 72, 512
K, R = np.arange(COLUMNS), np.arange(ROWS)
# The length of a block, and the lowest and the highest element.
SCHEMES = {
    "fp8-1x128": (128, -448, 448),
    "int8-row": (COLUMNS, -127, 127),
    "uint4-g64": (64, 0, 15),
    "mxfp8": (32, -448, 448),
    "mxfp4": (32, -6, 6),
    "nvfp4": (16, -6, 6),
}
ALL = tuple(SCHEMES)
FP8, INT8, UINT4, MXFP8, MXFP4, NVFP4 = ALL
BLOCKED = tuple(name for name in ALL if name != INT8)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def same(x):
    return x


def check(
    scheme,
    x,
    *,
    read=same,
    seen=same,
    scale=same,
    used=same,
    zero=same,
    scaled=same,
    clamps=True,
    elements=same,
    stored=same,
    zeros=same,
):
    """Each keyword is a stage at which a fault can be planted, in the order of the work."""
    length, lowest, highest = SCHEMES[scheme]
    v = read(x).astype(F32).reshape(len(x), -1, length)
    largest = abs(seen(v)).max(-1)
    z = np.zeros_like(largest)
    if scheme == UINT4:
        low = seen(v).min(-1)
        s = scale((seen(v).max(-1) - low) / F32(15))
        z = np.rint(-low / s).clip(0, 15)
    elif scheme.startswith("mx"):
        s = scale(np.exp2(np.ceil(np.log2(largest.astype("f8") / highest)).clip(-127, 127)).astype(F32))
    elif scheme == NVFP4:
        s = scale((largest / F32(6)).clip(0, 448).astype(E4M3).astype(F32))
    else:
        s = scale(largest / F32(highest))
    t = scaled(np.where(v == 0, v, v / used(s)[..., None]))
    if scheme in (INT8, UINT4):
        t = np.rint(t) + zero(z)[..., None]
    dtype = {INT8: "i1", UINT4: "u1", FP8: E4M3, MXFP8: E4M3}.get(scheme, E2M1)
    t = t.clip(lowest, highest) if clamps else t.astype("i4") & 15 if scheme == UINT4 else t
    e = np.ascontiguousarray(elements(t.reshape(x.shape).astype(dtype)))
    s = np.ascontiguousarray(stored(s))
    if scheme.startswith("mx"):
        s = lb.cast(s, "e8m0")
    options = {"tensor_scale": 1.0} if scheme == NVFP4 else {}
    more = {"zeros": zeros(z).astype("u1")} if scheme == UINT4 else options
    return lb.check_quantize(
        x, lb.Quantized(scheme, e, s.astype(E4M3) if options else s, **more), scheme, **options
    )


def data(name, dtype, seed=0):
    rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
    return (rng.standard_normal((ROWS, COLUMNS)) * rng.lognormal(1, 0.4, (ROWS, 1))).astype(dtype)


def put(where, values):
    def change(array):
        array = array.copy()
        array[where] = values
        return array

    return change


def with_pitch(array, pitch):
    """The rows are written that far apart, into a buffer of the array's size."""
    return np.pad(array, [(0, 0), (0, pitch - array.shape[1])]).ravel()[: array.size].reshape(array.shape)


def swizzled(s):
    padded = np.pad(s, [(0, 128 - ROWS), (0, 0)]).reshape(4, 32, -1, 4)
    return padded.transpose(2, 1, 0, 3).ravel()[: s.size].reshape(s.shape)


def pairs(s):
    return np.maximum(s[:, 0::2], s[:, 1::2]).repeat(2, axis=1)


def truncated(t):
    return lb.cast(t.clip(-6, 6), "e2m1", round="rz").astype(F32)


def subnormals_with_a_leading_one(s):
    return np.where(s < 2**-6, 2**-7 + s / 2, s)


def sign_and_magnitude(e):
    return np.where(e < 0, -128 - e.astype("i2"), e).astype("i1")


def scaled_rows(factor):
    return lambda x: (x.astype(F32) * np.where(R % 5 == 0, factor, 1)[:, None]).astype(x.dtype)


# The cause, the schemes, and the stages; `given` changes the input itself.
FAULTS = {
    "half of the block is seen": ("rounded-scales", ALL, {"seen": lambda v: v[..., ::2]}),
    "two blocks share a maximum": ("rounded-scales", (FP8, MXFP8, MXFP4, NVFP4), {"scale": pairs}),
    "a large epsilon": ("rounded-scales", (FP8, INT8), {"scale": lambda s: s + F32(1e-3)}),
    "stored scales are doubled": ("rounded-scales", ALL, {"stored": lambda s: 2 * s}),
    "the scale is applied twice": ("rounded-scales", (FP8,), {"used": lambda s: s * s}),
    "not scaled at all": ("rounded-scales", (FP8, MXFP4, NVFP4), {"used": np.ones_like}),
    "one scale is stored": ("scale-index", (FP8, MXFP4, NVFP4), {"stored": lambda s: 0 * s + s[0, 0]}),
    "the first block's scale is used": ("scale-index", BLOCKED, {"used": lambda s: s[:, :1] + 0 * s}),
    "the next row's scale is used": ("scale-index", ALL, {"used": lambda s: np.roll(s, -1, 0)}),
    "the first row's scales throughout": ("scale-index", (FP8, MXFP4, NVFP4), {"scale": lambda s: s[R % 8]}),
    "scales of rows are exchanged": ("scale-index", ALL, {"stored": lambda s: s[R ^ 2]}),
    "scales of blocks are exchanged": (
        "scale-index",
        BLOCKED,
        {"stored": lambda s: s[:, K[: s.shape[1]] ^ 1]},
    ),
    "padded rows of scales": ("scale-layout", BLOCKED, {"stored": lambda s: with_pitch(s, s.shape[1] + 4)}),
    "padded columns of scales": (
        "scale-layout",
        BLOCKED,
        {"stored": lambda s: with_pitch(s.T, 80).reshape(s.shape)},
    ),
    "swizzled with padding": ("scale-layout", (MXFP8, MXFP4, NVFP4), {"stored": swizzled}),
    "the last scales are not written": ("bad-region", ALL, {"stored": put(np.s_[64:], 0)}),
    "the last rows are not written": (
        "bad-region",
        ALL,
        {"stored": put(np.s_[64:], 0), "elements": put(np.s_[64:], 0)},
    ),
    "the last elements are not written": ("bad-region", ALL, {"elements": put(np.s_[:, 480:], 0)}),
    "a factor is left in": ("constant-factor", (FP8, INT8, NVFP4), {"scaled": lambda t: t * F32(0.7)}),
    "clamped too early": ("overflow-policy", (FP8, MXFP8), {"scaled": lambda t: t.clip(-240, 240)}),
    "fp4 is clamped at 4": ("overflow-policy", (MXFP4, NVFP4), {"scaled": lambda t: t.clip(-4, 4)}),
    "a huge scale is nan": (
        "overflow-policy",
        (NVFP4,),
        {"given": scaled_rows(1000), "stored": lambda s: np.where(s == 448, np.nan, s)},
    ),
    "half is added, then truncated": (
        "output-rounding",
        (INT8, UINT4),
        {"scaled": lambda t: np.trunc(t + 0.5)},
    ),
    "a threshold is misplaced": (
        "output-rounding",
        (MXFP4, NVFP4),
        {"scaled": lambda t: np.where((abs(t) > 2.2) & (abs(t) < 3), 3 * np.sign(t), t)},
    ),
    "small elements become zero": (
        "flushed-subnormals",
        (MXFP4,),
        {"scaled": lambda t: np.where(abs(t) < 1, 0, t)},
    ),
    "subnormal scales become zero": (
        "flushed-subnormals",
        (NVFP4,),
        {"given": scaled_rows(0.005), "scale": lambda s: s * (s >= 2**-6)},
    ),
    "subnormal scales are misread": (
        "wrong-format",
        (NVFP4,),
        {"given": scaled_rows(0.005), "used": subnormals_with_a_leading_one},
    ),
    "e5m2 elements": (
        "wrong-format",
        (FP8, MXFP8),
        {"elements": lambda e: e.astype(F32).astype(E5M2).view(E4M3)},
    ),
    "sign and magnitude": ("wrong-format", (INT8,), {"elements": sign_and_magnitude}),
    "no signs": ("wrong-format", (FP8, MXFP4), {"scaled": abs}),
    "a block of zeros is full": (
        "nan-policy",
        (MXFP4, INT8),
        {"given": put(np.s_[3], 0), "elements": put(np.s_[3], 6), "stored": put(np.s_[3], 1)},
    ),
    "a block of zeros has no scale": (
        "nan-policy",
        (FP8, MXFP8),
        {"given": put(np.s_[3], 0), "stored": put(np.s_[3], np.nan)},
    ),
    "lanes are exchanged": ("permuted-output", (FP8, INT8, MXFP8), {"elements": lambda e: e[:, K ^ 2]}),
    "rows are exchanged": ("permuted-output", ALL, {"read": lambda x: x[R ^ 4]}),
    "words in another order": ("nibble-order", (UINT4, MXFP4, NVFP4), {"elements": lambda e: e[:, K ^ 6]}),
    "the input's pitch": (
        "wrong-stride",
        ALL,
        {"read": lambda x: np.resize(np.hstack([x, x[::-1, :40]]), x.shape)},
    ),
    "the input's start": ("wrong-stride", ALL, {"read": lambda x: np.roll(x, -3)}),
    "the output's pitch": ("wrong-stride", (FP8, MXFP4), {"elements": lambda e: with_pitch(e, 576)}),
    "the input is turned": ("transposed", ALL, {"read": lambda x: x.reshape(COLUMNS, ROWS).T}),
    "the zero point is not added": ("zero-point", (UINT4,), {"zero": np.zeros_like}),
    "the zero point is always 8": ("zero-point", (UINT4,), {"zero": lambda z: 0 * z + 8}),
    "zero points of other blocks": ("zero-point", (UINT4,), {"zeros": lambda z: z[:, ::-1]}),
}
TWO_FAULTS = [
    (MXFP4, {"scale": pairs, "scaled": truncated}, {"rounded-scales", "output-rounding"}),
    (NVFP4, {"stored": swizzled, "scaled": truncated}, {"scale-layout", "output-rounding"}),
    (NVFP4, {"stored": swizzled, "elements": lambda e: e[:, K ^ 1]}, {"scale-layout", "nibble-order"}),
    (FP8, {"seen": lambda v: v[..., :32], "clamps": False}, {"rounded-scales", "overflow-policy"}),
]
CASES = [(name, scheme) for name, (_, schemes, _) in FAULTS.items() for scheme in schemes]


def planted(name, scheme, dtype, seed=0):
    stages = dict(FAULTS[name][2])
    return check(scheme, stages.pop("given", same)(data(name, dtype, seed)), **stages)


@pytest.mark.parametrize("scheme", ALL)
def test_the_quantiser_is_right_without_a_fault(scheme):
    assert check(scheme, data(scheme, BF16)).verdict == "exact"


@pytest.mark.parametrize(("name", "scheme"), CASES)
def test_the_first_cause_is_the_planted_one(name, scheme):
    report = planted(name, scheme, (F32, BF16)[CASES.index((name, scheme)) % 2])
    assert (report.verdict, [one.id for one in report.causes[:1]]) == ("wrong", [FAULTS[name][0]]), report


@pytest.mark.parametrize(("scheme", "stages", "causes"), TWO_FAULTS)
def test_two_faults_are_both_named(scheme, stages, causes):
    report = check(scheme, data(scheme, F32), **stages)
    assert {one.id for one in report.causes} == causes, report
    assert not any(one.confirmed for one in report.causes)


def test_a_rerun_confirms_what_was_read():
    first = planted("scales of rows are exchanged", FP8, F32).causes[0]
    assert first.confirmed and "row XOR 2" in first.message
    first = check(FP8, data("", F32), read=lambda x: x.astype(BF16)).causes[0]
    assert (first.id, first.confirmed) == ("double-rounding", True)
    first = check(FP8, data("", BF16), read=lambda x: x.view(F16)).causes[0]
    assert (first.id, first.confirmed) == ("wrong-format", True)


@pytest.mark.parametrize("scheme", ALL)
def test_the_output_for_other_data_gets_no_cause(scheme):
    report = check(scheme, data("one", F32), read=lambda x: data("other", F32))
    assert (report.verdict, list(report.causes)) == ("wrong", []), report
    assert sum(warning.startswith("ruled out: ") for warning in report.warnings) == 1
