"""Weight-only products of inference engines, and the helpers of this round's serving files."""

import lastbit
import ml_dtypes
import numpy as np
from corpus import call, fault

F16, F32, BF16 = np.float16, np.float32, ml_dtypes.bfloat16


def normal(rng, shape, dtype=F32, spread=1.0):
    return (spread * rng.standard_normal(shape, dtype=F32)).astype(dtype)


def shuffled_sum(rng, a, b, tile=64):
    """The f32 product, summed over k tiles in a random order."""
    a, b = a.astype(F32), b.astype(F32)
    starts = rng.permutation(np.arange(0, a.shape[-1], tile))
    return sum(a[..., k : k + tile] @ b[..., k : k + tile, :] for k in starts)


def four_bit_weights(rng, k, n, group, dtype=F16):
    """Codes about 8, and a scale for each group of each column."""
    codes = np.clip(np.rint(rng.normal(8, 2.7, (k, n))), 0, 15).astype(np.uint8)
    scales = (0.007 * rng.lognormal(0, 0.25, (-(-k // group), n))).astype(dtype)
    return codes, scales, np.full(scales.shape, 8, np.uint8)


def widened(codes, scales, zeros, group):
    index = np.arange(len(codes)) // group
    return ((codes.astype(F32) - zeros[index]) * scales[index].astype(F32)).astype(scales.dtype)


def weight_only(a, codes, scales, zeros, group, got, arch):
    keywords = {"b_format": "u4", "scale_b": scales, "zero_b": zeros, "scale_block": group}
    return call("gemm", a, codes, got, arch=arch, **keywords)


@fault("missing-terms")
def late_groups_get_zero_scales(rng, faulty):
    """The copy engine was told that there are as many groups as a group has terms.

    It filled the scales of all later groups with zeros.
    """
    a = normal(rng, (16, 144 * 128), F16)
    codes, scales, zeros = four_bit_weights(rng, 144 * 128, 64, 128)
    loaded = scales.copy()
    if faulty:
        loaded[128:] = 0
    got = lastbit.gemm(a, widened(codes, loaded, zeros, 128), arch="h100", out_format="f16", split_k=3)
    return weight_only(a, codes, scales, zeros, 128, got, "h100")


@fault("scale-index")
def one_group_scale_for_a_wide_tile(rng, faulty):
    """A k tile of 64 spanned two groups of 32, and used the first group's scales for both."""
    a = normal(rng, (24, 1024), BF16)
    codes, scales, zeros = four_bit_weights(rng, 1024, 192, 32, BF16)
    loaded = scales[np.arange(32) // 2 * 2] if faulty else scales
    got = lastbit.gemm(a, widened(codes, loaded, zeros, 32), arch="gfx1100", out_format="bf16")
    return weight_only(a, codes, scales, zeros, 32, got, "gfx1100")


@fault("wrong-stride")
def packed_rows_stepped_without_their_padding(rng, faulty):
    """Each output's packed weights are padded to whole groups, but were taken to lie K nibbles apart."""
    k, n = 560, 144
    a = normal(rng, (40, k), F16)
    codes, scales, zeros = four_bit_weights(rng, k, n, 32)
    stored = np.zeros((n, 576), np.uint8)
    stored[:, :k] = codes.T
    read = stored.ravel()[np.arange(k)[:, None] + np.arange(n) * (k if faulty else 576)]
    got = shuffled_sum(rng, a, widened(read, scales, zeros, 32), 32).astype(F16)
    return weight_only(a, codes, scales, zeros, 32, got, "gfx1100")


@fault("permuted-operand")
def block_reads_only_its_first_weight_row(rng, faulty):
    """The weight pointer had no offset within a block, so 64 outputs all used the first one's weights."""
    a = normal(rng, (1, 1024), F16)
    codes, scales, _ = four_bit_weights(rng, 1024, 512, 32)
    zeros = rng.integers(6, 10, scales.shape, dtype=np.uint8)
    columns = np.arange(512) // 64 * 64 if faulty else np.arange(512)
    got = lastbit.gemm(a, widened(codes, scales, zeros, 32)[:, columns], arch="gfx1100", out_format="f16")
    return weight_only(a, codes, scales, zeros, 32, got, "gfx1100")


@fault("missing-terms")
def reduction_spans_eight_of_32_lanes(rng, faulty):
    """32 lanes took turns at runs of 32 terms, but the final reduction covered only the first eight."""
    a = normal(rng, (1, 4096), BF16)
    codes, scales, zeros = four_bit_weights(rng, 4096, 256, 64, BF16)
    terms = a.astype(F32).T * widened(codes, scales, zeros, 64).astype(F32)
    lanes = terms.reshape(4, 32, 32, 256).sum(axis=(0, 2))
    got = lanes[: 8 if faulty else 32].sum(axis=0, keepdims=True).astype(BF16)
    return weight_only(a, codes, scales, zeros, 64, got, "a100")


@fault("transposed")
def vector_path_assumes_outputs_first(rng, faulty):
    """The square weights were quantised as [K,N], and the path for one row read them as [N,K]."""
    a = normal(rng, (1, 512), F16)
    b = np.ascontiguousarray(widened(*four_bit_weights(rng, 512, 512, 64), 64).T)
    got = shuffled_sum(rng, a, b.T if faulty else b, 32).astype(F16)
    return call("gemm", a, b, got, arch="sm89")


@fault("zero-point")
def zero_point_of_zero_wraps(rng, faulty):
    """Zero points were stored less one in four bits and raised again unmasked, so each 0 became 16."""
    a = normal(rng, (8, 1024), F16)
    codes, scales, _ = four_bit_weights(rng, 1024, 256, 128)
    zeros = np.clip(np.rint(rng.normal(7.5, 1.5, scales.shape)), 1, 15).astype(np.uint8)
    zeros[rng.random(zeros.shape) < 0.01] = 0
    read = ((zeros.astype(np.int32) - 1) & 15) + 1 if faulty else zeros
    got = lastbit.gemm(a, widened(codes, scales, read.astype(F32), 128), arch="sm120", out_format="f16")
    return weight_only(a, codes, scales, zeros, 128, got, "sm120")


@fault("missing-terms")
def late_clearing_wipes_early_slices(rng, faulty):
    """The block of the first slice cleared the output while the other slices were already adding to it.

    In a few tiles, the slices that had arrived first were lost.
    """
    a = normal(rng, (32, 512), F16)
    codes, scales, zeros = four_bit_weights(rng, 512, 1024, 128)
    b = widened(codes, scales, zeros, 128).astype(F32)
    parts = np.stack([a[:, k : k + 128].astype(F32) @ b[k : k + 128] for k in range(0, 512, 128)])
    for tile in rng.choice(8, 3, replace=False):
        early = 1 + rng.choice(3, rng.integers(1, 3), replace=False)
        row, column = tile // 2 * 8, tile % 2 * 512
        if faulty:
            parts[early, row : row + 8, column : column + 512] = 0
    return weight_only(a, codes, scales, zeros, 128, parts.sum(axis=0).astype(F16), "mi300x")


@fault("extra-terms")
def zero_padding_meets_nan_past_the_weights(rng, faulty):
    """The loop took 256 terms where K is 128, trusting the activations' zero padding.

    Past the last weight row lay bytes that read as a NaN scale.
    """
    k, n = 128, 512
    a = normal(rng, (16, k), F16)
    codes, scales, zeros = four_bit_weights(rng, k, n, 32)
    tail = np.zeros(k, F16)
    if faulty:
        tail[32:64] = np.nan
    flat = np.concatenate([widened(codes, scales, zeros, 32).T.ravel(), tail])
    b = flat[np.arange(256)[:, None] + k * np.arange(n)]
    got = shuffled_sum(rng, np.pad(a, ((0, 0), (0, 128))), b, 32)
    return weight_only(a, codes, scales, zeros, 32, got, "sm86")


@fault("other")
def sign_extension_borrows_from_the_next_byte(rng, faulty):
    """Four nibbles were sign-extended by one 32-bit subtraction.

    Each negative weight borrowed from the byte above it, and so lowered that weight by one.
    """
    k, n = 1024, 256
    a = np.clip(np.rint(normal(rng, (4, k), spread=40)), -127, 127).astype(np.int8)
    b = np.clip(np.rint(normal(rng, (k, n), spread=2.6)), -7, 7).astype(np.int8)
    scale_a = rng.uniform(0.02, 0.04, (4, 1)).astype(F32)
    scale_b = rng.uniform(0.005, 0.01, (1, n)).astype(F32)
    read = b.copy()
    if faulty:
        for half in (0, 1):
            words = np.ascontiguousarray(b[half::2].T & 15).view(np.uint32)
            read[half::2] = ((words ^ np.uint32(0x08080808)) - np.uint32(0x08080808)).view(np.int8).T
    keywords = {"arch": "sm120", "scale_a": scale_a, "scale_b": scale_b}
    return call("gemm", a, b, lastbit.gemm(a, read, out_format="f32", **keywords), **keywords)


@fault("narrow-accumulator", "output-rounding")
def group_sum_scaled_in_half_precision(rng, faulty):
    """Each group's integer sum went to f16, and was scaled and accumulated there.

    The large weight scale came before the small activation scale, so some products overflowed.
    """
    m, k, n = 64, 512, 128
    a = np.clip(np.rint(normal(rng, (m, k), spread=35)), -127, 127).astype(np.int8)
    b = np.clip(np.rint(normal(rng, (k, n), spread=2.5)), -8, 7).astype(np.int8)
    scale_a = rng.uniform(0.001, 0.004, (m, 4)).astype(F16)
    scale_b = np.minimum(rng.lognormal(2, 1, (4, n)), 127).astype(F16)
    kind = F16 if faulty else F32
    total = np.zeros((m, n), kind)
    with np.errstate(over="ignore", invalid="ignore"):
        for g in range(4):
            part = a[:, 128 * g : 128 * g + 128].astype(F32) @ b[128 * g : 128 * g + 128].astype(F32)
            total += part.astype(kind) * scale_b[g].astype(kind) * scale_a[:, g, None].astype(kind)
    scales = {"scale_a": scale_a.astype(F32), "scale_b": scale_b.astype(F32)}
    return call("gemm", a, b, total.astype(F16), arch="a100", **scales)
