"""Faults in the matrix products of inference projects."""

import lastbit
import numpy as np
from corpus import call, fault


def f32(x):
    return np.asarray(x).astype(np.float32)


def normal(rng, shape, format, scale=1.0):
    return lastbit.cast(f32(rng.standard_normal(shape) * scale), format)


def uniform(rng, shape, low, high):
    return f32(rng.uniform(low, high, shape))


def shuffled(rng, a, b, tile=32):
    """An f32 sum over k tiles in a random order."""
    a, b = f32(a), f32(b)
    total = np.float32(0)
    with np.errstate(all="ignore"):
        for k in rng.permutation(np.arange(0, a.shape[-1], tile)):
            total = total + a[..., k : k + tile] @ b[..., k : k + tile, :]
    return total


def read_rows(flat, rows, stride, length, start=0):
    return flat[start + np.arange(rows)[:, None] * stride + np.arange(length)]


def weight_codes(rng, shape, bits=4):
    middle = 2 ** (bits - 1)
    return np.clip(np.rint(rng.normal(middle, middle / 3, shape)), 0, 2 * middle - 1).astype(np.uint8)


def powers(rng, shape, low=122, high=127):
    return rng.integers(low, high, shape).astype(np.uint8)


def zero_padded(a, b, k):
    more = k - a.shape[1]
    return (
        np.concatenate([a, np.zeros((a.shape[0], more), a.dtype)], axis=1),
        np.concatenate([b, np.zeros((more, b.shape[1]), b.dtype)]),
    )


@fault("scale-index", "zero-point")
def gemv_tile_spans_two_groups(rng, faulty):
    """Each block of 128 terms looked up one group's scale and offset, though a group has only 64."""
    a, b = normal(rng, (1, 1024), "f16"), weight_codes(rng, (1024, 512))
    scales = uniform(rng, (16, 512), 0.004, 0.012).astype(np.float16)
    zeros = rng.integers(6, 10, (16, 512)).astype(np.uint8)
    group = np.arange(16) // 2 * 2 if faulty else np.arange(16)
    how = {"arch": "a100", "b_format": "u4", "out_format": "f16"}
    got = lastbit.gemm(a, b, scale_b=scales[group], zero_b=zeros[group], split_k=8, **how)
    return call("gemm", a, b, got, scale_b=scales, zero_b=zeros, **how)


@fault("bad-region")
def grid_counted_in_wider_tiles(rng, faulty):
    """The launcher counted tiles of 128 columns and the kernel wrote 64, so the upper half kept old data."""
    a, b = normal(rng, (24, 256), "bf16"), normal(rng, (4, 256, 384), "e2m1", 2.5)
    scales = lastbit.cast(uniform(rng, (4, 16, 384), 0.02, 0.06), "e4m3")
    old = normal(rng, (24, 384), "bf16")
    how = {"arch": "sm120", "scale_b": scales, "group_offsets": [5, 12, 14, 24], "out_format": "bf16"}
    got = lastbit.gemm(a, b, **how).copy()
    if faulty:
        got[:, 192:] = old[:, 192:]
    return call("gemm", a, b, got, **how)


@fault("scale-layout")
def token_scales_gathered_with_unit_step(rng, faulty):
    """The activations' scales lay column by column. A gather used their row stride of 1, and 1 along k."""
    a, b = normal(rng, (48, 1024), "e4m3", 100), normal(rng, (3, 1024, 256), "e4m3", 100)
    sa, sb = uniform(rng, (48, 8), 0.004, 0.012), uniform(rng, (3, 8, 2), 1e-4, 3e-4)
    seen = read_rows(sa.T.ravel(), 48, 1, 8) if faulty else sa
    how = {"arch": "sm120", "scale_b": sb, "group_offsets": [14, 30, 48], "out_format": "bf16"}
    return call("gemm", a, b, lastbit.gemm(a, b, scale_a=seen, **how), scale_a=sa, **how)


@fault("nibble-order")
def three_bit_stream_read_ten_to_a_word(rng, faulty):
    """32 weights of 3 bits fill three words without gaps, but each word was taken to hold exactly ten."""
    a, b = normal(rng, (16, 512), "f16"), weight_codes(rng, (512, 128), 3)
    scales = uniform(rng, (4, 128), 0.01, 0.03).astype(np.float16)
    bits = (b[:, None, :] >> np.arange(3, dtype=np.uint8)[:, None] & 1).reshape(-1, 128)
    bits = np.concatenate([bits, rng.integers(0, 2, (128, 128)).astype(np.uint8)])
    k = np.arange(512)
    at = k // 10 * 32 + k % 10 * 3 if faulty else k * 3
    seen = bits[at] | bits[at + 1] << 1 | bits[at + 2] << 2
    weights = ((f32(seen) - 4) * f32(scales).repeat(128, 0)).astype(np.float16)
    got = lastbit.gemm(a, weights, arch="sm89", out_format="f16", split_k=2)
    zeros = np.full((4, 128), 4, np.uint8)
    return call("gemm", a, b, got, arch="sm89", b_format="u3", scale_b=scales, zero_b=zeros)


@fault("wrong-stride")
def skinny_product_takes_a_view_as_dense(rng, faulty):
    """Four tokens were 48 columns of a projection of 80, and the kernel loaded them as one dense span."""
    parent, b = normal(rng, (4, 80), "bf16"), normal(rng, (48, 1536), "bf16", 0.1)
    seen = read_rows(parent.ravel(), 4, 48 if faulty else 80, 48)
    got = lastbit.cast(shuffled(rng, seen, b, 8), "bf16")
    return call("gemm", parent[:, :48], b, got, arch="mi300x")


@fault("stale-terms")
def drain_reads_b_before_its_last_load(rng, faulty):
    """The pipeline's drain lacked a wait, so some waves took B's last tile from two steps earlier."""
    a, b = normal(rng, (256, 768), "e4m3fnuz"), normal(rng, (768, 256), "e4m3fnuz")
    how = {"arch": "mi300x", "out_format": "bf16"}
    got = lastbit.gemm(a, b, **how).copy()
    stale = b.copy()
    stale[640:] = b[384:512]
    for wave in rng.choice(8, 2, replace=False) if faulty else ():
        rows = np.r_[0:64, 128:192] + wave // 4 * 64
        columns = slice(wave % 4 * 32, wave % 4 * 32 + 32)
        got[rows, columns] = lastbit.gemm(a[rows], stale[:, columns], **how)
    return call("gemm", a, b, got, arch="mi300x")


@fault("permuted-operand", "extra-terms")
def descriptor_switched_under_a_load(rng, faulty):
    """B's descriptor moved to the next group while a tile's last load was in flight, which then read it."""
    a, b = normal(rng, (3, 128, 256), "e4m3", 100), normal(rng, (3, 256, 256), "e4m3", 100)
    sa, sb = uniform(rng, (3, 128, 2), 0.005, 0.01), uniform(rng, (3, 2, 256), 0.005, 0.01)
    seen = b.copy()
    if faulty:
        seen[1, 128:, 128:] = b[2, 128:, 128:]
    how = {"arch": "h100", "scale_a": sa, "scale_b": sb}
    return call("gemm", a, b, lastbit.gemm(a, seen, **how), **how)


@fault("bad-region")
def partial_sums_overwrite_a_live_stage(rng, faulty):
    """A fast warp stored its f32 sums over a stage of weights that a slow warp then read as bf16."""
    a, b = normal(rng, (16, 1024), "bf16"), normal(rng, (1024, 192), "bf16", 0.03)
    stripe = np.arange(1024) % 256 // 64
    first = lastbit.gemm(a[:, stripe == 0], b[stripe == 0], arch="b200", instruction="mma")
    seen = b.copy()
    for n in rng.choice(12, 2, replace=False) * 16 if faulty else ():
        spill = np.ascontiguousarray(first[:, n : n + 16].T).view(b.dtype).reshape(2, 256)
        seen[960:, n : n + 2] = spill[:, 192:].T
    got = lastbit.gemm(a, seen, arch="b200", instruction="mma", k_tile=256, warps_k=4, out_format="bf16")
    return call("gemm", a, b, got, arch="b200")


@fault("bias")
def expert_bias_not_weighted_by_the_router(rng, faulty):
    """The router's weight was folded into the activations, so each expert's bias was added in full."""
    gate = uniform(rng, (64, 1), 0.1, 0.5)
    a = lastbit.cast(f32(rng.standard_normal((64, 384))) * gate, "bf16")
    b, bias = normal(rng, (4, 384, 128), "bf16", 0.04), normal(rng, (4, 128), "bf16", 0.3)
    offsets = [10, 31, 40, 64]
    each = f32(bias).repeat(np.diff([0, *offsets]), 0)
    how = {"arch": "h100", "group_offsets": offsets, "out_format": "bf16"}
    got = lastbit.gemm(a, b, c=each if faulty else each * gate, split_k=2, **how)
    return call("gemm", a, b, got, c=each * gate, **how)


@fault("output-rounding")
def bare_codes_summed_into_f16(rng, faulty):
    """The product with the bare int8 weights was stored in f16 before the column scales, and overflowed."""
    a = normal(rng, (32, 2048), "f16", 14)
    b = np.clip(np.rint(rng.normal(0, 40, (2048, 128))), -127, 127).astype(np.int8)
    scales = uniform(rng, 128, 3e-4, 9e-4).astype(np.float16)
    total = lastbit.gemm(a, b.astype(np.float16), arch="a100")
    if faulty:
        total = f32(lastbit.cast(total, "f16"))
    return call("gemm", a, b, lastbit.cast(total * f32(scales), "f16"), arch="a100", scale_b=scales)


@fault("extra-terms")
def padding_of_weight_scales_not_cleared(rng, faulty):
    """Ten scales a column were padded to twelve with old bytes, and any NaN among them met the zero fill."""
    a, b = normal(rng, (128, 320), "e4m3", 100), normal(rng, (320, 256), "e4m3", 100)
    sa, sb = powers(rng, (128, 10), 118, 122), powers(rng, (10, 256), 112, 116)
    old = np.where(rng.random((2, 256)) < 0.04, 255, rng.integers(0, 256, (2, 256))).astype(np.uint8)
    how = {"arch": "b200", "scale_format": "e8m0", "out_format": "bf16"}
    wide_a, wide_b = np.pad(sa, ((0, 0), (0, 2))), np.concatenate([sb, old if faulty else 0 * old])
    got = lastbit.gemm(*zero_padded(a, b, 384), scale_a=wide_a, scale_b=wide_b, **how)
    return call("gemm", a, b, got, scale_a=sa, scale_b=sb, **how)


@fault("bad-region")
def output_batch_offset_turns_negative(rng, faulty):
    """A head's offset into the output overflowed a signed word, here of 16 bits. Late heads were lost."""
    a, b = normal(rng, (12, 32, 128), "f16"), normal(rng, (12, 128, 120), "f16")
    result = shuffled(rng, a, b)
    memory = f32(rng.standard_normal(2**15 + result.size))
    offsets = np.arange(12) * 32 * 120
    for head, offset in enumerate(offsets.astype(np.int16) if faulty else offsets):
        memory[2**15 + int(offset) :][: 32 * 120] = result[head].ravel()
    return call("gemm", a, b, memory[2**15 :].reshape(result.shape), arch="a100")


@fault("extra-terms")
def fp4_scales_loaded_past_k(rng, faulty):
    """The last tile masked its elements but not its scales. Past the buffers' ends lay NaN codes."""
    a, b = normal(rng, (48, 416), "e2m1", 2.5), normal(rng, (416, 128), "e2m1", 2.5)
    sa, sb = powers(rng, (48, 13)), powers(rng, (13, 128))

    def loaded(scales):
        flat = np.concatenate([scales.ravel(), np.array([17, 255, 3], np.uint8)])
        rows = read_rows(flat, len(scales), 13, 16)
        return rows if faulty else np.pad(scales, ((0, 0), (0, 3)))

    how = {"arch": "sm120", "scale_format": "e8m0", "out_format": "bf16"}
    got = lastbit.gemm(*zero_padded(a, b, 512), scale_a=loaded(sa), scale_b=loaded(sb.T).T, split_k=2, **how)
    return call("gemm", a, b, got, scale_a=sa, scale_b=sb, **how)


@fault("scale-layout")
def transposed_scale_view_transposed_again(rng, faulty):
    """A's scales came as a column-major view. The wrapper swapped its strides again and read past the end."""
    a, b = normal(rng, (32, 1024), "e4m3fnuz", 50), normal(rng, (1024, 256), "e4m3fnuz", 50)
    sa, sb = uniform(rng, (32, 8), 0.01, 0.02), uniform(rng, (8, 2), 3e-4, 6e-4)
    flat = np.concatenate([sa.T.ravel(), f32(rng.standard_normal(1024))])
    seen = read_rows(flat, 32, 32, 8) if faulty else sa
    how = {"arch": "mi300x", "scale_b": sb, "out_format": "bf16"}
    return call("gemm", a, b, lastbit.gemm(a, b, scale_a=seen, split_k=4, **how), scale_a=sa, **how)


@fault("stale-terms")
def single_tile_slices_skip_the_clearing(rng, faulty):
    """With one k tile to a slice, the output was not cleared, though the slices still added to it."""
    a, b = normal(rng, (8, 1024), "e4m3fnuz", 50), normal(rng, (8, 1024, 256), "e4m3fnuz", 50)
    sa, sb = uniform(rng, (8, 8), 0.01, 0.02), uniform(rng, (8, 8, 2), 3e-4, 6e-4)
    old = f32(rng.standard_normal((8, 256)))
    how = {"arch": "mi300x", "scale_a": sa, "scale_b": sb, "group_offsets": list(range(1, 9))}
    total = lastbit.gemm(a, b, split_k=4, **how)
    return call("gemm", a, b, lastbit.cast(total + old if faulty else total, "bf16"), **how)


@fault("zero-point", "wrong-format")
def packed_zero_points_read_as_halves(rng, faulty):
    """With a ragged K the packed 4-bit zero points were not converted, and their bytes were read as f16."""
    a, b = normal(rng, (32, 240), "f16"), weight_codes(rng, (240, 128))
    scales = uniform(rng, (8, 128), 0.004, 0.012).astype(np.float16)
    zeros = rng.integers(6, 10, (8, 128)).astype(np.uint8)
    memory = np.zeros(2 * zeros.size, np.uint8)
    memory[: zeros.size // 2] = (zeros[0::2] | zeros[1::2] << 4).T.ravel()
    seen = memory.view(np.float16).reshape(128, 8).T if faulty else zeros
    weights = (f32(b) - f32(seen).repeat(32, 0)[:240]) * f32(scales).repeat(32, 0)[:240]
    got = lastbit.gemm(a, weights.astype(np.float16), arch="gfx1100", out_format="f16")
    return call(
        "gemm", a, b, got, arch="gfx1100", b_format="u4", scale_b=scales, zero_b=zeros, scale_block=32
    )
