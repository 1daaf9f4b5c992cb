"""What crosses between Python and the library. NumPy and ml_dtypes are the judges."""

import gc
import subprocess
import sys
import tracemalloc
import weakref

import lastbit as lb
import ml_dtypes
import numpy as np
import pytest

FLOATS = [np.float16, ml_dtypes.bfloat16] + [
    getattr(ml_dtypes, f"float{name}")
    for name in [
        *("8_e4m3fn", "8_e5m2", "8_e4m3fnuz", "8_e5m2fnuz", "8_e4m3b11fnuz", "8_e4m3", "8_e3m4"),
        *("8_e8m0fnu", "6_e3m2fn", "6_e2m3fn", "4_e2m1fn"),
    ]
]


def bits(array):
    return array.view(f"u{array.itemsize}").tolist()


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_code_of_every_float_dtype_crosses_both_ways(dtype):
    codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=f"u{np.dtype(dtype).itemsize}").view(dtype)
    with np.errstate(invalid="ignore"):
        values = codes.astype(np.float32)
    np.testing.assert_array_equal(lb.cast(codes, "f32"), values)
    numbers = ~np.isnan(values)
    back = lb.cast(values[numbers], dtype)
    assert back.dtype == dtype
    assert bits(back) == bits(codes[numbers])


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.int16, np.int32, np.int64])
def test_integers_keep_their_dtype(dtype):
    values = np.arange(max(ml_dtypes.iinfo(dtype).min, -8), 4).astype(dtype)
    doubled = lb.op("add", values, values, overflow="wrap")
    assert doubled.dtype == dtype
    assert doubled.tolist() == (values + values).tolist()


def test_int4_viewed_from_int8_and_booleans():
    assert lb.cast(np.int8([-1, -8, 7]).view(ml_dtypes.int4), "f32").tolist() == [-1, -8, 7]
    assert lb.op("add", np.array([True, False]), np.array([True, True])).tolist() == [2, 1]


def test_formats_without_a_dtype_are_bit_patterns():
    codes = lb.cast([1.0, -2.0], "binary8p4se")
    assert (codes.dtype, codes.tolist()) == (np.uint8, [0x40, 0xC8])
    assert lb.cast(codes, "f32", format="binary8p4se").tolist() == [1, -2]
    assert lb.cast(1 + 2**-10 + 2**-12, "tf32") == np.float32(1 + 2**-10)


def unaligned(x):
    records = np.zeros(x.shape, [("pad", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda x: x[::-1, ::-1],
        lambda x: np.repeat(np.repeat(x, 2, 0), 3, 1)[1::2, ::3],
        lambda x: np.broadcast_to(x[0], x.shape),
        lambda x: np.broadcast_to(x[:, :1], x.shape),
        lambda x: x.astype(">f2"),
        unaligned,
    ],
)
def test_any_layout_gives_the_bits_of_a_plain_copy(arrange):
    x = arrange(np.random.default_rng(1).standard_normal((70, 70)).astype(np.float16))
    plain = np.array(x, np.float16, order="C")
    assert bits(lb.gemm(x, x, arch="h100")) == bits(lb.gemm(plain, plain, arch="h100"))
    assert bits(lb.cast(x, "f32")) == bits(plain.astype(np.float32))
    assert bits(lb.op("mul", x, plain)) == bits(plain * plain)
    assert bits(lb.quantize(x, "mxfp4").elements) == bits(lb.quantize(plain, "mxfp4").elements)
    assert lb.compare(x, plain).verdict == "exact"


def test_strided_inputs_and_results_are_not_copied():
    x = np.ones((2000, 2000), ml_dtypes.bfloat16)[::2, ::-1].T
    tracemalloc.start()  # It sees NumPy's allocations, and not the library's.
    result = lb.cast(x, "f32")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.shape == (2000, 1000)
    assert peak < 100_000


def test_results_own_their_memory_and_inputs_are_let_go():
    x = np.arange(1000, dtype=np.float32)
    alive = weakref.ref(x)
    tail = lb.cast(x, "f16")[990:]
    del x
    gc.collect()
    assert alive() is None
    lb.cast(np.zeros(1000, np.float32), "f16")
    tail += 1
    assert tail.tolist() == list(range(991, 1001))


def test_scalars_lists_and_empty_arrays():
    assert lb.cast(0.3, "e4m3").shape == ()
    assert lb.cast([[465.0]], "e4m3", overflow="saturate").tolist() == [[448]]
    assert lb.cast(np.zeros((0, 3)), "bf16").shape == (0, 3)
    empty = np.zeros((2, 0), np.float16)
    assert lb.gemm(empty, empty.T, arch="a100").tolist() == [[0, 0], [0, 0]]


def test_a_bare_number_takes_the_format_of_the_array():
    x = np.array([1.5, 3], ml_dtypes.bfloat16)
    assert bits(lb.op("fma", 2, x, 0.5)) == bits(np.array([3.5, 6.5], ml_dtypes.bfloat16))
    assert lb.op("shl", np.int32([1, 3]), 4).tolist() == [16, 48]
    with pytest.raises(lb.InputError, match=r"operand B.*0\.1.*bf16 cannot hold"):
        lb.op("mul", x, 0.1)


X = np.ones((2, 2), np.float16)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: lb.gemm(X, X), TypeError, "name the GPU"),
        (lambda: lb.gemm(X, X, arch="h100", thread=1), TypeError, "unknown keyword 'thread'.* threads"),
        (lambda: lb.gemm(X, X, arch=90), TypeError, "arch must be a string, not 90"),
        (lambda: lb.gemm(X, X, arch="h100", threads=1.5), TypeError, "threads must be an integer"),
        (lambda: lb.gemm(X, X, arch="h100", threads=2**32), TypeError, "threads must be an integer"),
        (lambda: lb.gemm(X, X, arch="h100", transpose_a="no"), TypeError, "True or False"),
        (lambda: lb.gemm(X, X, arch="h999"), lb.InputError, "h999"),
        (lambda: lb.gemm(X, X[:1], arch="h100"), lb.InputError, "shapes"),
        (lambda: lb.gemm(X / 3, X, arch="h100", format="e4m3"), lb.InputError, r"A: .*lastbit\.cast\(x, "),
        (lambda: lb.gemm(X.view("u2"), X, arch="h100"), lb.InputError, "the keyword"),
        (lambda: lb.cast(X.view("u2"), "f32"), lb.InputError, "integers or bit patterns"),
        (lambda: lb.cast(np.uint8([16]), "f32", format="e2m1"), lb.InputError, "e2m1 has 4 bits"),
        (lambda: lb.cast(X, "fp8"), lb.InputError, "ambiguous"),
        (lambda: lb.cast(X, 8), TypeError, "a format is a name"),
        (lambda: lb.cast([None], "f32"), TypeError, "dtype object"),
        (lambda: lb.cast(X * 1j, "f32"), TypeError, "dtype complex"),
        (lambda: lb.cast(X.view("V2"), "f32"), TypeError, "unsigned integers"),
        (lambda: lb.cast(np.ma.masked_equal(X, 1), "f32"), TypeError, "masked"),
        (lambda: lb.op("add", X), lb.InputError, "add"),
        (lambda: lb.check_op("add", X, X), TypeError, "3 arrays"),
        (lambda: lb.load("absent.npy"), lb.InputError, "absent.npy"),
    ],
)
def test_bad_calls_name_their_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_nothing_optional_is_imported():
    script = "import lastbit, sys; lastbit.cast(1, 'f16'); print({'torch', 'hypothesis'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-B", "-c", script], text=True) == "set()\n"
