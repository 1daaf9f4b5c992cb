"""Casts and operations with planted faults. The kernels are written in NumPy, and the first cause must be
theirs."""

import zlib

import lastbit as lb
import ml_dtypes
import numpy as np
import pytest

F16, F32, F64, BF16 = np.float16, np.float32, np.float64, ml_dtypes.bfloat16
E4M3, E5M2, E2M1 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn
FNUZ = ml_dtypes.float8_e4m3fnuz
SHAPE = (48, 96)
K = np.arange(96)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class Data:
    def __init__(self, name, seed=0):
        self.rng = np.random.default_rng([zlib.crc32(name.encode()), seed])

    def normal(self, dtype=F32, spread=1.0, shape=SHAPE):
        return (self.rng.standard_normal(shape) * spread).astype(dtype)

    def wide(self, low, high, dtype=F32):
        """Of both signs, with exponents between the two."""
        return (self.rng.choice([-1, 1], SHAPE) * 2 ** self.rng.uniform(low, high, SHAPE)).astype(dtype)

    def special(self, dtype=F32, values=(np.nan, np.inf, -np.inf, 0.0, -0.0)):
        return np.where(self.rng.random(SHAPE) < 0.05, self.rng.choice(values, SHAPE), self.normal()).astype(
            dtype
        )

    def integers(self, low, high, dtype):
        return self.rng.integers(low, high, SHAPE, dtype)


def codes(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(dtype)


def put(array, where, values):
    array = array.copy()
    array[where] = values
    return array


def cast(x, to, kernel, **options):
    to = np.dtype(to)
    return lb.check_cast(x, np.asarray(kernel(x)).astype(to), to, format=x.dtype, **options)


def op(name, kernel, *operands, **options):
    dtype = "u1" if name in ("lt", "ge", "eq") else operands[0].dtype
    return lb.check_op(name, *operands, np.asarray(kernel(*operands)).astype(dtype), **options)


def chopped(x, bits):
    return (x.view("u4") >> (23 - bits) << (23 - bits)).view(F32)


def in_double(function):
    return lambda *operands: function(*(x.astype(F64) for x in operands))


def lost_carry(x):
    rounded = x.astype(BF16).astype(F32)
    return np.where(np.frexp(rounded)[1] != np.frexp(x)[1], rounded / 2, rounded)


def leading_one(x):
    code = x.view("u1").astype(int)
    value = np.ldexp(1 + (code & 7) / 8, (code >> 3 & 15) - 7) * np.where(code & 128, -1, 1)
    return np.where(np.isnan(x.astype(F32)), np.nan, value)


def as_dense(view):
    return np.lib.stride_tricks.as_strided(view, view.shape, np.empty(view.shape, view.dtype).strides)


def ratio_of_exponentials(x):
    return (np.exp(2 * x.astype(F64)).astype(F32) - F64(1)) / (np.exp(2 * x.astype(F64)).astype(F32) + F64(1))


FAULTS = {
    "nan-policy": {
        "nan rounds into infinity": lambda d: cast(
            d.special(), BF16, lambda x: np.where(np.isnan(x), np.inf, x)
        ),
        "minus zero is lost": lambda d: cast(d.special(), F16, lambda x: x + 0),
        "minus zero becomes the fnuz nan": lambda d: cast(
            d.wide(-14, 4), FNUZ, lambda x: np.where((x < 0) & (x.astype(FNUZ) == 0), np.nan, x)
        ),
        "e4m3 nan is 480": lambda d: cast(codes(E4M3), F16, lambda x: np.nan_to_num(x.astype(F32), nan=480)),
        "e4m3 top binade is nan": lambda d: cast(
            codes(E4M3), F32, lambda x: np.where(abs(x.astype(F32)) >= 256, np.nan, x.astype(F32))
        ),
        "nan is the lowest integer": lambda d: cast(
            d.special(values=[np.nan]),
            "i4",
            lambda x: np.where(np.isnan(x), -(2**31), np.trunc(x)),
            round="rz",
            nan="zero",
        ),
        "max by a comparison": lambda d: op(
            "max", lambda a, b: np.where(a > b, a, b), d.special(), d.special()
        ),
        "neg as zero minus": lambda d: op("neg", lambda a: 0 - a, d.special(F16)),
        "ge as not lt": lambda d: op("ge", lambda a, b: ~(a < b), d.special(), d.special()),
        "ceil loses minus zero": lambda d: op("ceil", lambda a: np.ceil(a) + 0, d.normal()),
        "tanh of infinity": lambda d: op(
            "tanh", in_double(lambda a: np.where(np.isinf(a), np.nan, np.tanh(a))), d.special(), bound="cuda"
        ),
        "pow of zeros": lambda d: op(
            "pow",
            in_double(lambda a, b: np.exp(b * np.log(a))),
            abs(d.special(values=[0.0])),
            np.rint(d.normal()),
        ),
    },
    "overflow-policy": {
        "clamped at 240": lambda d: cast(
            d.normal(spread=150), E4M3, lambda x: x.clip(-240, 240), overflow="saturate"
        ),
        "clamped at -127": lambda d: cast(
            d.normal(spread=90), "i1", lambda x: np.rint(x).clip(-127, 127), overflow="saturate"
        ),
        "only one side is clamped": lambda d: cast(
            d.normal(spread=90), "i1", lambda x: np.minimum(np.rint(x), 127).astype("i4"), overflow="saturate"
        ),
        "lowest integer for all": lambda d: cast(
            d.wide(0, 40),
            "i4",
            lambda x: np.where(abs(x) < 2**31, np.trunc(x), -(2**31)),
            round="rz",
            overflow="saturate",
        ),
        "s64 by way of s32": lambda d: cast(
            d.wide(0, 50), "i8", lambda x: np.trunc(x.astype(F64)).clip(-(2**31), 2**31 - 1), round="rz"
        ),
        "huge values lose their sign": lambda d: cast(
            d.wide(0, 20), F16, lambda x: np.where(abs(x) >= 65520, np.inf, x)
        ),
        "product wraps at 32 bits": lambda d: op(
            "mul",
            lambda a, b: (a * b).astype("i4"),
            d.integers(-99999, 99999, "i8"),
            d.integers(-99999, 99999, "i8"),
        ),
        "floor by way of an integer": lambda d: op(
            "floor", lambda a: np.floor(a).clip(-(2**31), 2**31), d.wide(0, 40)
        ),
        "hypot squares": lambda d: op(
            "hypot", lambda a, b: np.sqrt(a * a + b * b), d.wide(0, 70), d.wide(0, 70)
        ),
        "exp is clamped": lambda d: op(
            "exp",
            in_double(lambda a: np.exp(np.minimum(a, 80))),
            d.normal(spread=30).clip(-80, 88),
            bound="cuda",
        ),
    },
    "flushed-subnormals": {
        "flushed before rounding": lambda d: cast(
            d.wide(-17, -8), F16, lambda x: np.where(abs(x) < 2**-14, 0, x)
        ),
        "least subnormal is not reached": lambda d: cast(
            d.wide(-12, 0), E4M3, lambda x: np.where(abs(x) < 2**-9, x * 0, x)
        ),
        "one operand": lambda d: op(
            "mul",
            lambda a, b: np.where(abs(a) < 2**-14, a * 0, a) * b,
            d.wide(-20, 0, F16),
            d.wide(-18, 9, F16),
        ),
        "log of a subnormal": lambda d: op(
            "log",
            in_double(lambda a: np.log(np.where(a < 2**-126, 0, a))),
            abs(d.wide(-140, 0)),
            bound="cuda",
        ),
        "exp": lambda d: op(
            "exp", lambda a: np.where(a < -87.3365, 0, np.exp(a)), d.normal(spread=50).clip(-103, 80)
        ),
    },
    "kept-subnormals": {
        "only results are flushed": lambda d: op(
            "mul",
            lambda a, b: np.where(abs(a * b) < 2**-126, a * b * 0, a * b),
            d.wide(-140, -100),
            d.wide(0, 30),
            ftz=True,
        ),
    },
    "output-rounding": {
        "carry is lost": lambda d: cast(d.normal(), BF16, lost_carry),
        "no sticky bit": lambda d: cast(d.normal(), BF16, lambda x: chopped(x, 8)),
        "subnormals are truncated": lambda d: cast(
            d.wide(-24, 0), F16, lambda x: np.where(abs(x) < 2**-14, np.trunc(x * 2**24) / 2**24, x)
        ),
        "half is added, then truncated": lambda d: cast(
            d.normal(spread=20), "i4", lambda x: np.trunc(x + 0.5)
        ),
        "ties go up": lambda d: cast(
            d.integers(-99, 99, "i4").astype(F32) / 2, "i4", lambda x: np.floor(x + 0.5)
        ),
        "the tail truncates": lambda d: cast(d.normal(), BF16, lambda x: np.where(K < 88, x, chopped(x, 7))),
        "round for roundeven": lambda d: op(
            "roundeven", lambda a: np.trunc(a + np.copysign(0.5, a)), d.normal(F16, 200).astype(F32)
        ),
        "floor truncates": lambda d: op("floor", np.trunc, d.normal(spread=9)),
        "div floors": lambda d: op(
            "div", np.floor_divide, d.integers(-999, 999, "i4"), d.integers(1, 30, "i4")
        ),
        "rem floors": lambda d: op("rem", np.mod, d.normal(spread=9), d.normal()),
        "a function truncates": lambda d: op(
            "exp", lambda a: chopped(np.exp(a.astype(F64)).astype(F32), 7), d.normal(BF16)
        ),
    },
    "double-rounding": {
        "s64 by way of f64": lambda d: cast(
            (d.integers(2**23, 2**24, "i8") << 38) + 2**37 + 1, F32, lambda x: x.astype(F64)
        ),
        "integers by way of f32": lambda d: cast(d.integers(0, 2**30, "i8"), "i4", lambda x: x.astype(F32)),
        "by way of twelve bits": lambda d: cast(
            d.normal(), BF16, lambda x: ((x.view("u4") + 1024) >> 11 << 11).view(F32)
        ),
        "f32 sum in f16": lambda d: op(
            "add", lambda a, b: a.astype(F16) + b.astype(F16), d.normal(), d.normal()
        ),
        "product in f16": lambda d: op(
            "fma", lambda a, b, c: (a * b).astype(F16) + c, d.normal(), d.normal(), d.normal()
        ),
        "f64 root in f32": lambda d: op("sqrt", lambda a: np.sqrt(a.astype(F32)), abs(d.normal(F64))),
        "integer quotient in f32": lambda d: op(
            "floordiv",
            lambda a, b: np.floor(a.astype(F32) / b.astype(F32)),
            d.integers(0, 2**40, "i8"),
            d.integers(1, 99, "i8"),
        ),
        "f64 function in f32": lambda d: op(
            "sin", lambda a: np.sin(a.astype(F32)), d.normal(F64), bound="cuda"
        ),
    },
    "wrong-format": {
        "u32 as s32": lambda d: cast(d.integers(0, 2**32, "u4"), F32, lambda x: x.view("i4")),
        "low word of s64": lambda d: cast(d.integers(0, 2**40, "i8"), F64, lambda x: x.astype("i4")),
        "subnormals with a leading one": lambda d: cast(codes(E4M3), F32, leading_one),
        "bias is not changed": lambda d: cast(d.normal(E4M3), F16, lambda x: x.astype(F32) / 256),
        "sign is lost": lambda d: cast(d.normal(), E5M2, abs),
        "bits are copied": lambda d: cast(d.integers(2**20, 2**30, "i4"), F32, lambda x: x.view(F32)),
        "f32 memory as f16": lambda d: cast(
            d.normal(), BF16, lambda x: x.view(F16).ravel()[: x.size].reshape(SHAPE).astype(F32)
        ),
        "f16 into an f32 buffer": lambda d: cast(
            d.normal(BF16),
            F32,
            lambda x: np.append(x.astype(F16), np.zeros(x.size, F16)).view(F32).reshape(SHAPE),
        ),
        "fp4 by a wrong table": lambda d: cast(
            d.normal(E2M1, 3), F16, lambda x: np.array([0, 1, 2, 3, 4, 6, 8, 9] * 2)[x.view("u1")]
        ),
        "sign and magnitude": lambda d: cast(
            d.normal(spread=30),
            "i1",
            lambda x: np.where(np.rint(x) < 0, -128 - np.rint(x), np.rint(x)).clip(-128, 127),
            overflow="saturate",
        ),
        "packed without a mask": lambda d: cast(
            d.normal(spread=30),
            "i1",
            lambda x: (np.rint(x[:, 1::2]).astype("i2") << 8 | np.rint(x[:, ::2]).astype("i2")).view("i1"),
        ),
        "a scalar is narrowed": lambda d: op(
            "mul", lambda a, b: a * b.astype(F16), d.normal(), np.array([0.1], F32)
        ),
        "unsigned compared as signed": lambda d: op(
            "lt",
            lambda a, b: a.view("i4") < b.view("i4"),
            d.integers(0, 2**32, "u4"),
            d.integers(0, 2**32, "u4"),
        ),
        "logical shift": lambda d: op(
            "shr",
            lambda a, b: a.view("u4") >> b.view("u4"),
            d.integers(-999, 999, "i4"),
            d.integers(0, 9, "i4"),
        ),
        "bf16 added as f16": lambda d: op(
            "add", lambda a, b: (a.view(F16) + b.view(F16)).view(BF16), d.normal(BF16), d.normal(BF16)
        ),
    },
    "constant-factor": {
        "a scale is left in": lambda d: cast(d.normal(), F16, lambda x: x * F32(0.37)),
        "negated": lambda d: cast(d.normal(), F16, np.negative),
        "alpha on one operand": lambda d: op("add", lambda a, b: a + F32(0.25) * b, d.normal(), d.normal()),
        "log2 for log": lambda d: op("log", np.log2, abs(d.normal())),
    },
    "zero-point": {
        "an offset of 128": lambda d: cast(d.integers(0, 256, "u1"), F16, lambda x: x.astype(F32) - 128),
    },
    "stale-terms": {
        "added to old data": lambda d: op("mul", lambda a, b: a * b + d.normal(), d.normal(), d.normal()),
        "added to old data in some rows": lambda d: op(
            "add", lambda a, b: a + b + put(d.normal(), np.s_[:40], 0), d.normal(), d.normal()
        ),
        "added in place": lambda d: op("mul", lambda a, b: a + a * b, d.normal(F16), d.normal(F16)),
        "a cast adds": lambda d: cast(d.normal(), F16, lambda x: x.astype(F16) + d.normal(F16)),
    },
    "missing-terms": {
        "no addend": lambda d: op("fma", lambda a, b, c: a * b, d.normal(), d.normal(), d.normal()),
    },
    "permuted-operand": {
        "exchanged": lambda d: op("sub", lambda a, b: b - a, d.normal(), d.normal()),
        "lanes of b": lambda d: op("add", lambda a, b: a + b[:, K ^ 1], d.normal(F16), d.normal(F16)),
        "low lane of a twice": lambda d: op(
            "mul", lambda a, b: a[:, K & ~1] * b, d.normal(BF16), d.normal(BF16)
        ),
    },
    "permuted-output": {
        "lanes": lambda d: cast(d.normal(), E4M3, lambda x: x[:, K ^ 1]),
        "middle lanes": lambda d: cast(
            d.integers(-128, 128, "i1"), F16, lambda x: x[:, K.reshape(-1, 4)[:, [0, 2, 1, 3]].ravel()]
        ),
        "rows in no order": lambda d: op(
            "add", lambda a, b: d.rng.permutation(a + b), d.normal(), d.normal()
        ),
        "a function's lanes": lambda d: op("exp", lambda a: np.exp(a)[:, K ^ 3], d.normal(), bound="cuda"),
    },
    "nibble-order": {
        "packed": lambda d: cast(d.normal(spread=2), E2M1, lambda x: x.clip(-6, 6)[:, K ^ 1]),
        "unpacked": lambda d: cast(
            d.normal(E2M1, 2), BF16, lambda x: x.astype(F32)[:, K.reshape(-1, 2, 16).mT.ravel()]
        ),
    },
    "transposed": {
        "the output": lambda d: cast(d.normal(), F16, lambda x: x.T.reshape(SHAPE)),
        "channels last": lambda d: cast(
            d.normal(shape=(2, 6, 10, 12)), F16, lambda x: x.transpose(0, 2, 3, 1).reshape(x.shape)
        ),
        "one operand": lambda d: op(
            "max", lambda a, b: np.maximum(a, b.T), d.normal(shape=(40, 40)), d.normal(shape=(40, 40))
        ),
    },
    "wrong-stride": {
        "a slice as if dense": lambda d: cast(d.normal()[:, :64], F16, as_dense),
        "a copy of that slice": lambda d: lb.check_cast(
            (x := d.normal()[:, :64]).copy(), as_dense(x).astype(F16), F16
        ),
        "a transposed view as if dense": lambda d: op(
            "add", lambda a, b: a + as_dense(b), d.normal(), d.normal(shape=(96, 48)).T
        ),
        "every other element": lambda d: op("exp", lambda a: np.exp(as_dense(a)), d.normal(shape=4096)[::2]),
        "broadcast along the other axis": lambda d: op(
            "mul", lambda a, b: a * np.resize(b, SHAPE), d.normal(), d.normal(shape=(48, 1))
        ),
        "channel index": lambda d: op(
            "add", lambda a, b: a + np.resize(b, a.shape), d.normal(shape=(2, 6, 50)), d.normal(shape=(6, 1))
        ),
        "first row of b": lambda d: op("lt", lambda a, b: a < b[:1], d.normal(), d.normal()),
        "reversed view": lambda d: cast(d.normal()[:, ::-1], F16, lambda x: x[:, ::-1]),
        "batch of b": lambda d: op(
            "mul",
            lambda a, b: a * np.resize(b, (2, 3, 1, 32)),
            d.normal(shape=(2, 3, 8, 32)),
            d.normal(shape=(2, 1, 1, 32)),
        ),
        "offset of b": lambda d: op("div", lambda a, b: a / np.roll(b, -5), d.normal(), d.normal()),
        "offset of the input": lambda d: cast(
            d.normal(shape=4000), BF16, lambda x: np.append(d.normal(shape=300), x[:-300])
        ),
        "b from elsewhere": lambda d: op("add", lambda a, b: a + d.normal(), d.normal(), d.normal()),
        "blocks start again": lambda d: cast(d.normal(shape=4000), F16, lambda x: x[np.arange(4000) % 1024]),
    },
    "reciprocal-multiply": {
        "in f16": lambda d: op("div", lambda a, b: a * (1 / b).astype(F16), d.normal(), d.normal() + 9),
        "approximate": lambda d: op("div", lambda a, b: a * (1 / (b * b) * b), d.normal(), d.normal()),
    },
    "shift-count": {
        "masked to five bits": lambda d: op(
            "shl", lambda a, b: a << (b & 31), d.integers(0, 99, "i8"), d.integers(0, 50, "i8")
        ),
    },
    "bad-region": {
        "tail": lambda d: cast(d.normal(shape=1003), F16, lambda x: put(x, np.s_[1000:], 0)),
        "tail of tiny values": lambda d: cast(d.normal(spread=1e-6), F16, lambda x: put(x, np.s_[40:], 0)),
        "old data in a tile": lambda d: op(
            "add", lambda a, b: put(a + b, np.s_[32:, 64:], d.normal()[32:, 64:]), d.normal(), d.normal()
        ),
        "every fourth": lambda d: cast(d.normal(shape=4096), E4M3, lambda x: put(x, np.s_[3::4], np.nan)),
        "left as it was": lambda d: op(
            "sqrt", lambda a: put(np.sqrt(a), np.s_[40:], a[40:]), abs(d.normal())
        ),
        "in place, half done": lambda d: op(
            "add", lambda a, b: put(a + b, np.s_[24:], a[24:]), d.normal(), d.normal()
        ),
        "never launched": lambda d: op("exp", np.zeros_like, d.normal()),
        "never launched, where a - a gives the same": lambda d: op(
            "sub", lambda a, b: a - a, d.normal(), d.normal()
        ),
        "fp4 tail": lambda d: cast(d.normal(spread=2), E2M1, lambda x: put(x.clip(-6, 6), np.s_[:, 64:], 0)),
    },
}
CASES = [(cause, name) for cause, faults in FAULTS.items() for name in faults]


@pytest.mark.parametrize(("cause", "name"), CASES)
def test_the_first_cause_is_the_planted_one(cause, name):
    report = FAULTS[cause][name](Data(name))
    assert (report.verdict, [one.id for one in report.causes[:1]]) == ("wrong", [cause]), report


@pytest.mark.parametrize(
    ("cause", "name", "words"),
    [
        ("overflow-policy", "clamped at 240", "[-240, 240]"),
        ("wrong-format", "u32 as s32", "read as s32"),
        ("double-rounding", "f32 sum in f16", "computed in f16"),
        ("permuted-operand", "lanes of b", "operand b is read with column XOR 1"),
        ("permuted-output", "lanes", "column XOR 1"),
        ("wrong-stride", "a transposed view as if dense", "operand b is read as if it were contiguous"),
    ],
)
def test_a_rerun_confirms_what_was_read(cause, name, words):
    first = FAULTS[cause][name](Data(name)).causes[0]
    assert first.confirmed and words in first.message, first


def test_one_more_wrong_element_leaves_a_cause_unconfirmed():
    x = Data("").normal()
    for kernel in (lambda x: x[:, K ^ 1], lambda x: x.T.reshape(SHAPE), np.negative, lambda x: chopped(x, 7)):
        right = cast(x, BF16, kernel).causes[0]
        spoilt = cast(x, BF16, lambda x, kernel=kernel: put(kernel(x), (9, 9), 77)).causes[0]
        assert (right.confirmed, spoilt.confirmed, spoilt.id) == (True, False, right.id)


def test_two_faults_come_with_the_larger_first():
    x = Data("").special()
    for kernel, ids in [
        (lambda x: put(chopped(x, 7), np.s_[47:], 0), ["output-rounding", "bad-region"]),
        (lambda x: np.where(np.isnan(x), 1, chopped(x, 7)), ["output-rounding", "nan-policy"]),
    ]:
        assert [one.id for one in cast(x, BF16, kernel).causes] == ids


def test_what_fits_nothing_gets_no_cause():
    d = Data("")
    for report in (
        op("tanh", ratio_of_exponentials, d.normal(spread=25)),
        op("sin", np.cos, d.normal()),
        op("add", np.multiply, d.normal(), d.normal()),
        op("min", np.maximum, d.normal(), d.normal()),
        op(
            "sin",
            lambda a: np.sin(a - np.rint(a / F32(2 * np.pi)) * F32(2 * np.pi)),
            d.wide(0, 20),
            bound="cuda",
        ),
        op("log1p", lambda a: np.log(1 + a), abs(d.wide(-20, 0))),
        cast(d.normal(), F16, lambda x: d.normal()),
        cast(d.wide(-90, 90), BF16, lambda x: d.wide(-90, 90)),
        op("exp", lambda a: d.normal(E2M1, 3), d.normal(E2M1)),
    ):
        assert (report.verdict, list(report.causes)) == ("wrong", []), report
        assert sum(warning.startswith("ruled out: ") for warning in report.warnings) == 1


@pytest.mark.parametrize("dtype", [F16, BF16, F32])
@pytest.mark.parametrize("name", ["exp", "tanh", "sin", "cbrt"])
def test_a_good_approximation_gets_no_cause(name, dtype):
    report = op(name, lambda a: getattr(np, name)(a.astype(F32)), Data(name).special(dtype))
    assert not report.causes and not report.warnings, report


@pytest.mark.parametrize(
    ("name", "to", "options", "cause"),
    [
        ("truncated-to-f16-first", "e4m3", {}, "double-rounding"),
        ("specials-read-as-numbers", "bf16", {"format": "e5m2"}, "nan-policy"),
    ],
)
def test_the_field_cases(published, name, to, options, cause):
    case = np.load(published.parent / "field-cases" / f"{name}.npz")
    report = lb.check_cast(case["x"], case["got"], to, **options)
    assert (report.verdict, report.causes[0].id) == ("wrong", cause)
