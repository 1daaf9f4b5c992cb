"""Products of inference engines."""

import lastbit
import ml_dtypes
import numpy as np
from corpus import call, fault

BF16, E4M3, F16, F32 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.float16, np.float32


def normal(rng, shape, dtype, spread=1.0):
    return (rng.standard_normal(shape) * spread).astype(dtype)


def shuffled_sum(rng, a, b, tile=32):
    """An f32 sum over the k tiles in a random order."""
    a, b = a.astype(F32), b.astype(F32)
    starts = rng.permutation(np.arange(0, a.shape[-1], tile))
    return sum(a[..., k : k + tile] @ b[..., k : k + tile, :] for k in starts)


def block_fp8(rng, m, n, k, block=128):
    """Activations with a scale for each token and block, and weights with one for each square block."""
    x = (rng.standard_normal((m, k)) * rng.lognormal(0, 0.5, (m, 1))).astype(BF16)
    a = lastbit.quantize(x, f"fp8-1x{block}")
    b = lastbit.quantize(normal(rng, (k, n), BF16, 0.03), f"fp8-{block}x{block}", axis=-2)
    return a.elements, b.elements, np.array(a.scales), np.array(b.scales)


@fault("scale-index")
def fused_halves_share_one_global_scale(rng, faulty):
    """Two NVFP4 projections with their own global scales were joined along N, and both got the second's."""
    a = lastbit.quantize(normal(rng, (48, 512), BF16), "nvfp4")
    halves = [lastbit.quantize(normal(rng, (512, 128), BF16, s), "nvfp4", axis=-2) for s in (0.02, 0.033)]
    alphas = [F32(a.tensor_scale) * F32(h.tensor_scale) for h in halves]
    used = [alphas[1]] * 2 if faulty else alphas
    x = lastbit.Quantized("nvfp4", a.elements, a.scales, tensor_scale=1.0)
    elements, scales = np.hstack([h.elements for h in halves]), np.hstack([h.scales for h in halves])
    sums = lastbit.gemm(x, lastbit.Quantized("nvfp4", elements, scales, -2, 1.0), arch="b200")
    got = (sums.astype(F32) * np.repeat(used, 128)).astype(BF16)
    # No call takes both block scales and column scales, so the user widens the operands exactly.
    wide_b = lastbit.dequantize(lastbit.Quantized("nvfp4", elements, scales, -2, 1.0), "bf16")
    wide_a = lastbit.dequantize(x, "bf16")
    return call("gemm", wide_a, wide_b, got, arch="b200", scale_b=np.repeat(alphas, 128))


@fault("narrow-partials")
def expert_partials_stored_in_bf16(rng, faulty):
    """One token's down projection sums over eight experts, and each expert's share was stored in bf16."""
    a = (rng.standard_normal((8, 256)) * rng.dirichlet(np.full(8, 4.0))[:, None]).astype(BF16)
    b = normal(rng, (8, 256, 1024), BF16, 0.05)
    parts = a.astype(F32)[:, None] @ b.astype(F32)
    got = (parts.astype(BF16).astype(F32) if faulty else parts).sum(0).astype(BF16)
    return call("gemm", a.reshape(1, -1), b.reshape(-1, 1024), got, arch="sm120")


@fault("scale-layout", "scale-index")
def group_scales_read_with_unit_step(rng, faulty):
    """A's scales were column major, but the group's index was not multiplied by its stride.

    Token t and group g therefore got the stored element t + g.
    """
    a, b, scale_a, scale_b = block_fp8(rng, 24, 256, 1024)
    used = scale_a.T.ravel()[np.arange(24)[:, None] + np.arange(8) * (1 if faulty else 24)]
    got = lastbit.gemm(a, b, arch="h100", scale_a=used, scale_b=scale_b, out_format="bf16")
    return call("gemm", a, b, got, arch="h100", scale_a=scale_a, scale_b=scale_b)


@fault("extra-terms")
def tail_scales_loaded_unmasked(rng, faulty):
    """The last k tile masked the elements but not the MXFP4 scales, whose padding was uninitialised.

    Where that held the code for NaN, zero times NaN entered the sum.
    """
    a = normal(rng, (32, 320), BF16)
    w = lastbit.quantize(normal(rng, (320, 256), BF16, 0.03), "mxfp4", axis=-2)
    padding = rng.integers(0, 255, (2, 256))
    padding[rng.random((2, 256)) < 0.06] = 255
    tail = np.repeat(np.where((padding == 255) & faulty, np.nan, 0), 32, axis=0).astype(F32)
    wide = np.vstack([lastbit.dequantize(w), tail])
    got = shuffled_sum(rng, np.pad(a.astype(F32), ((0, 0), (0, 64))), wide, 128).astype(BF16)
    return call("gemm", a, w, got, arch="h100")


@fault("stale-terms", "scale-index")
def token_scale_used_before_it_landed(rng, faulty):
    """In one tile of 128 columns, one token's block scale was read before its copy had arrived.

    The stage still held that token's scale of four blocks earlier.
    """
    a, b, scale_a, scale_b = block_fp8(rng, 32, 256, 1024)
    row = rng.integers(32)
    block = 4 + np.argmax(abs(scale_a[row, 4:] - scale_a[row, :4]))
    early = scale_a.copy()
    early[row, block] = scale_a[row, block - 4]
    options = {"arch": "b200", "scale_b": scale_b}
    got = np.array(lastbit.gemm(a, b, scale_a=scale_a, out_format="bf16", **options))
    if faulty:
        got[:, :128] = lastbit.gemm(a, b, scale_a=early, out_format="bf16", **options)[:, :128]
    return call("gemm", a, b, got, scale_a=scale_a, **options)


@fault("narrow-accumulator")
def half_compute_type_overflows(rng, faulty):
    """An f32 result was computed with an f16 accumulator, which a few tokens' large activations overflow."""
    a = rng.standard_normal((64, 1024)) * 30
    a[rng.choice(64, 3, replace=False)] *= 300
    a, b = a.astype(F16), normal(rng, (1024, 128), F16, 0.12)
    if faulty:
        total = np.zeros((64, 128), F16)
        with np.errstate(over="ignore"):
            for k in range(0, 1024, 4):
                total = (total + a[:, k : k + 4].astype(F32) @ b[k : k + 4].astype(F32)).astype(F16)
        got = total.astype(F32)
    else:
        got = lastbit.gemm(a, b, arch="v100", out_format="f32")
    return call("gemm", a, b, got, arch="v100")


@fault("wrong-format")
def f32_activations_staged_as_f16(rng, faulty):
    """The shared tile was f16, so f32 activations were rounded and the largest became infinite."""
    a = normal(rng, (48, 512), F32, 200)
    a[rng.choice(48, 4, replace=False), 137] = rng.uniform(7e4, 2e5, 4)
    b = normal(rng, (512, 96), F16, 0.03).astype(F32)
    with np.errstate(over="ignore", invalid="ignore"):
        got = shuffled_sum(rng, a.astype(F16) if faulty else a, b)
    return call("gemm", a, b, got, arch="mi300x", instruction="fma")


@fault("wrong-epilogue")
def shared_expert_keeps_its_compensation(rng, faulty):
    """The shared expert's rows were weighted by 1 / 2.5, to cancel a later factor that this path omits."""
    offsets = [9, 23, 30, 48, 72]
    a, b = normal(rng, (72, 256), BF16), normal(rng, (5, 256, 128), BF16, 0.04)
    weights = np.concatenate([rng.uniform(0.5, 2.0, 48), np.ones(24)]).astype(F32)
    used = weights.copy()
    used[48:] = 1 / 2.5 if faulty else 1
    options = {"arch": "mi300x", "group_offsets": offsets}
    got = lastbit.gemm(a, b, scale_a=used, out_format="bf16", **options)
    return call("gemm", a, b, got, scale_a=weights, **options)


@fault("scale-index")
def scale_pointer_step_is_zero(rng, faulty):
    """The k tile was twice the scale block, so the scale pointers never moved from the first block."""
    a, b, scale_a, scale_b = block_fp8(rng, 32, 128, 256, 32)
    total = np.zeros((32, 128), F32)
    for block in range(8):
        k, at = slice(32 * block, 32 * block + 32), 0 if faulty else block
        part = lastbit.gemm(a[:, k], b[k], arch="h100", out_format="f32")
        total += part * scale_a[:, at, None] * np.repeat(scale_b[at], 32)
    options = {"scale_a": scale_a, "scale_b": scale_b, "promote_every": 32}
    return call("gemm", a, b, total.astype(BF16), arch="h100", **options)


@fault("bad-region")
def store_has_no_column_mask(rng, faulty):
    """The last tile of columns was stored whole, so its overhang raced with the next row's first columns.

    The overhang was computed from the weights that follow the expert's own.
    """
    n, offsets = 160, [20, 31, 64]
    a, stored = normal(rng, (64, 256), F16), normal(rng, (4 * n, 256), F16, 0.05)
    b = stored[: 3 * n].reshape(3, n, 256)
    wide = np.stack([stored[e * n : e * n + 192] for e in range(3)])
    options = {"arch": "sm89", "group_offsets": offsets, "transpose_b": True}
    tiles = lastbit.gemm(a, wide, out_format="f16", **options)
    got, late = np.array(tiles[:, :n]), rng.random(63) < 0.6
    if faulty:
        got[1:, :32][late] = tiles[:-1, n:][late]
    return call("gemm", a, b, got, **options)


@fault("zero-point")
def one_row_of_zero_points_per_stage(rng, faulty):
    """A k tile spans four groups, but only the first group's zero points were copied to shared memory.

    The other three were read from what an earlier kernel had left in the four stages.
    """
    a = normal(rng, (16, 1024), F16)
    w = lastbit.quantize(normal(rng, (1024, 128), F16, 0.03), "uint4-g32", axis=-2, scale_format="f16")
    zeros, group = np.array(w.zeros), np.arange(32)
    left = rng.integers(0, 16, (16, 128)).astype(zeros.dtype)
    if faulty:
        zeros[group % 4 != 0] = left[group % 16][group % 4 != 0]
    used = lastbit.Quantized(w.scheme, w.elements, w.scales, -2, zeros=zeros)
    got = lastbit.gemm(a, used, arch="h100", out_format="f16", split_k=2)
    return call("gemm", a, w, got, arch="h100")


@fault("wrong-stride")
def cache_heads_taken_as_packed(rng, faulty):
    """B was the first rows of each head of a longer cache, and its batch stride came from the rows in use."""
    a, cache = normal(rng, (6, 16, 64), F16), np.zeros((6, 160, 64), F16)
    cache[:, :48] = normal(rng, (6, 48, 64), F16)
    b = cache[:, :48].copy()
    used = cache.ravel()[: b.size].reshape(b.shape) if faulty else b
    got = lastbit.gemm(a, used, arch="sm89", transpose_b=True, out_format="f32")
    return call("gemm", a, b, got, arch="sm89", transpose_b=True)


@fault("stale-terms")
def only_first_batch_dequantised(rng, faulty):
    """Only the first matrix of B was widened into the scratch buffer. The others were an earlier layer's."""
    a = normal(rng, (4, 24, 128), F16)
    b, scratch = (
        lastbit.dequantize(lastbit.quantize(normal(rng, (4, 64, 128), F16, 0.05), "int8-g32"), "f16")
        for _ in range(2)
    )
    used = np.concatenate([b[:1], scratch[1:]]) if faulty else b
    got = shuffled_sum(rng, a, used.swapaxes(1, 2))
    return call("gemm", a, b, got, arch="sm89", transpose_b=True)


@fault("wrong-stride")
def conversion_ignores_gaps_between_heads(rng, faulty):
    """A was the first 128 of each head's 192 values, and its conversion to f16 copied one unbroken run.

    The product then addressed that copy with dense strides.
    """
    whole, b = normal(rng, (20, 4, 192), F16), normal(rng, (4, 128, 96), F16, 0.08)
    a = whole[..., :128].swapaxes(0, 1).copy()
    used = whole.ravel()[: a.size].reshape(20, 4, 128).swapaxes(0, 1) if faulty else a
    return call("gemm", a, b, lastbit.gemm(used, b, arch="sm89", out_format="f32"), arch="sm89")


@fault("wrong-stride", "permuted-output")
def output_view_written_densely(rng, faulty):
    """The output was a [groups, M, N] view of an [M, groups, N] buffer, but was stored as if dense."""
    a, b = normal(rng, (4, 24, 512), BF16), normal(rng, (4, 512, 64), BF16, 0.04)
    result = lastbit.gemm(a, b, arch="b200", out_format="bf16", split_k=2)
    got = result.reshape(24, 4, 64).swapaxes(0, 1).copy() if faulty else result
    return call("gemm", a, b, got, arch="b200")


@fault("transposed", "permuted-output")
def expert_innermost_output_written_expert_first(rng, faulty):
    """The output had the expert as its fastest axis, but the kernel stored each expert's matrix in turn."""
    a = lastbit.quantize(normal(rng, (2, 128, 256), BF16), "nvfp4")
    b = lastbit.quantize(normal(rng, (2, 256, 128), BF16, 0.04), "nvfp4", axis=-2)
    result = lastbit.gemm(a, b, arch="b200", out_format="bf16")
    got = result.reshape(128, 128, 2).transpose(2, 0, 1).copy() if faulty else result
    return call("gemm", a, b, got, arch="b200")


@fault("wrong-stride", "permuted-output")
def output_offset_wraps(rng, faulty):
    """Token times N wrapped in an unsigned index, here of 15 bits for 32.

    The last tokens' results were added to the start of the zeroed output, and their own rows stayed zero.
    """
    m, n = 208, 176
    a = normal(rng, (m, 256), F16)
    w = lastbit.quantize(normal(rng, (256, n), F16, 0.04), "uint4-g128", axis=-2, scale_format="f16")
    result = shuffled_sum(rng, a, lastbit.dequantize(w, "f16"), 128).astype(F16)
    starts, flat = np.arange(m) * n % (2**15 if faulty else 2**32), np.zeros(m * n, F16)
    for row, start in enumerate(starts):
        flat[start : start + n] += result[row]
    return call("gemm", a, w, flat.reshape(m, n), arch="a100")


@fault("bad-region")
def warp_tile_larger_than_block(rng, faulty):
    """With 128 lanes, a block had one warp, which covered only 32 of the tile's 64 tokens.

    The other tokens' results were never stored.
    """
    a, b = normal(rng, (4, 45, 128), F16), normal(rng, (4, 128, 64), F16, 0.1)
    old, got = normal(rng, (4, 45, 64), F32), shuffled_sum(rng, a, b, 16)
    if faulty:
        got[:, 32:] = old[:, 32:]
    return call("gemm", a, b, got, arch="a100")


@fault("bias", "wrong-format")
def reduction_reads_bf16_bias_as_f32(rng, faulty):
    """The split-K reduction took the bf16 bias for the output's f32.

    Column n got about the bias of column 2n + 1, and the later columns read beyond the vector.
    """
    a, b = normal(rng, (16, 2048), BF16), normal(rng, (2048, 128), BF16, 0.02)
    memory = np.concatenate([normal(rng, 128, BF16, 0.5), np.zeros(128, BF16)])
    bias = memory[:128].copy()
    used = memory.view(F32) if faulty else bias.astype(F32)
    got = lastbit.gemm(a, b, arch="a100", out_format="f32", split_k=4, bias=used)
    return call("gemm", a, b, got, arch="a100", bias=bias)
