"""gemlite, against its own references in PyTorch, or else a product in f64."""

import torch
from agreement import F16, F32, close, normal, same


def product(kind, rows, bits=4):
    import gemlite

    codes = torch.randint(2**bits, (128, 512), dtype=torch.uint8, device="cuda")
    scales = (normal(512, 1).abs() / 2**bits).half()
    zeros = torch.randint(2**bits, (512, 1), device="cuda").half()
    layer = gemlite.GemLiteLinear(bits, group_size=128, in_features=512, out_features=128)
    layer.pack(codes, scales, zeros)
    x = normal(rows, 512, dtype=torch.float16)
    weights = ((codes.view(512, 128) - zeros.double()) * scales.double()).view(128, 512)
    close(layer.forward_manual(x, matmul_type=kind), x.double() @ weights.T, F16)


def case_gemm():
    product("GEMM", 70)


def case_gemm_split_k():
    product("GEMM_SPLITK", 16)


def case_gemv():
    product("GEMV", 1, bits=2)


def case_gemv_split_k():
    product("GEMV_SPLITK", 1, bits=8)


def case_gemv_reverse_split_k():
    product("GEMV_REVSPLITK", 1)


def packing(axis, length):
    from gemlite import bitpack

    codes = torch.randint(16, (64, 128), dtype=torch.uint8, device="cuda")
    packed, _ = getattr(bitpack, f"pack_weights_over_{axis}_triton")(codes, 4, 32, False)
    same(packed, getattr(bitpack, f"pack_weights_over_{axis}_torch")(codes, 4, 32, False)[0])
    same(getattr(bitpack, f"unpack_over_{axis}_triton")(packed, 4, length), codes)


def case_packing_columns():
    packing("cols", 128)


def case_packing_rows():
    packing("rows", 64)


def case_int8_activations():
    from gemlite import quant_utils

    x = normal(32, 256)
    got = quant_utils.scale_activations_per_token(x, torch.int8)
    want = quant_utils.scale_activations_per_token_torch(x, torch.int8)
    close(got[0], want[0], 1 / 127)
    close(got[1], want[1], F32)


def case_mxfp8_activations():
    from gemlite import quant_utils

    x = normal(128, 256, dtype=torch.bfloat16)
    got, want = quant_utils.scale_activations_mxfp8(x), quant_utils.scale_activations_mxfp8_torch(x)
    same((got[0], got[1].flatten()), (want[0], want[1].flatten()))
