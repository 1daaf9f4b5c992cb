"""Products of compilers and libraries, without block scales."""

import lastbit
import numpy as np
from corpus import call, fault


def normal(rng, shape, format, spread=1.0):
    return lastbit.cast((spread * rng.standard_normal(shape)).astype(np.float32), format)


def wide(x):
    return x.astype(np.float32)


def shuffled_sum(rng, a, b, tile):
    """An f32 sum over k tiles, in a random order."""
    total = np.float32(0)
    for k in rng.permutation(np.arange(0, a.shape[-1], tile)):
        total = total + wide(a[..., k : k + tile]) @ wide(b[..., k : k + tile, :])
    return total


@fault("missing-terms")
def tile_tail_below_one_instruction(rng, faulty):
    """A k tile of 40 ran 40 // 16 instructions, so the last 8 terms of every tile were dropped."""
    a, b = normal(rng, (64, 240), "f16"), normal(rng, (240, 64), "f16")
    kept = np.arange(240) % 40 < (32 if faulty else 40)
    got = lastbit.gemm(a[:, kept], b[kept], arch="a100", out_format="f32")
    return call("gemm", a, b, got, arch="a100")


@fault("missing-terms")
def cleared_before_every_instruction(rng, faulty):
    """The accumulator was cleared inside the loop over instructions, so only the last 16 terms remained."""
    a, b = normal(rng, (64, 64), "f16"), normal(rng, (64, 64), "f16")
    start = 48 if faulty else 0
    got = lastbit.gemm(a[:, start:], b[start:], arch="sm89", out_format="f32")
    return call("gemm", a, b, got, arch="sm89")


@fault("missing-terms")
def chained_dots_read_accumulator_early(rng, faulty):
    """Each step chained two products, one for each half of K. The pipeline started a step before the one
    before it had finished, so it went on from the sum of two steps earlier."""
    a, b = normal(rng, (128, 512), "bf16"), normal(rng, (512, 128), "bf16")
    sums = [np.zeros((128, 128), np.float32)] * 2
    for step in range(0, 256, 32):
        k = np.r_[step : step + 32, 256 + step : 288 + step]
        sums.append(lastbit.gemm(a[:, k], b[k], arch="b200", acc_init=sums[-2 if faulty else -1]))
    return call("gemm", a, b, sums[-1], arch="b200")


@fault("stale-terms")
def ring_index_goes_negative(rng, faulty):
    """A signed remainder gave the index -1 into a ring of two buffers in one early step, which therefore
    multiplied what had been left in shared memory before the ring."""
    a, b = normal(rng, (128, 512), "f16"), normal(rng, (512, 128), "f16")
    ring_a, ring_b = normal(rng, (3, 128, 64), "f16"), normal(rng, (3, 64, 128), "f16")
    total = np.zeros((128, 128), np.float32)
    for step in range(10):
        if step >= 2:
            slot = 1 + (int(np.fmod(step - 4, 2)) if faulty else step % 2)
            total = lastbit.gemm(ring_a[slot], ring_b[slot], arch="mi300x", acc_init=total)
        if step < 8:
            k = slice(64 * step, 64 * step + 64)
            ring_a[1 + step % 2], ring_b[1 + step % 2] = a[:, k], b[k]
    return call("gemm", a, b, lastbit.cast(total, "f16"), arch="mi300x")


@fault("extra-terms")
def expert_gradient_runs_into_next_group(rng, faulty):
    """An expert's weight gradient summed its tokens in unmasked tiles of 64, but groups were padded only
    to 8, so the next expert's first tokens were added."""
    x, dy = normal(rng, (512, 128), "bf16"), normal(rng, (512, 192), "bf16", 0.02)
    tokens = 296
    end = 320 if faulty else tokens
    got = lastbit.gemm(x[:end].T, dy[:end], arch="b200", out_format="bf16", split_k=2)
    return call("gemm", x[:tokens].T, dy[:tokens], got, arch="b200")


@fault("bad-region")
def columns_left_without_a_warp(rng, faulty):
    """Twelve warps took 104 // 12 columns each, so the last 8 columns kept the buffer's old data."""
    a, b = normal(rng, (16, 64), "f16"), normal(rng, (64, 104), "f16")
    got = normal(rng, (16, 104), "f32")
    end = 96 if faulty else 104
    got[:, :end] = lastbit.gemm(a, b[:, :end], arch="h100", out_format="f32")
    return call("gemm", a, b, got, arch="h100")


@fault("wrong-stride", "bad-region")
def gemv_row_offset_wraps(rng, faulty):
    """A row's offset overflowed a signed index, here scaled down to 18 bits. Later rows were read from
    before the buffer, where loads give zero."""
    a, x = normal(rng, (200, 1024), "f32"), normal(rng, (1024, 1), "f32")
    offsets = np.arange(200) * 1024
    if faulty:
        offsets = (offsets + 2**17) % 2**18 - 2**17
    memory = np.concatenate([np.zeros(2**17, np.float32), a.ravel()])
    got = shuffled_sum(rng, memory[2**17 + offsets[:, None] + np.arange(1024)], x, 128)
    return call("gemm", a, x, got, arch="a100", instruction="fma")


@fault("wrong-stride", "permuted-operand")
def sliced_operand_panel_step(rng, faulty):
    """B lay in shared memory as two panels of 64 k, and was used in two slices of 64 columns. The step
    between panels was computed from the slice's extent instead of the buffer's."""
    a, b = normal(rng, (64, 128), "bf16"), normal(rng, (128, 128), "bf16")
    shared = b.reshape(128, 2, 64).transpose(1, 0, 2).ravel()
    n, k = np.ogrid[:128, :128]
    read = shared[k // 64 * (64 if faulty else 128) * 64 + n * 64 + k % 64]
    got = lastbit.gemm(a, read, arch="h100", transpose_b=True, out_format="bf16")
    return call("gemm", a, b, got, arch="h100", transpose_b=True)


@fault("transposed")
def unrolled_product_assumes_contiguous(rng, faulty):
    """A short product was unrolled into an elementwise kernel, which indexed a transposed view of B with
    the contiguous strides of its logical shape."""
    a, stored = normal(rng, (48, 6), "f32"), normal(rng, (40, 6), "f32")
    got = shuffled_sum(rng, a, stored.reshape(6, 40) if faulty else stored.T, 1)
    return call("gemm", a, stored.T, got, arch="h100", instruction="fma")


@fault("other")
def output_overlaps_operand(rng, faulty):
    """The output was the same memory as A, so later waves of tiles read results in place of operands."""
    a, b = normal(rng, (192, 192), "f32"), normal(rng, (192, 192), "f32", 0.1)
    got = a.copy()
    source = got if faulty else a
    tiles = [(slice(i, i + 64), slice(j, j + 64)) for j in (0, 64, 128) for i in (0, 64, 128)]
    for first in range(0, 9, 4):
        wave = tiles[first : first + 4]
        results = [shuffled_sum(rng, source[rows], b[:, columns], 32) for rows, columns in wave]
        for place, result in zip(wave, results, strict=True):
            got[place] = result
    return call("gemm", a, b, got, arch="a100", instruction="fma")


@fault("bias")
def factor_folded_past_bias(rng, faulty):
    """A factor on the biased product was folded into alpha, which does not reach the bias."""
    a, b = normal(rng, (64, 256), "f32"), normal(rng, (256, 96), "f32", 0.06)
    bias, c = normal(rng, 96, "f32", 0.5), normal(rng, (64, 96), "f32")
    common = {"arch": "sm120", "tf32": "rne", "alpha": 1 / 64, "c": c}
    got = lastbit.gemm(a, b, bias=bias if faulty else bias / 64, split_k=2, **common)
    return call("gemm", a, b, got, bias=bias / 64, **common)


@fault("bias")
def row_bias_added_along_columns(rng, faulty):
    """A bias with one value for each row of a square result was fused as one for each column."""
    a, b = normal(rng, (96, 320), "f32"), normal(rng, (320, 96), "f32", 0.06)
    bias = normal(rng, (96, 1), "f32")
    got = lastbit.gemm(a, b, arch="sm89", tf32="rne", bias=bias.T if faulty else bias)
    return call("gemm", a, b, got, arch="sm89", tf32="rne", bias=bias)


@fault("wrong-epilogue")
def bias_in_wrong_argument_slot(rng, faulty):
    """The bias was appended after its empty slot in the list of inputs, so the kernel ran without one."""
    a, b = normal(rng, (50, 384), "f16"), normal(rng, (384, 120), "f16", 0.05)
    bias = normal(rng, 120, "f16", 0.05)
    total = shuffled_sum(rng, a, b, 32)
    got = lastbit.cast(total if faulty else total + wide(bias), "f16")
    return call("gemm", a, b, got, arch="sm89", bias=bias)


@fault("output-rounding")
def integer_epilogue_in_float(rng, faulty):
    """The epilogue of an integer product computed in f32, so exact sums beyond 2^24 lost their low bits."""
    a, b = rng.integers(0, 256, (48, 2048), np.uint8), rng.integers(0, 256, (2048, 64), np.uint8)
    got = lastbit.gemm(a, b, arch="a100", format="u8")
    if faulty:
        got = wide(got).astype(np.int32)
    return call("gemm", a, b, got, arch="a100", format="u8")


@fault("narrow-accumulator")
def template_sums_in_bf16(rng, faulty):
    """The product's result type was left to default, and the running sum was rounded to bf16 at each tile."""
    a, b = normal(rng, (98, 768), "bf16"), normal(rng, (768, 192), "bf16", 0.03)
    total = np.zeros((98, 192), np.float32)
    for k in range(0, 768, 32):
        total = lastbit.gemm(a[:, k : k + 32], b[k : k + 32], arch="h100", acc_init=total)
        if faulty:
            total = wide(lastbit.cast(total, "bf16"))
    return call("gemm", a, b, lastbit.cast(total, "bf16"), arch="h100")


@fault("wrong-format")
def fnuz_codes_on_ocp_unit(rng, faulty):
    """Operands were encoded as e4m3fnuz, and the matrix unit decoded their bytes as OCP's e4m3."""
    a, b = normal(rng, (96, 256), "e4m3fnuz"), normal(rng, (256, 80), "e4m3fnuz")
    read = [lastbit.cast(x.view(np.uint8), "f32", format="e4m3" if faulty else "e4m3fnuz") for x in (a, b)]
    return call("gemm", a, b, shuffled_sum(rng, *read, 64), arch="mi300x")
