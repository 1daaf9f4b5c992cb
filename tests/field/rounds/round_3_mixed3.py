"""Products of inference kernels."""

import lastbit
import ml_dtypes
import numpy as np
from corpus import call, fault

F16, BF16, F32 = np.float16, ml_dtypes.bfloat16, np.float32


def normal(rng, shape, dtype=F32, scale=1.0):
    return (rng.standard_normal(shape) * scale).astype(F32).astype(dtype)


def quantized(rng, shape, scheme, scale=1.0, **options):
    """The elements and scales of normal values."""
    q = lastbit.quantize(normal(rng, shape, scale=scale), scheme, **options)
    return q.elements, q.scales


def spread(scales, block):
    """Scales of groups along k, repeated for each row of B."""
    return np.repeat(scales.astype(F32), block, axis=-2)


def int4_weights(rng, k, n, group):
    q = lastbit.quantize(normal(rng, (k, n), scale=0.05), f"uint4-g{group}", axis=-2, scale_format="f16")
    return q.elements, q.scales.astype(F16), q.zeros


def shuffled_sum(rng, a, b, tile=32):
    """An f32 product whose k tiles come in a random order."""
    a, b = a.astype(F32), b.astype(F32)
    starts = rng.permutation(np.arange(0, a.shape[-1], tile))
    return sum(a[..., k : k + tile] @ b[..., k : k + tile, :] for k in starts)


@fault("wrong-format")
def negative_fixed_point_scales_read_unsigned(rng, faulty):
    """Group scales were kept as 16-bit integers and loaded without their sign.

    Every negative one became a large positive number.
    """
    a, scale_a = quantized(rng, (32, 512), "int8-row")
    b = rng.integers(-8, 8, (512, 128)).astype(np.int8)
    fixed = (rng.integers(1800, 4097, (4, 128)) * rng.choice([-1, 1], (4, 128))).astype(np.int16)
    unit = F32(0.021 / 4096)
    read = fixed.view(np.uint16) if faulty else fixed
    sums = a.astype(np.int64) @ (b * np.repeat(read.astype(np.int64), 128, axis=0))
    got = (sums.astype(F32) * (scale_a * unit)).astype(F16)
    scale_a = np.repeat(scale_a, 4, axis=1)
    return call("gemm", a, b, got, arch="sm86", scale_a=scale_a, scale_b=fixed.astype(F32) * unit)


@fault("bias")
def bias_misses_the_router_weight(rng, faulty):
    """The router's weight multiplied the sum before the bias was added, so the bias went in unweighted."""
    a, b = normal(rng, (48, 384), BF16), normal(rng, (384, 128), BF16, 0.05)
    bias, gate = normal(rng, 128, scale=0.3), rng.uniform(0.05, 0.6, (48, 1)).astype(F32)
    sums = shuffled_sum(rng, a, b, 64)
    got = (sums * gate).astype(BF16).astype(F32) + bias if faulty else (sums + bias) * gate
    return call("gemm", a, b, got.astype(BF16), arch="mi300x", scale_a=gate, bias=gate * bias)


@fault("scale-index")
def second_half_takes_first_global_scale(rng, faulty):
    """Two fp4 weights lay side by side, each with its own tensor scale, and both got that of the first."""
    a, scale_a = quantized(rng, (32, 256), "nvfp4")
    b, scale_b = quantized(rng, (256, 128), "nvfp4", axis=-2)
    alpha = np.repeat(F32([2.9e-7, 1.7e-7]), 64)
    sums = lastbit.gemm(a, b, arch="b200", scale_a=scale_a, scale_b=scale_b)
    got = (sums * (alpha[0] if faulty else alpha)).astype(BF16)
    scales = dict(scale_a=scale_a.astype(F32), scale_b=scale_b.astype(F32) * alpha)
    return call("gemm", a, b, got, arch="b200", widen="bf16", promote_every=16, **scales)


@fault("scale-index")
def one_scale_pair_for_a_double_tile(rng, faulty):
    """A tuned k tile of 256 spanned two scale blocks, and the first block's scales served for both."""
    a, scale_a = quantized(rng, (48, 1024), "fp8-1x128")
    b, scale_b = quantized(rng, (1024, 256), "fp8-128x128", 0.05)
    block = np.arange(8) // 2 * 2 if faulty else np.arange(8)
    got = lastbit.gemm(
        a, b, arch="h100", scale_a=scale_a[:, block], scale_b=scale_b[block], out_format="bf16"
    )
    return call("gemm", a, b, got, arch="h100", scale_a=scale_a, scale_b=scale_b)


@fault("wrong-epilogue")
def final_block_scale_never_applied(rng, faulty):
    """The running sum was carried in units of the current block's scales.

    When a short last block ended on a whole tile, the closing multiplication by its scales was skipped.
    """
    a, scale_a = quantized(rng, (256, 320), "fp8-128x128")
    b, scale_b = quantized(rng, (320, 256), "fp8-128x128")
    scales = [np.kron(np.outer(scale_a[:, i], scale_b[i]), np.ones((128, 128), F32)) for i in range(3)]
    total = np.zeros((256, 256), F32)
    for i in range(3):
        k = slice(128 * i, 128 * i + 128)
        total += lastbit.gemm(a[:, k], b[k], arch="h100")
        if i < 2:
            total *= scales[i] / scales[i + 1]
        elif not faulty:
            total *= scales[i]
    scale_a = np.repeat(scale_a, 128, axis=0)
    return call("gemm", a, b, total.astype(BF16), arch="h100", scale_a=scale_a, scale_b=scale_b)


@fault("stale-terms")
def merge_reads_a_slice_that_never_ran(rng, faulty):
    """K filled three of four slices, but the merge also added the fourth slot of a recycled workspace."""
    a, scale_a = quantized(rng, (8, 768), "mxfp4")
    b, scale_b = quantized(rng, (768, 128), "mxfp4", 0.05, axis=-2)
    leftover = normal(rng, (8, 128), scale=0.8)
    options = dict(arch="b200", scale_a=scale_a, scale_b=scale_b)
    total = lastbit.gemm(a, b, split_k=3, **options)
    return call("gemm", a, b, (total + leftover if faulty else total).astype(BF16), **options)


@fault("permuted-operand")
def plain_fp4_weights_read_as_preshuffled(rng, faulty):
    """The packed weights lay in plain rows, and the kernel read them as tiles of 16 rows by 16 bytes."""
    a, scale_a = quantized(rng, (64, 256), "mxfp4")
    b, scale_b = quantized(rng, (256, 128), "mxfp4", 0.05, axis=-2)
    read = b
    if faulty:
        tiles = b.T.reshape(8, 8, 16, 32)  # Row tile, run of k, row, element.
        read = tiles.transpose(0, 2, 1, 3).reshape(128, 256).T
    options = dict(arch="b200", scale_a=scale_a, scale_b=scale_b)
    return call("gemm", a, b, lastbit.gemm(a, read, out_format="bf16", **options), **options)


@fault("scale-layout")
def both_block_scales_in_the_other_major(rng, faulty):
    """Both arrays of block scales were stored with k fastest, and read with k slowest."""
    a, scale_a = quantized(rng, (64, 512), "fp8-1x128")
    b, scale_b = quantized(rng, (512, 384), "fp8-128x128", 0.05)
    read_a = scale_a.reshape(4, 64).T if faulty else scale_a
    read_b = scale_b.T.reshape(4, 3) if faulty else scale_b
    got = lastbit.gemm(a, b, arch="b200", scale_a=read_a, scale_b=read_b, out_format="bf16")
    return call("gemm", a, b, got, arch="b200", scale_a=scale_a, scale_b=scale_b)


@fault("scale-index")
def row_scales_taken_for_one_number(rng, faulty):
    """A batched kernel knew only tensor scales, so it used the first of A's row scales for every row."""
    a, scale_a = quantized(rng, (2, 24, 512), "fp8-row")
    b, scale_b = quantized(rng, (512, 96), "fp8-tensor", 0.05)
    read = np.full_like(scale_a, scale_a.flat[0]) if faulty else scale_a
    got = lastbit.gemm(a, b, arch="sm121", scale_a=read, scale_b=scale_b, out_format="bf16", split_k=2)
    return call("gemm", a, b, got, arch="sm121", scale_a=scale_a, scale_b=scale_b)


@fault("missing-terms")
def only_sixteen_warps_are_merged(rng, faulty):
    """Each warp of 32 lanes summed 256 terms, and the last stage added at most 16 warps' sums."""
    a, b = normal(rng, (1, 6144), F16), normal(rng, (6144, 8), F16, 0.05)
    end = 4096 if faulty else 6144
    got = shuffled_sum(rng, a[:, :end], b[:end], 256).astype(F16)
    return call("gemm", a, b, got, arch="gfx1100")


@fault("narrow-partials")
def activation_block_sums_overflow_f16(rng, faulty):
    """The zero points were applied through each block's sum of activations, which was stored in f16.

    It overflowed for tokens with a few very large activations.
    """
    a = normal(rng, (32, 512), scale=40)
    a[::8, 70:73] = rng.uniform(2e4, 5e4, (4, 3))
    a = a.astype(F16)
    b, scales, zeros = int4_weights(rng, 512, 96, 32)
    got = np.zeros((32, 96), F32)
    with np.errstate(over="ignore", invalid="ignore"):
        for g in range(16):
            x, codes = a[:, 32 * g : 32 * g + 32].astype(float), b[32 * g : 32 * g + 32].astype(float)
            total = x.sum(axis=1, keepdims=True).astype(F16 if faulty else float).astype(float)
            got += (x @ codes - total * zeros[g].astype(F32)) * scales[g]
    return call("gemm", a, b, got, arch="sm86", scale_b=scales, zero_b=zeros, widen_form="unscaled")


@fault("wrong-format")
def large_f32_activations_pass_through_f16(rng, faulty):
    """The f32 activations were converted to f16 for the matrix unit, and a few became infinite."""
    a, b = normal(rng, (64, 512), scale=30), normal(rng, (512, 96), F16, 0.03).astype(F32)
    a[[0, 17], 201] = rng.uniform(7e4, 2e5, 2)
    if faulty:
        got = lastbit.gemm(lastbit.cast(a, "f16"), b.astype(F16), arch="v100")
    else:
        got = shuffled_sum(rng, a, b, 128)
    return call("gemm", a, b, got, arch="v100", instruction="fma")


@fault("zero-point")
def eight_more_scales_subtracted(rng, faulty):
    """The offset of each group was lowered by eight scales, as if the codes had been made signed."""
    a = normal(rng, (32, 512), F16)
    b, scales, zeros = int4_weights(rng, 512, 128, 128)
    offset = (-zeros.astype(F32) * scales).astype(F16)
    if faulty:
        offset = offset - F16(8) * scales
    weights = (b.astype(F32) * spread(scales, 128) + spread(offset, 128)).astype(F16)
    got = lastbit.gemm(a, weights, arch="a100", out_format="f16", split_k=2)
    return call("gemm", a, b, got, arch="a100", scale_b=scales, zero_b=zeros, widen_form="fused")


@fault("wrong-stride")
def late_experts_offset_wraps(rng, faulty):
    """The offset into all experts' weights had too few bits, so the last ones were read from the start."""
    a, scale_a = quantized(rng, (96, 896), "mxfp4")
    b, scale_b = quantized(rng, (6, 896, 64), "mxfp4", 0.05, axis=-2)
    flat = b.transpose(0, 2, 1).ravel()
    at = np.arange(flat.size)
    read = flat[at % 2**18 if faulty else at].reshape(6, 64, 896).transpose(0, 2, 1)
    options = dict(arch="b200", scale_a=scale_a, scale_b=scale_b, group_offsets=[14, 33, 45, 64, 79, 96])
    return call("gemm", a, b, lastbit.gemm(a, read, out_format="bf16", **options), **options)


@fault("stale-terms")
def ring_slot_refilled_under_a_slow_wave(rng, faulty):
    """All four stages were in flight at once, so a slow wave sometimes read the tile of four steps later."""
    a, b = normal(rng, (128, 1536), BF16), normal(rng, (1536, 192), BF16, 0.05)
    got = lastbit.gemm(a, b, arch="mi300x", out_format="bf16")
    for wave in rng.choice(24, 3, replace=False) if faulty else ():
        rows, columns = np.s_[wave // 6 * 32 : wave // 6 * 32 + 32, wave % 6 * 32 : wave % 6 * 32 + 32]
        x, w, k = a[rows].copy(), b[:, columns].copy(), 128 * rng.integers(1, 8)
        if rng.random() < 0.5:
            x[:, k : k + 128] = x[:, k + 512 : k + 640]
        else:
            w[k : k + 128] = w[k + 512 : k + 640]
        got[rows, columns] = lastbit.gemm(x, w, arch="mi300x", out_format="bf16")
    return call("gemm", a, b, got, arch="mi300x")


@fault("missing-terms")
def trailing_registers_skip_the_warp_merge(rng, faulty):
    """Two warps shared each k tile, and a rounded-down count left their last registers out of the merge."""
    a, scale_a = quantized(rng, (48, 512), "fp8-row")
    b, scale_b = quantized(rng, (512, 128), "fp8-row", 0.05, axis=-2)
    first = np.arange(512) % 128 < 64
    own, other = (lastbit.gemm(a[:, k], b[k], arch="h100", promote_every=64) for k in (first, ~first))
    if faulty:
        other[32:, np.arange(128) % 32 >= 24] = 0
    got = ((own + other) * (scale_a * scale_b)).astype(BF16)
    return call("gemm", a, b, got, arch="h100", scale_a=scale_a, scale_b=scale_b)


@fault("stale-terms")
def vector_tile_loaded_once(rng, faulty):
    """The first 16 activations were loaded before the loop, and met every k tile of the weights."""
    a, _ = quantized(rng, (1, 512), "fp8-tensor")
    b, _ = quantized(rng, (512, 256), "fp8-tensor")
    got = lastbit.gemm(np.tile(a[:, :16], 32) if faulty else a, b, arch="gfx1201")
    return call("gemm", a, b, got, arch="gfx1201")


@fault("zero-point", "wrong-format")
def packed_zero_points_read_as_f16(rng, faulty):
    """The zero points lay two in a byte, and the kernel read that buffer, and what followed it, as f16."""
    a = normal(rng, (16, 512), F16)
    b, scales, zeros = int4_weights(rng, 512, 128, 128)
    codes = zeros.astype(np.uint8).T.ravel()
    memory = np.concatenate([codes[::2] | codes[1::2] << 4, np.zeros(768, np.uint8)])
    read = memory.view(F16).reshape(128, 4).T if faulty else zeros
    with np.errstate(over="ignore", invalid="ignore"):
        weights = ((b.astype(F32) - spread(read, 128)) * spread(scales, 128)).astype(F16)
    got = lastbit.gemm(a, weights, arch="gfx1100", out_format="f16")
    return call("gemm", a, b, got, arch="gfx1100", scale_b=scales, zero_b=zeros)


@fault("bad-region")
def narrow_tile_stores_registers_it_never_filled(rng, faulty):
    """A warp with 32 columns stored 64, as in the wide variant, and so overwrote its neighbour's columns."""
    a = normal(rng, (16, 512), F16)
    b, scales, zeros = int4_weights(rng, 512, 192, 128)
    options = dict(arch="a100", scale_b=scales, zero_b=zeros)
    got = lastbit.gemm(a, b, out_format="f16", split_k=4, **options)
    if faulty:
        got[:, np.arange(192) % 64 >= 32] = 0
    return call("gemm", a, b, got, **options)
