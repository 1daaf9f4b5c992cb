"""The shortcuts of PyTorch's own kernels are no faults, and hide none."""

import dataclasses

import lastbit as lb
import pytest


@pytest.fixture(scope="module")
def small(torch):
    import small_models

    return small_models


@pytest.fixture(autouse=True)
def seeded(torch):
    torch.manual_seed(0)


@pytest.fixture
def precisions(torch):
    """Those of products, on a GPU and on the CPU."""
    settings = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    before = [each.fp32_precision for each in settings]
    yield settings
    for each, precision in zip(settings, before, strict=True):
        each.fp32_precision = precision


def checked(function, *args):
    return lb.torch.check(lb.torch.record(function, *args), "h100", search=False)


def causes(result):
    return [report.causes[0].id for _, report in result if report.verdict == "wrong"]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_pytorchs_own_convolution_sums_its_gradients_in_the_output(torch, dtype):
    layer, x = torch.nn.Conv2d(8, 8, 5).to(getattr(torch, dtype)), torch.randn(24, 8, 12, 12)
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        result = checked(lambda: layer(x.to(layer.weight).requires_grad_()).square().sum().backward())
    assert len(result) == 3 and result.verdict != "wrong", result
    assert "allowed: " in str(result) and "keeps a running sum" in result.calls[1].note


def test_addmv_rounds_its_factors(torch):
    y, a, x = (torch.randn(shape).bfloat16() for shape in (512, (512, 64), 64))
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        result = checked(lambda: torch.addmv(y, a, x, alpha=1.0039, beta=1.0039))
    assert result.verdict != "wrong" and "rounds alpha and beta" in result.calls[0].note


@pytest.mark.parametrize("precision", ["bf16", "tf32"])
def test_only_the_cpus_own_settings_let_it_round_f32_operands(torch, small, precisions, precision):
    def rounding(operator, args, _):
        if operator is not torch.ops.aten.mm.default:
            return None
        dtype = torch.bfloat16 if precision == "bf16" else torch.float16  # f16 has the precision of tf32.
        return operator(*(x.to(dtype).double() for x in args)).float()

    a, b = torch.rand(2, 64, 64) + 1
    with small.Kernel(rounding):
        precisions[0].fp32_precision = "tf32"
        assert checked(torch.mm, a, b).verdict == "wrong"
        precisions[1].fp32_precision = precision
        trace = lb.torch.record(torch.mm, a, b)
    result = lb.torch.check(trace, "h100")
    assert result.verdict != "wrong" and f"operands to {precision}" in result.calls[0].note


@pytest.mark.parametrize("mode", ["truncate", "rna", "rne"])
def test_a_gpu_may_round_to_tf32_in_any_way_even_without_a_search(torch, precisions, mode):
    precisions[0].fp32_precision = "tf32"
    with lb.torch.emulate("h100", gemm={"tf32": mode}):
        assert checked(torch.mm, *(torch.rand(2, 128, 128) + 1)).verdict == "exact"


def test_a_cpu_may_flush_subnormal_bf16_numbers(torch, small):
    def flushing(operator, args, _):
        if operator is not torch.ops.aten.mm.default:
            return None
        a, b = (x.double().where(x.double().abs() >= 2.0**-126, 0)[:terms] for x in (args[0].T, args[1]))
        return operator(a.T, b).bfloat16()

    a, b = torch.randn(2, 64, 64).bfloat16()
    a[:8] = (a[:8].double() * 2.0**-129).bfloat16()
    with small.Kernel(flushing):
        terms = 64
        result = checked(lambda: (a @ b, b @ b))
        assert result.verdict != "wrong" and "flushes to zero" in result.unjudged[0].note
        terms = 48
        assert causes(checked(torch.mm, a, b)) == ["missing-terms"]


def test_a_cpus_scale_of_the_result_is_not_judged(torch):
    a, scale = torch.randn(32, 32).to(torch.float8_e4m3fn), torch.tensor(0.3)
    trace = lb.torch.record(torch._scaled_mm, a, a.T, scale, scale, scale_result=scale)
    assert trace.calls[0].kind is None and "scale_result" in trace.calls[0].note


def test_winograds_transform_is_not_judged_as_a_sum(torch):
    if not torch._nnpack_available():
        pytest.skip("this PyTorch has no NNPACK")
    x, w = torch.randn(16, 8, 12, 12), torch.randn(8, 8, 3, 3)
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        trace = lb.torch.record(torch.conv2d, x, w)
    assert "Winograd" in trace.calls[0].note


def test_a_call_that_an_emulator_leaves_to_the_cpu_is_recorded_as_the_cpus(small):
    model, x = small.conv_net()
    with lb.torch.emulate("h100", modules="body"):
        trace = lb.torch.record(model, x)
    assert [call.device for call in trace.calls] == ["cpu", "emulated sm90", "cpu"]


def test_without_cudnn_a_convolution_follows_the_settings_of_products(torch):
    x, w = torch.randn(1, 8, 8, 8), torch.randn(8, 8, 3, 3)
    with lb.torch.emulate("a100") as run:
        torch.conv2d(x, w)
        with torch.backends.cudnn.flags(enabled=False):
            torch.conv2d(x, w)
    assert ["tf32" in call.keywords for call in run.calls] == [True, False]


def test_a_shortcut_does_not_excuse_a_fault(torch, small):
    """Partial sums in bf16 would allow more error than a cast toward zero makes."""
    a, b = torch.randn(2, 128, 128).bfloat16()
    with lb.torch.emulate("h100", gemm={"out_round": "rz"}):
        trace = lb.torch.record(torch.mm, a, b)
    trace.calls[0] = dataclasses.replace(trace.calls[0], device="cuda: H100")
    assert "narrow-partials" in trace.calls[0].allows
    assert causes(lb.torch.check(trace, "h100")) == ["output-rounding"]
