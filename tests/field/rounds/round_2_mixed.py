"""Products of inference and quantisation kernels, and the helpers of this round's other files."""

import itertools

import lastbit
import ml_dtypes
import numpy as np
from corpus import call, fault

BF16, E4M3, E2M1 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn
F16, F32 = np.float16, np.float32


def normal(rng, shape, dtype, spread=1.0):
    return (rng.standard_normal(shape) * spread).astype(F32).astype(dtype)


def codes(rng, shape, bits):
    """Signed weights that fill their range as a bell does."""
    top = 2 ** (bits - 1)
    return np.clip(np.rint(rng.standard_normal(shape) * top / 3), -top, top - 1).astype(np.int8)


def scales(rng, shape, middle, dtype=F32):
    return (middle * np.exp(0.35 * rng.standard_normal(shape))).astype(F32).astype(dtype)


def widened(q, s, dtype):
    """Weights [..., K, N] times the scales of their groups, rounded once."""
    each = np.repeat(s.astype(np.float64), q.shape[-2] // s.shape[-2], axis=-2)
    return (q.astype(np.float64) * each).astype(dtype)


def tiled_sum(rng, a, b, tile=64):
    """An f32 sum over k tiles in a shuffled order."""
    a, b = a.astype(F32), b.astype(F32)
    starts = rng.permutation(np.arange(0, a.shape[-1], tile))
    return sum(a[..., k : k + tile] @ b[..., k : k + tile, :] for k in starts)


def expert_rows(ends):
    return [slice(start, end) for start, end in zip([0, *ends[:-1]], ends, strict=True)]


def block_fp8(rng, m, n, k):
    """Activations with f32 scales for 1x128 blocks, and weights with powers of two for 128x128 blocks."""
    a = lastbit.quantize(normal(rng, (m, k), BF16), "fp8-1x128")
    b = normal(rng, (k, n), E4M3, 60)
    return a.elements, b, a.scales, np.exp2(rng.integers(-13, -10, (k // 128, n // 128))).astype(F32)


def with_exponent_bytes(a, b, exponents, sb):
    """The block product with A's scales given as e8m0 codes."""
    sa = np.where(exponents == 255, np.nan, np.exp2(exponents.astype(np.float64) - 127))
    total = np.zeros((a.shape[0], b.shape[1]), F32)
    with np.errstate(all="ignore"):
        for j in range(sa.shape[1]):
            k = slice(128 * j, 128 * j + 128)
            part = a[:, k].astype(np.float64) @ b[k].astype(np.float64)
            total = (total + part * sa[:, j : j + 1] * np.repeat(sb[j], 128)).astype(F32)
        return total.astype(BF16)


@fault("scale-index")
def channel_scale_pointer_walks_backward(rng, faulty):
    """A group size of -1 stood for one scale per column, but was used as a divisor. Each k tile after the
    first read its scales 64 rows further before the start of the tensor."""
    k, n = 512, 128
    a, q, s = normal(rng, (16, k), F16), codes(rng, (k, n), 8), scales(rng, n, 6e-4, F16)
    memory = np.concatenate([normal(rng, 7 * 64 * n, F16, 0.02), s]).reshape(-1, n)
    rows = len(memory) - 1 - np.arange(8) * (64 if faulty else 0)
    got = lastbit.gemm(a, widened(q, memory[rows], F16), arch="gfx1100", out_format="f16")
    return call("gemm", a, q, got, arch="gfx1100", scale_b=s)


@fault("bad-region", "missing-terms")
def appended_expert_gets_no_blocks(rng, faulty):
    """Tokens were sorted with the count of routed experts only, so the shared expert that follows them was
    taken as invalid and its rows stayed zero."""
    ends = [9, 30, 41, 64, 96]
    a, b = normal(rng, (96, 384), BF16), normal(rng, (5, 384, 128), BF16, 0.03)
    got = lastbit.gemm(a, b, arch="mi300x", group_offsets=ends, out_format="bf16", split_k=2).copy()
    if faulty:
        got[ends[3] :] = 0
    return call("gemm", a, b, got, arch="mi300x", group_offsets=ends)


@fault("repeated-terms")
def stream_cuts_aligned_across_tiles(rng, faulty):
    """Stream-K cuts were aligned to steps of 128 in the run of all tiles, though K is an odd multiple of 64.
    In every other tile a worker's last step ran 64 terms into the next worker's share."""
    m, n, k, workers = 32, 384, 704, 10
    a, q, s = normal(rng, (m, k), F16), codes(rng, (k, n), 8), scales(rng, (k // 32, n), 5e-4, F16)
    w = np.pad(widened(q, s, F16), ((0, 128), (0, 0))).astype(F32)
    x = np.pad(a, ((0, 0), (0, 128))).astype(F32)
    total = n // 64 * k
    cuts = np.arange(workers + 1) * total // workers
    cuts = np.minimum(-(-cuts // 128) * 128, total) if faulty else cuts - cuts % k % 128
    got = np.zeros((m, n), F32)
    for start, end in itertools.pairwise(cuts):
        for tile in range(start // k, -(-end // k)):
            columns = slice(64 * tile, 64 * tile + 64)
            for step in range(max(start - tile * k, 0), min(end - tile * k, k), 128):
                got[:, columns] += x[:, step : step + 128] @ w[step : step + 128, columns]
    return call("gemm", a, q, got, arch="sm86", scale_b=s)


@fault("scale-layout", "scale-index")
def group_scales_packed_as_channel_scales(rng, faulty):
    """The kernel expects each eight columns of group scales interleaved, and got them in the plain order
    that it uses for channel scales."""
    a, q, s = normal(rng, (16, 512), F16), codes(rng, (512, 256), 4), scales(rng, (4, 256), 0.008, F16)
    q = q * rng.permuted(np.tile([1, 1, 0, 0], (128, 256, 1)), axis=2).transpose(0, 2, 1).reshape(512, 256)
    order = (np.arange(0, 256, 8)[:, None] + [0, 4, 1, 5, 2, 6, 3, 7]).ravel()
    stored = s if faulty else s[:, order]
    w = widened(q, stored[:, np.argsort(order)], F16)
    got = lastbit.gemm(a, w, arch="a100", out_format="f16", split_k=2)
    return call("gemm", a, (q + 8).astype(np.uint8), got, arch="a100", b_format="u4", zero_b=8, scale_b=s)


@fault("rounded-scales")
def activation_scales_lose_their_fraction(rng, faulty):
    """The kernel takes powers of two only, and kept just the exponent of each f32 scale of A."""
    a, b, sa, sb = block_fp8(rng, 48, 256, 1024)
    used = (sa.view(np.uint32) & np.uint32(0x7F800000)).view(F32) if faulty else sa
    got = lastbit.gemm(a, b, arch="sm120", scale_a=used, scale_b=sb, out_format="bf16")
    return call("gemm", a, b, got, arch="sm120", scale_a=sa, scale_b=sb)


@fault("wrong-format", "rounded-scales")
def scale_fractions_spill_into_packed_neighbours(rng, faulty):
    """Four f32 scales of A were shifted and ORed into one word of exponents without a mask. Each lost its
    fraction, whose bits landed in the exponents of the blocks before it."""
    a, b, sa, sb = block_fp8(rng, 8, 256, 1024)
    if faulty:
        v = np.ascontiguousarray(sa).view(np.uint32).reshape(8, -1, 4)
        words = (v[..., 0] >> 23) | (v[..., 1] >> 15) | (v[..., 2] >> 7) | (v[..., 3] << 1)
        got = with_exponent_bytes(a, b, words.view(np.uint8), sb)
    else:
        got = lastbit.gemm(a, b, arch="b200", scale_a=sa, scale_b=sb, out_format="bf16")
    return call("gemm", a, b, got, arch="b200", scale_a=sa, scale_b=sb)


@fault("wrong-format")
def f32_scales_read_as_four_exponents(rng, faulty):
    """The step that packs scales was skipped, so the four bytes of one f32 scale of A were taken as the
    exponents of four blocks."""
    a, b, sa, sb = block_fp8(rng, 32, 256, 1024)
    if faulty:
        got = with_exponent_bytes(a, b, np.ascontiguousarray(sa[:, :2]).view(np.uint8), sb)
    else:
        got = lastbit.gemm(a, b, arch="sm120", scale_a=sa, scale_b=sb, out_format="bf16")
    return call("gemm", a, b, got, arch="sm120", scale_a=sa, scale_b=sb)


@fault("stale-terms")
def reduction_adds_slots_of_idle_slices(rng, faulty):
    """More slices were launched than K could fill. The idle one never wrote its slot of the workspace, and
    the reduction added what the slot held."""
    a, q = normal(rng, (4, 4, 384), BF16), normal(rng, (4, 384, 128), E2M1, 2)
    s = np.exp2(rng.integers(-8, -5, (4, 12, 128))).astype(ml_dtypes.float8_e8m0fnu)
    w = widened(q, s, BF16)
    workspace = normal(rng, (4, 4, 4, 128), F32, 0.5)
    for i in range(3):
        workspace[i] = lastbit.gemm(a[..., 128 * i :][..., :128], w[:, 128 * i :][:, :128], arch="mi300x")
    got = workspace[: 4 if faulty else 3].sum(axis=0).astype(BF16)
    return call("gemm", a, q, got, arch="mi300x", scale_b=s)


@fault("scale-layout", "scale-index")
def batch_scales_padded_once_for_all(rng, faulty):
    """A's scales were padded to 128 rows after the batch had been flattened, and the product expected each
    matrix to be padded. The second matrix read later rows' scales and then the padding."""
    a = lastbit.quantize(normal(rng, (2, 80, 256), F32) * scales(rng, (2, 80, 1), 1.0), "mxfp8")
    b = lastbit.quantize(normal(rng, (2, 256, 128), BF16, 0.05), "mxfp8", axis=-2)
    used = a.scales.view(np.uint8)
    if faulty:
        used = np.pad(used.reshape(160, 8), ((0, 96), (0, 0))).reshape(2, 128, 8)[:, :80]
    options = dict(arch="sm120", scale_b=b.scales)
    got = lastbit.gemm(
        a.elements, b.elements, scale_a=used.view(a.scales.dtype), out_format="bf16", **options
    )
    return call("gemm", a.elements, b.elements, got, scale_a=a.scales, **options)


@fault("scale-index")
def descriptor_moves_on_before_last_scale_load(rng, faulty):
    """The descriptor of the scales was rewritten for the next expert while a load was pending. In two tiles
    the last k block had the next expert's scales."""
    ends = [40, 64, 120, 160]
    a, q = normal(rng, (160, 512), BF16), normal(rng, (4, 512, 256), E2M1, 2)
    s = np.exp2(rng.integers(-8, -5, (4, 16, 256))).astype(ml_dtypes.float8_e8m0fnu)
    used = s.copy()
    if faulty:
        used[0, 12:, 128:] = s[1, 12:, 128:]
        used[2, 12:, :128] = s[3, 12:, :128]
    got = lastbit.gemm(a, widened(q, used, BF16), arch="h100", group_offsets=ends, out_format="bf16")
    return call("gemm", a, q, got, arch="h100", scale_b=s, group_offsets=ends)


@fault("bad-region")
def only_first_group_computed(rng, faulty):
    """A grouped fp8 product wrote the rows of its first expert, and left all the others zero."""
    ends = [64, 128, 192, 256]
    a, b = (np.clip(normal(rng, shape, F32), -1, 1).astype(E4M3) for shape in [(256, 256), (4, 256, 256)])
    got = lastbit.gemm(a, b, arch="sm120", group_offsets=ends, out_format="bf16", promote_every=128).copy()
    if faulty:
        got[64:] = 0
    return call("gemm", a, b, got, arch="sm120", group_offsets=ends)


@fault("wrong-format")
def scale_offset_in_bf16_read_as_f32(rng, faulty):
    """Scales were stored as differences from their mean. The mean was a bf16 that the kernel read as an f32,
    which with the zeros after it is almost nothing."""
    a, q = normal(rng, (16, 512), BF16), normal(rng, (512, 192), E2M1, 2)
    mean = np.array([0.0085, 0], BF16)
    differences = scales(rng, (8, 192), 0.008) - F32(mean[0])
    s = differences + F32(mean[0])
    used = differences + mean.view(F32)[0] if faulty else s
    got = tiled_sum(rng, a, widened(q, used, BF16)).astype(BF16)
    return call("gemm", a, q, got, arch="sm120", scale_b=s)


@fault("scale-index")
def residual_variant_has_no_scale_stride(rng, faulty):
    """The variant that adds a residual never set the row stride of its group scales, so every group had the
    scales of the first."""
    a, q, s = normal(rng, (64, 512), F16), codes(rng, (512, 128), 8), scales(rng, (8, 128), 6e-4, F16)
    c = normal(rng, (64, 128), F16, 0.1)
    got = lastbit.gemm(a, widened(q, s[:1] if faulty else s, F16), arch="a100", c=c, out_format="f16")
    return call("gemm", a, q, got, arch="a100", scale_b=s, c=c)


@fault("zero-point")
def weight_sums_not_multiplied_by_zero_point(rng, faulty):
    """The correction for the activations' static zero point is that point times the weights' sums. The sums
    were subtracted as they were."""
    w, zero = codes(rng, (128, 512), 8), -23
    x = np.clip(np.rint(rng.standard_normal((512, 48)) * 25) + zero, -128, 127).astype(np.int8)
    sw, sx = scales(rng, (128, 1), 5e-4), 0.03125 * 1.25
    sums = w.astype(np.int32) @ x.astype(np.int32) - (1 if faulty else zero) * w.sum(axis=1, keepdims=True)
    got = (sums.astype(F32) * (sw * F32(sx))).astype(F16)
    wide = dict(widen="f16", widen_b="f16", widen_form="unscaled")
    return call("gemm", w, x, got, arch="a100", scale_a=sw, scale_b=sx, zero_b=zero, **wide)


@fault("flushed-subnormals")
def small_block_scales_widen_to_nothing(rng, faulty):
    """A shortcut that widens e4m3 scales to bf16 assumed a set top bit. Scales under 2^-6 lack it and came
    out vanishingly small, so their blocks dropped out."""
    a, q = normal(rng, (16, 512), BF16), normal(rng, (512, 128), E2M1, 2)
    s = scales(rng, (32, 128), 0.019, E4M3)
    used = s.astype(np.float64)
    if faulty:
        used = np.where(used < 2.0**-6, used * 2.0**-112, used)
    got = lastbit.gemm(a, widened(q, used, BF16), arch="sm89", out_format="bf16", split_k=4)
    return call("gemm", a, q, got, arch="sm89", scale_b=s)


@fault("wrong-epilogue")
def bias_passed_with_a_beta_of_zero(rng, faulty):
    """The bias went in as the C operand of a weight-only kernel whose beta was fixed at zero."""
    a, q, s = normal(rng, (32, 512), F16), codes(rng, (512, 192), 4), scales(rng, (4, 192), 0.008, F16)
    bias = normal(rng, 192, F16, 0.3)
    sums = lastbit.gemm(a, widened(q, s, F16), arch="b200")
    got = (sums + F32(0 if faulty else 1) * bias.astype(F32)).astype(F16)
    stored = (q + 8).astype(np.uint8)
    return call("gemm", a, stored, got, arch="b200", b_format="u4", zero_b=8, scale_b=s, bias=bias)


@fault("permuted-operand")
def warp_reduces_across_its_columns(rng, faulty):
    """Each lane owned a column and also one k in 32, and the warp then added its lanes. All 32 columns of a
    strip got one sum, whose terms came from different columns."""
    a, q, s = normal(rng, (24, 512), F16), normal(rng, (512, 128), E2M1, 2), scales(rng, (8, 128), 0.008, F16)
    w = widened(q, s, F32)
    if faulty:
        k = np.arange(512)[:, None]
        w = w[k, np.arange(128) // 32 * 32 + k % 32]
    return call("gemm", a, q, tiled_sum(rng, a, w).astype(F16), arch="sm89", scale_b=s)
