"""Ordinary Triton kernels on the executor. `gemm` judges the products' bits, and PyTorch in f64 the rest.

Each kernel runs on a few GPUs, and with LASTBIT_EVERY_GPU=1 on all five.
"""

import importlib
import os

import lastbit as lb
import pytest

GPUS = ["sm80", "sm89", "sm90", "sm100", "sm120"]


def on(*usual, of=GPUS):
    return pytest.mark.parametrize("gpu", of if os.environ.get("LASTBIT_EVERY_GPU") else usual, indirect=True)


@pytest.fixture(scope="module")
def kernels(optional, torch):
    optional("triton")
    return importlib.import_module("ordinary_kernels")


@pytest.fixture
def gpu(request, kernels):
    with lb.triton.device(request.param) as device:
        yield device


@pytest.fixture
def random(torch):
    generator = torch.Generator().manual_seed(17)
    return lambda *shape, dtype=torch.float16: torch.randn(shape, generator=generator).to(dtype)


def assert_same(got, want):
    assert got.dtype == want.dtype
    assert lb.compare(got, want).mismatches == 0


def gemm(gpu, a, b, **options):
    return lb.gemm(a, b, arch=gpu.arch, kernel="triton", **{"out_format": "f32", **options})


@on("sm80")
def test_elementwise(gpu, kernels, random, torch):
    x, y = random(2, 1000, dtype=torch.float32)
    assert_same(kernels.add(x, y), x + y)
    assert gpu.grade == "certain"


@on(*GPUS)
def test_a_product(gpu, kernels, random):
    a, b = random(128, 192), random(192, 128)
    assert_same(kernels.product(a, b), gemm(gpu, a, b))
    assert gpu.grade == "certain"
    assert f"unit {gpu.arch}." in str(gpu)


@on("sm80", "sm90", "sm100")
def test_a_ragged_product(gpu, kernels, random, torch):
    a, b = random(70, 75, dtype=torch.bfloat16), random(75, 50, dtype=torch.bfloat16)
    assert_same(kernels.product(a, b, torch.bfloat16), gemm(gpu, a, b, out_format="bf16"))


@on("sm90")
def test_tf32_and_int8(gpu, kernels, random, torch):
    a, b = random(64, 96, dtype=torch.float32), random(96, 64, dtype=torch.float32)
    assert_same(kernels.product(a, b), gemm(gpu, a, b))
    a, b = (30 * a).to(torch.int8), (30 * b).to(torch.int8)
    assert_same(kernels.product(a, b, torch.int32), a.int() @ b.int())


@on("sm80")
def test_split_k(gpu, kernels, random):
    a, b = random(64, 384), random(384, 64)
    want = gemm(gpu, a, b, split_k=3)
    first, second, third = kernels.product(a, b, slices=3)
    assert_same(first + second + third, want)
    assert gpu.grade == "certain"
    assert_same(kernels.product(a, b, slices=3, atomic=True), want)
    assert gpu.grade == "atomic-order"


@on("sm89", "sm90", "sm100", of=GPUS[1:])
def test_fp8(gpu, kernels, random, torch):
    a, b = random(64, 256, dtype=torch.float8_e4m3fn), random(256, 64, dtype=torch.float8_e5m2)
    for right in (b.T.contiguous().T, b):
        assert_same(kernels.product(a, right, tile=(64, 64, 64)), gemm(gpu, a, b))


@on("sm80", "sm90")
def test_int4_weights(gpu, kernels, random, torch):
    a, scales = random(64, 128), random(4, 64)
    codes = (random(128, 64) * 1000).int() % 16
    packed = (codes.view(16, 8, 64).long() << 4 * torch.arange(8)[:, None]).sum(1).int()
    weights = (codes - 8).half() * scales.repeat_interleave(32, 0)
    assert_same(kernels.int4_product(a, packed, scales), gemm(gpu, a, weights))


@on("sm100", "sm120", of=GPUS[3:])
@pytest.mark.parametrize(("scheme", "format"), [("mxfp8", "e4m3"), ("mxfp4", "e2m1")])
def test_block_scales(gpu, kernels, random, torch, scheme, format):
    spread = 2.0 ** random(2, 128, 8).round().repeat_interleave(32, 2)
    a, b = (lb.quantize(x.numpy(), scheme) for x in random(2, 128, 256, dtype=torch.float32) * spread)
    operands = []
    for quantized in (a, b):
        codes = torch.from_numpy(quantized.elements.view("u1"))
        operands += [codes[:, ::2] | codes[:, 1::2] << 4 if format == "e2m1" else codes]
        operands += [torch.from_numpy(quantized.scales.view("u1"))]
    want = lb.gemm(
        a.elements,
        b.elements.T,
        scale_a=a.scales,
        scale_b=b.scales.T,
        arch=gpu.arch,
        out_format="f32",
        instruction=("tcgen05" if gpu.arch == "sm100" else "mma")
        + (".mxf4" if format == "e2m1" else ".mxf8f6f4"),
    )
    assert_same(kernels.scaled_product(*operands, format), torch.from_numpy(want))


@on("sm80", "sm90", "sm100")
def test_descriptors_from_the_host(gpu, kernels, random):
    a, b = random(100, 136), random(136, 72)
    assert_same(kernels.host_descriptor_product(a, b), gemm(gpu, a, b))


@on("sm90", "sm120")
def test_descriptors_made_by_the_kernel(gpu, kernels, random):
    a, b = random(100, 136), random(136, 72)
    assert_same(kernels.device_descriptor_product(a, b), gemm(gpu, a, b))


@on("sm100", of=["sm100"])
def test_specialised_warps(gpu, kernels, random):
    a, b = random(256, 320), random(320, 64)
    assert_same(kernels.host_descriptor_product(a, b, (128, 64, 64), specialize=True), gemm(gpu, a, b))


@on("sm90", of=GPUS[2:4])
def test_a_cluster(gpu, kernels, random):
    a, b = random(128, 128), random(128, 128)
    assert_same(kernels.host_descriptor_product(a, b, (128, 128, 32), num_ctas=2), gemm(gpu, a, b))


@on("sm89")
def test_softmax(gpu, kernels, random, torch):
    x = 4 * random(5, 300, dtype=torch.float32)
    torch.testing.assert_close(kernels.softmax(x).double(), x.double().softmax(1), rtol=4e-6, atol=0)
    assert "approximate" in gpu.grade


@on("sm120")
def test_layer_norm(gpu, kernels, random, torch):
    x, weight, bias = random(5, 300), random(300), random(300)
    want = torch.nn.functional.layer_norm(x.double(), [300], weight.double(), bias.double())
    torch.testing.assert_close(kernels.layer_norm(x, weight, bias).double(), want, rtol=2**-11, atol=1e-6)


@on("sm80", "sm90", "sm100")
def test_attention(gpu, kernels, random, torch):
    q, k, v = random(3, 2, 128, 32)
    want = torch.nn.functional.scaled_dot_product_attention(
        q.double(), k.double(), v.double(), is_causal=True
    )
    torch.testing.assert_close(kernels.causal_attention(q, k, v).double(), want, rtol=2**-10, atol=2**-10)
