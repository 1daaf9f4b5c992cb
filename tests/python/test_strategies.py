import lastbit as lb
import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from lastbit import strategies

QUICK = settings(max_examples=20, deadline=None, derandomize=True, database=None)
SEARCH = settings(QUICK, max_examples=1000)


@pytest.mark.parametrize(
    "format", ["f64", "tf32", "bf16", "e4m3fnuz", "e2m1", "e8m0", "binary8p3se", "s4", "u32"]
)
@settings(QUICK, max_examples=8)
@given(data=st.data())
def test_arrays_hold_codes_of_the_format(format, data):
    x = data.draw(strategies.arrays(format, (3, 5), finite=True))
    assert (x.shape, x.dtype) == ((3, 5), lb.cast(1.0, format).dtype)
    assert np.isfinite(lb.cast(x, "f64", format=format)).all()


@pytest.mark.parametrize("code", [0x8000, 0x0001, 0x0400, 0x7BFF, 0xFC00, 0x7FFF], ids=hex)
def test_arrays_reach_the_corners(code):
    no_shrinking = settings(SEARCH, phases=[Phase.generate])
    assert code in find(strategies.arrays("f16"), lambda x: code in x.view("u2"), settings=no_shrinking).view(
        "u2"
    )


@QUICK
@given(
    strategies.gemm_cases("e4m3", b_format="e5m2", m=3, k=st.integers(1, 70), arch="h100", transpose_b=True)
)
def test_gemm_cases_run(case):
    a, b = case.inputs
    assert (len(a), a.shape[1], b.dtype.name) == (3, b.shape[1], "float8_e5m2")
    assert case.check(case.run(path="plain"))


def test_a_dropped_term_shrinks_to_one_product():
    def drops_the_last_term(case):
        a, b = case.inputs
        return not case.check(lb.gemm(a[:, :-1], b[:-1], arch="h100"), diagnose=False, search=False)

    case = find(strategies.gemm_cases("bf16", finite=True, arch="h100"), drops_the_last_term, settings=SEARCH)
    assert [x.shape for x in case.inputs] == [(1, 1), (1, 1)]


@QUICK
@given(
    strategies.op_cases("mul", "f16", finite=True), strategies.op_cases("cast", "f32", finite=True, to="f16")
)
def test_elementwise_cases_agree_with_numpy(product, cast):
    with np.errstate(over="ignore"):
        assert product.check(np.multiply(*product.inputs))
        assert cast.check(cast.inputs[0].astype(np.float16))


@pytest.mark.parametrize("pattern", lb.patterns())
def test_generators_give_the_commands_bits(lastbit, pattern):
    flags = f"--pattern {pattern} --seed 5 --target f16"
    options = dict(pattern=pattern, seed=5, target="f16")
    lastbit.run(f"generate -o x.safetensors --format f32 --shape 7x9 {flags}")
    lb.testing.assert_same_bits(lb.generate("f32", (7, 9), **options), lb.load("x.safetensors"))
    lastbit.run(f"generate --gemm -o p.safetensors --format e4m3 --b-format e5m2 --shape 3x4x50 {flags}")
    for key, array in zip(
        "ab", lb.generate_gemm("e4m3", (3, 4, 50), b_format="e5m2", **options), strict=True
    ):
        lb.testing.assert_same_bits(array, lb.load(f"p.safetensors:{key}"))
