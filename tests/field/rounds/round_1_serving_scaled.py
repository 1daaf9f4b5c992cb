"""Scaled and grouped products of inference engines."""

from itertools import pairwise

import lastbit
import numpy as np
from corpus import call, fault
from rounds.round_1_serving import BF16, F16, F32, normal, shuffled_sum


def block_fp8(rng, m, n, k, suffix=""):
    """Elements and scales of activations in groups of 128, and of weights in tiles of 128 by 128."""
    x = normal(rng, (m, k)) * rng.lognormal(0, 0.5, (m, 1)).astype(F32)
    w = normal(rng, (k, n), spread=0.03) * rng.lognormal(0, 0.3, (k, 1)).astype(F32)
    a, b = lastbit.quantize(x, "fp8-1x128" + suffix), lastbit.quantize(w, "fp8-128x128" + suffix, axis=-2)
    return a.elements, b.elements, a.scales, b.scales


@fault("scale-layout")
def token_scales_read_by_columns(rng, faulty):
    """The quantiser wrote the activations' block scales by rows, and the product read them by columns."""
    a, b, scale_a, scale_b = block_fp8(rng, 48, 256, 1024, "-e4m3fnuz")
    read = scale_a.reshape(8, 48).T if faulty else scale_a
    got = lastbit.gemm(a, b, arch="mi300x", scale_a=read, scale_b=scale_b, out_format="bf16", split_k=2)
    return call("gemm", a, b, got, arch="mi300x", scale_a=scale_a, scale_b=scale_b)


@fault("scale-index")
def scale_step_rounds_to_zero(rng, faulty):
    """The scale pointers moved by 64 // 128 for each k tile, so every tile used the first block's scales."""
    a, b, scale_a, scale_b = block_fp8(rng, 64, 384, 1024)
    blocks = np.arange(8) * (0 if faulty else 1)
    read = {"scale_a": scale_a[:, blocks], "scale_b": scale_b[blocks], "scale_block": 128}
    got = lastbit.gemm(a, b, arch="h100", out_format="bf16", promote_every=64, **read)
    return call("gemm", a, b, got, arch="h100", scale_a=scale_a, scale_b=scale_b)


@fault("repeated-terms", "extra-terms")
def slices_run_on_to_a_whole_tile(rng, faulty):
    """Slices of 2.5 tiles each ran for 3, into the next slice or past K, and odd ones straddled their scales.

    Past the end of the operands lay other data.
    """
    m, n, k = 8, 256, 2560
    a, b, scale_a, scale_b = block_fp8(rng, m, n, k)
    flat_a = np.concatenate([a.astype(F32).ravel(), normal(rng, 64, a.dtype, 100).astype(F32)])
    flat_b = np.concatenate([b.T.astype(F32).ravel(), normal(rng, 64, b.dtype, 100).astype(F32)])
    length = 320 if faulty else 384
    total = np.zeros((m, n), F32)
    for start in range(0, k, length):
        part = np.zeros((m, n), F32)
        for first in range(start, min(start + length, k), 128):
            terms, block = first + np.arange(128), first // 128
            tile = flat_a[k * np.arange(m)[:, None] + terms] @ flat_b[terms[:, None] + k * np.arange(n)]
            part += tile * scale_a[:, block, None] * scale_b[block].repeat(128)
        total += part
    return call("gemm", a, b, total.astype(BF16), arch="gfx1201", scale_a=scale_a, scale_b=scale_b)


@fault("scale-index")
def half_height_tile_takes_a_whole_scale_chunk(rng, faulty):
    """Scales lie in chunks of 32 rows, and a tile of 16 rows took the chunk with its own number.

    The later tiles read zeros past the last chunk.
    """
    x = normal(rng, (128, 512)) * rng.lognormal(0, 0.8, (128, 1)).astype(F32)
    a = lastbit.quantize(x, "mxfp4")
    b = lastbit.quantize(normal(rng, (512, 128), spread=0.03), "mxfp4", axis=-2)
    stored = np.concatenate([a.scales.view(np.uint8), np.zeros((128, 16), np.uint8)])
    rows = np.arange(128)
    read = stored[rows // 16 * 32 + rows % 16 if faulty else rows].view(a.scales.dtype)
    got = lastbit.gemm(lastbit.Quantized("mxfp4", a.elements, read), b, arch="b200", out_format="bf16")
    return call("gemm", a, b, got, arch="b200")


@fault("scale-index")
def fused_halves_share_the_larger_scale(rng, faulty):
    """Two projections with a tensor scale each were fused, and the larger scale was applied to both."""
    a = lastbit.dequantize(lastbit.quantize(normal(rng, (32, 512)), "nvfp4", tensor_scale=2.0**-9), "bf16")
    b = lastbit.quantize(normal(rng, (512, 256), spread=0.02), "nvfp4", axis=-2)
    own = np.repeat(F32([3.1e-5, 4.0e-5]), 128)
    blocks = b.scales.astype(F32)
    weights = (b.elements.astype(F32) * blocks.repeat(16, axis=0)).astype(BF16)
    sums = lastbit.gemm(a, weights, arch="b200", out_format="f32")
    got = (sums * (own.max() if faulty else own)).astype(BF16)
    # No keyword states a second scale for each column, so the user folds it into the block scales.
    return call("gemm", a, b.elements, got, arch="b200", scale_b=blocks * own, widen_form="unscaled")


@fault("bias")
def expert_bias_added_before_scales(rng, faulty):
    """Each expert's bias joined the raw fp8 sum, and so was multiplied by both scales."""
    offsets = [20, 28, 61, 80]
    a = lastbit.quantize(normal(rng, (80, 512)), "fp8-tensor")
    b = lastbit.cast(normal(rng, (4, 512, 128), spread=90), "e4m3", overflow="saturate")
    scale_a, scale_b = F32(a.scales).reshape(1), rng.uniform(2e-4, 4e-4, 4).astype(F32)
    bias = normal(rng, (4, 128), BF16, 0.3)
    expert = np.searchsorted(offsets, np.arange(80), side="right")
    keywords = {"arch": "h100", "group_offsets": offsets}
    sums = lastbit.gemm(a.elements, b, out_format="f32", promote_every=128, **keywords)
    factor, added = scale_a * scale_b[expert, None], bias[expert].astype(F32)
    got = ((sums + added) * factor if faulty else sums * factor + added).astype(BF16)
    return call("gemm", a.elements, b, got, scale_a=scale_a, scale_b=scale_b, bias=bias, **keywords)


@fault("wrong-epilogue")
def single_row_path_has_no_bias(rng, faulty):
    """A product of one row went to a special kernel, which takes no bias."""
    a = lastbit.quantize(normal(rng, (1, 2048)), "fp8-tensor-e4m3fnuz")
    b = lastbit.quantize(normal(rng, (2048, 512), spread=0.02), "fp8-tensor-e4m3fnuz", axis=-2)
    bias = normal(rng, 512, BF16, 0.2)
    got = lastbit.gemm(a, b, arch="mi300x", out_format="bf16", bias=None if faulty else bias, split_k=4)
    return call("gemm", a, b, got, arch="mi300x", bias=bias)


@fault("bad-region")
def tile_row_taken_modulo_the_wrong_extent(rng, faulty):
    """A block's tile row was its number modulo the count of tile columns, so the lower tiles got no block."""
    offsets = [64, 96, 192, 256]
    a, b = normal(rng, (256, 256), F16), normal(rng, (4, 256, 192), F16, 0.05)
    right = lastbit.gemm(a, b, arch="a100", out_format="f16", group_offsets=offsets)
    got = np.zeros_like(right)
    for block in range(8 * 3):
        row, column = block % (3 if faulty else 8) * 32, block // 8 * 64
        got[row : row + 32, column : column + 64] = right[row : row + 32, column : column + 64]
    return call("gemm", a, b, got, arch="a100", group_offsets=offsets)


@fault("missing-terms", "extra-terms")
def fixup_lands_in_the_first_row_tile(rng, faulty):
    """Stream-K's second pass looked up its rows without the tile's offset within the expert.

    The partial sums of a later tile were added to the expert's first tile.
    """
    offsets, steps, workers = [96, 128, 192], 8, 7
    a, b = normal(rng, (192, 1024), F16), normal(rng, (3, 1024, 256), F16, 0.03)
    tiles = [(row, column) for column in (0, 128) for row in range(0, 192, 32)]
    cuts = np.arange(workers + 1) * len(tiles) * steps // workers
    got = np.zeros((192, 256), F32)
    for number, (row, column) in enumerate(tiles):
        expert = np.searchsorted(offsets, row, side="right")
        edges = np.unique(np.clip(cuts - number * steps, 0, steps)) * 128
        for low, high in pairwise(edges):
            weights = b[expert, low:high, column : column + 128]
            part = lastbit.gemm(a[row : row + 32, low:high], weights, arch="sm86", out_format="f32")
            to = [0, *offsets][expert] if faulty and high < 1024 else row
            got[to : to + 32, column : column + 128] += part
    return call("gemm", a, b, got, arch="sm86", group_offsets=offsets)


@fault("wrong-format")
def activations_staged_in_half_precision(rng, faulty):
    """The f32 activations were narrowed to f16 for the matrix unit, where a few huge ones became infinite."""
    offsets = [17, 40, 64]
    a = normal(rng, (64, 512), spread=30)
    a[rng.choice(64, 3, replace=False), 77] = rng.uniform(7e4, 1.5e5, 3)
    b = normal(rng, (3, 512, 128), F16, 0.03).astype(F32)
    with np.errstate(over="ignore", invalid="ignore"):
        rows = np.split(a.astype(F16) if faulty else a, offsets[:-1])
        got = np.concatenate([shuffled_sum(rng, x, w, 32) for x, w in zip(rows, b, strict=True)])
    return call("gemm", a, b, got, arch="a100", instruction="fma", group_offsets=offsets)


@fault("extra-terms")
def weight_gradient_sums_the_buffer_tail(rng, faulty):
    """The gradient was summed over all rows of the token buffers, and those past the last token held junk."""
    tokens, rows = 512, 768
    dy, x = normal(rng, (128, rows), spread=0.01), normal(rng, (rows, 192))

    def operands(end):
        return lastbit.quantize(dy[:, :end], "mxfp8"), lastbit.quantize(x[:end], "mxfp8", axis=-2)

    got = lastbit.gemm(*operands(rows if faulty else tokens), arch="b200", out_format="bf16")
    return call("gemm", *operands(tokens), got, arch="b200")


@fault("stale-terms", "bad-region")
def idle_experts_keep_old_gradients(rng, faulty):
    """Experts without tokens were skipped, so their gradients kept what an earlier call had left there."""
    counts = np.array([96, 0, 128, 40, 0, 72])
    dy, x = normal(rng, (2, 6, 64, 128), BF16, 0.1), normal(rng, (2, 6, 128, 96), BF16)
    live = np.arange(128) < counts[:, None]
    a, b = np.where(live[:, None], dy[1], BF16(0)), np.where(live[..., None], x[1], BF16(0))
    got = lastbit.gemm(a, b, arch="h100", out_format="bf16").copy()
    if faulty:
        got[counts == 0] = lastbit.gemm(dy[0], x[0], arch="h100", out_format="bf16")[counts == 0]
    return call("gemm", a, b, got, arch="h100")
