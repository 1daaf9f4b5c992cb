"""PyTorch tensors in and out. PyTorch's own conversions are the judge."""

import lastbit as lb
import ml_dtypes
import numpy as np
import pytest

DTYPES = ["float16", "bfloat16"] + [
    f"float8_{name}" for name in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu")
]


def words(torch, tensor):
    return tensor.view(getattr(torch, f"uint{8 * tensor.itemsize}")).numpy()


@pytest.mark.parametrize("name", DTYPES)
def test_every_code_crosses_both_ways(torch, name):
    dtype = getattr(torch, name)
    codes = torch.from_numpy(np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}")).view(dtype)
    values = codes.float()
    torch.testing.assert_close(lb.cast(codes, torch.float32), values, rtol=0, atol=0, equal_nan=True)
    numbers = ~values.isnan()
    back = lb.cast(values[numbers], dtype)
    assert back.dtype == dtype
    np.testing.assert_array_equal(words(torch, back), words(torch, codes)[numbers.numpy()])


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_strided_tensors_give_the_commands_bits(torch, lastbit, name):
    torch.manual_seed(1)
    a = torch.randn(80, 300).to(getattr(torch, name))[::2, 20:220]
    b = torch.randn(50, 200).to(getattr(torch, name)).t()
    np.save("a.npy", words(torch, a))
    np.save("b.npy", words(torch, b))
    lastbit.run(f"gemm a.npy b.npy -o d.npy --arch h100 --format {name} --out-format bf16")
    d = lb.gemm(a, b, arch="h100", out_format=torch.bfloat16)
    assert d.dtype == torch.bfloat16
    np.testing.assert_array_equal(words(torch, d), np.load("d.npy"))
    lb.testing.assert_gemm(a, b, d, arch="h100")


def test_tensors_are_not_copied(torch):
    from lastbit._arrays import words_and_format

    x = torch.ones(8, 8, dtype=torch.bfloat16)[1::2].t()
    assert words_and_format(x)[0].ctypes.data == x.data_ptr()


def test_parameters_scalars_and_lazy_views(torch):
    weight = torch.nn.Parameter(torch.full((2, 3), 1.5, dtype=torch.bfloat16))
    assert lb.gemm(weight, weight.t(), arch="a100").tolist() == [[6.75, 6.75]] * 2
    assert lb.cast(torch.tensor(0.3), "bf16") == torch.tensor(0.3).bfloat16()
    assert lb.cast(torch.tensor([1 + 2j]).conj().imag, "f16").tolist() == [-2]
    assert lb.op("add", np.float32([1]), torch.ones(2, 1).expand(2, 2)).equal(torch.full((2, 2), 2.0))
    assert lb.op("mul", weight, 2).tolist() == [[3] * 3] * 2
    with pytest.raises(TypeError, match="sparse"):
        lb.cast(torch.eye(2).to_sparse(), "f16")


def test_fp4_is_packed_with_the_first_element_in_the_low_half(torch):
    values = torch.tensor([[0.5, 6, -1, 0], [2, 3, 4, -6]])
    packed = lb.cast(values, torch.float4_e2m1fn_x2)
    assert packed.dtype == torch.float4_e2m1fn_x2
    assert words(torch, packed).tolist() == [[0x71, 0x0A], [0x54, 0xF6]]
    assert lb.cast(packed, "f32").equal(values)
    assert lb.cast(packed.t(), "f32").equal(values.t())
    assert lb.cast(packed[:1].t(), "f32").equal(values[:1].t())
    with pytest.raises(lb.InputError, match="pairs"):
        lb.cast(values[:, :3], "e2m1")


@pytest.mark.parametrize("scheme", ["mxfp4", "nvfp4", "mxfp6-e3m2", "mxfp8", "mxint8", "fp8-row"])
@pytest.mark.parametrize("axis", [-1, -2])
@pytest.mark.parametrize("shape", [(64, 96), (2, 2)])
def test_quantised_tensors_hold_what_arrays_do(torch, scheme, axis, shape):
    x = np.random.default_rng(1).standard_normal(shape).astype(ml_dtypes.bfloat16)
    tensor = torch.from_numpy(x.astype(np.float32)).bfloat16()
    got = lb.dequantize(lb.quantize(tensor, scheme, axis=axis))
    assert got.numpy().tobytes() == lb.dequantize(lb.quantize(x, scheme, axis=axis)).tobytes()
