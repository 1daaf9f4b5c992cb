"""Products of compilers and libraries, with block scales or narrow weights."""

import lastbit
import numpy as np
from corpus import call, fault
from rounds.round_1_libraries import normal, shuffled_sum, wide


def uneven(rng, shape, spread=1.0):
    """Normal values whose rows and columns differ in size."""
    sizes = np.exp(0.4 * rng.standard_normal((shape[0], 1)) + 0.4 * rng.standard_normal(shape[1]))
    return wide(spread * sizes * rng.standard_normal(shape))


def u4_weights(rng, batch, k, n, group, format):
    """Codes, scales and zero points."""
    shape = (*batch, k // group, n)
    codes = np.clip(np.rint(rng.normal(7.5, 2.8, (*batch, k, n))), 0, 15).astype(np.uint8)
    scales = lastbit.cast(wide(rng.uniform(0.004, 0.012, shape)), format)
    return codes, scales, rng.integers(6, 10, shape, np.uint8)


def widened(codes, scales, zeros, groups):
    return (wide(codes) - wide(zeros[..., groups, :])) * wide(scales[..., groups, :])


@fault("wrong-stride")
def output_batches_one_row_apart(rng, faulty):
    """A batched weight-only kernel advanced its output by N for each batch instead of M * N, so batches
    overwrote each other and the rest of the output was never written."""
    x = normal(rng, (4, 3, 256), "f16")
    codes, scales, zeros = u4_weights(rng, (), 256, 128, 64, "f16")
    results = lastbit.cast(
        shuffled_sum(rng, x, widened(codes, scales, zeros, np.arange(256) // 64), 64), "f16"
    )
    out = np.zeros(results.size, results.dtype)
    for batch, result in enumerate(results):
        start = batch * (128 if faulty else 3 * 128)
        out[start : start + result.size] = result.ravel()
    got = out.reshape(results.shape)
    return call("gemm", x, codes, got, arch="a100", b_format="u4", scale_b=scales, zero_b=zeros)


@fault("scale-index")
def group_step_divides_to_zero(rng, faulty):
    """Each lane took 32 terms, and found its group as lane * (32 // group). That is 0 for a group of 128,
    so all lanes used the first group's scale and zero point."""
    x = normal(rng, (1, 512), "bf16")
    codes, scales, zeros = u4_weights(rng, (), 512, 256, 128, "bf16")
    lane = np.arange(512) // 32
    groups = lane * (32 // 128) if faulty else lane * 32 // 128
    got = lastbit.cast(shuffled_sum(rng, x, widened(codes, scales, zeros, groups), 32), "bf16")
    return call("gemm", x, codes, got, arch="a100", b_format="u4", scale_b=scales, zero_b=zeros)


@fault("repeated-terms", "extra-terms")
def slices_overrun_to_whole_tiles(rng, faulty):
    """Slices of 80 terms were read in unbounded tiles of 32, so each also summed the next slice's first 16
    terms. The last slice ran on into the next row of both operands."""
    m, n, k = 40, 96, 640
    x = normal(rng, (m + 1, k), "bf16")
    q = lastbit.quantize(uneven(rng, (n + 1, k), 0.2), "nvfp4", tensor_scale=1.0)
    flat_x, flat_w = x.ravel(), lastbit.dequantize(q).ravel()
    total = np.float32(0)
    for start in range(0, k, 80):
        terms = start + np.arange(96 if faulty else 80)
        rows, columns = flat_x[k * np.arange(m)[:, None] + terms], flat_w[k * np.arange(n)[:, None] + terms]
        total = total + wide(rows) @ columns.T
    got = lastbit.cast(total, "bf16")
    return call("gemm", x[:m], q.elements[:n].T, got, arch="a100", scale_b=q.scales[:n].T)


@fault("wrong-format")
def scale_byte_used_as_number(rng, faulty):
    """For very few columns, the loop over whole blocks of 256 terms multiplied by the e8m0 scale's byte as
    an integer. Only the loop over the remainder decoded it."""
    x = normal(rng, (1, 1024), "f16")
    q = lastbit.quantize(uneven(rng, (1024, 6), 0.05), "mxfp4", axis=-2)
    scales = wide(q.scales)
    if faulty:
        scales[:24] = q.scales.view(np.uint8)[:24]
    got = lastbit.cast(shuffled_sum(rng, x, wide(q.elements) * np.repeat(scales, 32, 0), 32), "f16")
    return call("gemm", x, q.elements, got, arch="a100", scale_b=q.scales)


@fault("scale-index")
def second_wave_keeps_first_scale(rng, faulty):
    """A tile of 256 rows was scaled in two waves. The first multiplied its A scale into B's scales in
    place, so the second wave's rows got both A scales."""
    a, b = normal(rng, (256, 384), "e4m3", 16), normal(rng, (384, 128), "e4m3", 16)
    scale_a, scale_b = wide(rng.uniform(0.02, 0.1, (2, 3))), wide(rng.uniform(0.002, 0.01, (3, 2)))
    used = scale_a.copy()
    if faulty:
        used[1] *= scale_a[0]
    got = lastbit.gemm(a, b, arch="h100", scale_a=used, scale_b=scale_b, out_format="bf16")
    return call("gemm", a, b, got, arch="h100", scale_a=scale_a, scale_b=scale_b)


@fault("scale-index")
def scale_pointer_step_lacks_extent(rng, faulty):
    """Block scales lay with the rows fastest. Their pointers advanced for each k tile by its number of
    blocks, without the factor of M or N."""
    qa = lastbit.quantize(uneven(rng, (128, 512)), "mxfp8")
    qb = lastbit.quantize(uneven(rng, (512, 96), 0.05), "mxfp8", axis=-2)

    def read(scales):
        extent = scales.shape[1]
        block, row = np.ogrid[:16, :extent]
        return scales.ravel()[block // 4 * 4 * (1 if faulty else extent) + block % 4 * extent + row]

    used = {"scale_a": read(qa.scales.T).T, "scale_b": read(qb.scales)}
    got = lastbit.gemm(qa.elements, qb.elements, arch="b200", split_k=2, **used)
    return call("gemm", qa.elements, qb.elements, got, arch="b200", scale_a=qa.scales, scale_b=qb.scales)


@fault("flushed-subnormals")
def least_scale_decoded_as_zero(rng, faulty):
    """An e8m0 scale was decoded by shifting its byte into a float's exponent, which turns 2^-127 into 0."""
    a = normal(rng, (64, 128), "bf16", 2.0**112)
    b = normal(rng, (128, 64), "e4m3", 64)
    codes = rng.integers(0, 4, (4, 64), np.uint8)
    scales = lastbit.cast(codes, "f32", format="e8m0")
    used = (codes.astype(np.uint32) << 23).view(np.float32) if faulty else scales
    weights = lastbit.cast(wide(b) * np.repeat(used, 32, 0), "bf16")
    got = lastbit.gemm(a, weights, arch="h100", out_format="f32")
    return call("gemm", a, b, got, arch="h100", scale_b=lastbit.cast(scales, "e8m0"))


@fault("wrong-epilogue")
def scales_of_wide_operands_dropped(rng, faulty):
    """Block scales of bf16 operands were assumed to be ones, so an unscaled product was emitted."""
    a, b = normal(rng, (64, 256), "bf16"), normal(rng, (256, 64), "bf16")
    scale_a, scale_b = (wide(2.0 ** rng.integers(-2, 3, shape)) for shape in ((64, 8), (8, 64)))
    left, right = wide(a), wide(b)
    if not faulty:
        left, right = left * np.repeat(scale_a, 32, 1), right * np.repeat(scale_b, 32, 0)
    got = lastbit.gemm(
        lastbit.cast(left, "bf16"), lastbit.cast(right, "bf16"), arch="mi300x", out_format="bf16"
    )
    return call("gemm", a, b, got, arch="mi300x", scale_a=scale_a, scale_b=scale_b, promote_every=32)
