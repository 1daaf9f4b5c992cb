"""torchao, against its own references in PyTorch, or else a product in f64."""

from importlib import import_module

import pytest
import torch
from agreement import BF16, F16, F32, close, normal, same
from lastbit import ptx


def blockwise():
    return import_module("torchao.prototype.blockwise_fp8_training.kernels")


def spread(scales, rows, columns):
    return scales.double().repeat_interleave(rows, 0).repeat_interleave(columns, 1)


def quantized_alike(got, want):
    """The kernels divide approximately, so a scale may differ in its last bit, and a rare code by one."""
    close(got[1], want[1], F32)
    assert (got[0].float() != want[0].float()).float().mean() < 0.01
    close(got[0], want[0], 1 / 14)


def case_activations_by_row():
    x, module = normal(32, 256), blockwise()
    quantized_alike(
        module.triton_fp8_blockwise_act_quant_lhs(x), module.torch_blockwise_scale_act_quant_lhs(x)
    )


def case_activations_by_column():
    x, module = normal(256, 128), blockwise()
    quantized_alike(
        module.triton_fp8_blockwise_act_quant_rhs(x), module.torch_blockwise_scale_act_quant_rhs(x)
    )


def case_activations_transposed():
    x, module = normal(256, 128), blockwise()
    want = module.torch_blockwise_scale_act_quant_lhs(x.T.contiguous())
    quantized_alike(module.triton_fp8_blockwise_act_quant_transposed_lhs(x), want)


def case_weights():
    x, module = normal(128, 256), blockwise()
    quantized_alike(
        module.triton_fp8_blockwise_weight_quant_rhs(x), module.torch_blockwise_scale_weight_quant(x)
    )


def case_blockwise_product():
    module = blockwise()
    a, a_scales = module.torch_blockwise_scale_act_quant_lhs(normal(128, 256))
    b, b_scales = module.torch_blockwise_scale_weight_quant(normal(128, 256))
    got = module.triton_fp8_gemm_1x128_128x128(a, b.T, a_scales.T.contiguous().T, b_scales.T)
    close(got, (a.double() * spread(a_scales, 1, 128)) @ (b.double() * spread(b_scales, 128, 128)).T, F16)


def case_inference_in_blocks():
    from torchao.kernel import blockwise_quantization as module

    x, w = normal(16, 256), normal(128, 256)
    (a, a_scales), (b, b_scales) = module.fp8_blockwise_act_quant(x), module.fp8_blockwise_weight_quant(w)
    left, right = a.double() * spread(a_scales, 1, 128), b.double() * spread(b_scales, 128, 128)
    # Half a step of e4m3 is 1/28 of its largest value. For sm89, Triton truncates to f16 first.
    close((left, right), (x, w), 1 / 27)
    close(module.fp8_blockwise_weight_dequant(b, b_scales), right, F32)
    close(module.blockwise_fp8_gemm(a, a_scales, b, b_scales), left @ right.T, BF16)


def case_scaled_int8_product():
    from torchao.prototype.quantized_training.int8_mm import scaled_int8_mm

    a, b = (
        torch.randint(-128, 128, shape, dtype=torch.int8, device="cuda") for shape in [(70, 96), (96, 80)]
    )
    rows, columns = normal(70, 1), normal(1, 80)
    close(scaled_int8_mm(a, b, rows, columns), a.double() @ b.double() * rows * columns, F32)


def int4_product(columns, group):
    from torchao.prototype.hqq.mixed_mm import pack_2xint4, triton_mixed_mm

    a, codes = normal(16, 128, dtype=torch.float16), torch.randint(16, (128, columns), dtype=torch.uint8)
    scales, zeros = (normal(128 // group, columns, dtype=torch.float16) for _ in range(2))
    got = triton_mixed_mm(a, pack_2xint4(codes), scales, zeros, group, kernel_type="max_autotune")
    close(got, a.double() @ ((codes - spread(zeros, group, 1)) * spread(scales, group, 1)), F16)


def case_int4_product():
    """Its first configuration has tiles of 256 columns and 32 terms, and two true faults.

    It wraps the columns of B, but not those of the scales. It also multiplies by the scales' stride before it
    divides by the group, and so steps by half a row when a group is two tiles long.
    """
    int4_product(columns=256, group=32)
    for columns, group in [(64, 32), (256, 64)]:
        with pytest.raises(ptx.KernelError, match=r"out-of-bounds at .*hqq/kernels.py:326 .* scales_ptr"):
            int4_product(columns, group)


def case_mx_scale_layout():
    from torchao.prototype.mx_formats import kernels, utils

    scales = torch.randint(256, (130, 6), dtype=torch.uint8, device="cuda")
    same(kernels.triton_mx_block_rearrange(scales).flatten(), utils.to_blocked(scales).flatten())


def case_mx_dequantize():
    from torchao.prototype.mx_formats import kernels, mx_tensor

    scales, codes = mx_tensor.to_mx(normal(128, 128, dtype=torch.bfloat16), torch.float8_e4m3fn, 32)
    want = mx_tensor.to_dtype(codes, scales, torch.float8_e4m3fn, 32, torch.bfloat16)
    same(kernels.triton_mxfp8_dequant_dim0(codes, scales.view(torch.uint8), torch.bfloat16, 32), want)
