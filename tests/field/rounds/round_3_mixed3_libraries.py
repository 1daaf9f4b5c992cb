"""Products of compilers and libraries."""

import lastbit
import ml_dtypes
import numpy as np
from corpus import call, fault
from rounds.round_3_mixed3 import BF16, F16, F32, int4_weights, normal, quantized, shuffled_sum, spread


@fault("scale-index", "wrong-stride")
def scale_batches_stepped_by_the_other_extent(rng, faulty):
    """The batch stride of B's block scales was computed from M, which was half of N."""
    a, scale_a = quantized(rng, (3, 128, 128), "nvfp4")
    b, scale_b = quantized(rng, (3, 128, 256), "nvfp4", axis=-2)
    flat, step = scale_b.transpose(0, 2, 1).ravel(), 8 * (128 if faulty else 256)
    read = np.stack([flat[i * step : i * step + 2048].reshape(256, 8).T for i in range(3)])
    options = dict(arch="b200", scale_a=scale_a, alpha=2.0**-20)
    got = lastbit.gemm(a, b, scale_b=read, out_format="bf16", **options)
    return call("gemm", a, b, got, scale_b=scale_b, **options)


@fault("wrong-stride")
def columns_stepped_by_the_k_stride(rng, faulty):
    """B lay with k contiguous, and the kernel took the stride of k, which is one, for that of its columns."""
    a, b = normal(rng, (40, 96)), normal(rng, (96, 56))
    read = b.T.ravel()[np.arange(96)[:, None] + np.arange(56) * (1 if faulty else 96)]
    options = dict(arch="sm89", instruction="fma")
    return call("gemm", a, b, lastbit.gemm(a, read, **options), **options)


@fault("wrong-stride")
def two_batch_axes_walked_with_one_stride(rng, faulty):
    """A was a view with its token and head axes exchanged, and all matrices were found by the head stride."""
    stored, b = normal(rng, (3, 24, 4, 64), BF16), normal(rng, (3, 4, 64, 40), BF16)
    a = stored.transpose(0, 2, 1, 3)
    at = np.arange(12).reshape(3, 4, 1, 1) * 64 + np.arange(24)[:, None] * 256 + np.arange(64)
    got = shuffled_sum(rng, stored.ravel()[at] if faulty else a, b, 16).astype(BF16)
    return call("gemm", a, b, got, arch="sm89")


@fault("transposed")
def transposed_view_of_weights_read_as_dense(rng, faulty):
    """The weights were a transposed view, and a fast path read their storage as dense [N,K] rows."""
    a, b = normal(rng, (32, 192), F16), normal(rng, (192, 80), F16, 0.1)
    got = shuffled_sum(rng, a, b.reshape(80, 192).T if faulty else b).astype(F16)
    return call("gemm", a, b.T, got, arch="a100", transpose_b=True)


@fault("wrong-epilogue")
def rewritten_product_adds_c_despite_beta_zero(rng, faulty):
    """A rewrite for tall, thin products dropped the coefficients, so C was added although beta was zero."""
    a, b, c = normal(rng, (2560, 4)), normal(rng, (4, 4)), normal(rng, 4, scale=3)
    got = (a[:, :, None] * b).sum(axis=1)
    return call("gemm", a, b, got + c if faulty else got, arch="h100", instruction="fma", c=c, beta=0.0)


@fault("wrong-format")
def full_precision_product_runs_in_tf32(rng, faulty):
    """A product that was meant to be in f32 went to the matrix unit, which shortened both operands."""
    a, b = normal(rng, (64, 512)), normal(rng, (512, 64))
    got = lastbit.gemm(a, b, arch="sm120", tf32="rne") if faulty else shuffled_sum(rng, a, b)
    return call("gemm", a, b, got, arch="sm120", instruction="fma")


@fault("narrow-accumulator")
def unscaled_group_sums_kept_in_f16(rng, faulty):
    """Activations times bare int4 codes were summed in f16 before each group's scale, and some overflowed."""
    a = normal(rng, (12, 512), scale=20)
    a[::4, [37, 90]] = rng.uniform(4000, 9000, (3, 2))
    a = a.astype(F16)
    b, scales = quantized(rng, (512, 64), "int4-g128", 0.05, axis=-2, scale_format="f16")
    scales, kept = scales.astype(F16), F16 if faulty else F32
    total = np.zeros((12, 64), kept)
    with np.errstate(over="ignore", invalid="ignore"):
        for g in range(4):
            part = np.zeros_like(total)
            for k in range(128 * g, 128 * g + 128):
                part = (part + np.outer(a[:, k].astype(F32), b[k].astype(F32))).astype(kept)
            total = (total + part.astype(F32) * scales[g]).astype(kept)
    return call("gemm", a, b, total.astype(F16), arch="a100", scale_b=scales)


@fault("bias")
def matrix_bias_given_a_row_stride_of_zero(rng, faulty):
    """A bias with a leading axis of one was mistaken for a vector, so its first row went to every row."""
    a, b = normal(rng, (48, 256), F16), normal(rng, (256, 96), F16, 0.06)
    bias = normal(rng, (48, 96), F16)
    got = lastbit.gemm(a, b, arch="a100", bias=bias[0] if faulty else bias, out_format="f16")
    return call("gemm", a, b, got, arch="a100", bias=bias)


@fault("permuted-output", "bad-region")
def merged_fragments_all_stored_first(rng, faulty):
    """In tiles that stream-K had split, each merged fragment was stored in the place of the first one."""
    a, b = normal(rng, (256, 768), F16), normal(rng, (768, 256), F16, 0.05)
    bias = normal(rng, 256, F16)
    got = lastbit.gemm(a, b, arch="a100", bias=bias, out_format="f16")
    split = lastbit.gemm(a[128:], b, arch="a100", bias=bias, out_format="f16", split_k=3)
    got[128:] = 0
    for column in (0, 128):
        for fragment in rng.permutation(8):
            for warp in (0, 64):
                source, target = warp + 8 * fragment, 128 + warp + (0 if faulty else 8 * fragment)
                columns = slice(column, column + 128)
                got[target : target + 8, columns] = split[source : source + 8, columns]
    return call("gemm", a, b, got, arch="a100", bias=bias)


@fault("wrong-stride")
def row_stride_from_an_axis_of_length_one(rng, faulty):
    """A grouped product took A's row stride from an inserted axis, so its rows began one element apart."""
    a, b = normal(rng, (24, 256), BF16), normal(rng, (4, 256, 64), BF16, 0.06)
    read = a.ravel()[np.arange(24)[:, None] * (1 if faulty else 256) + np.arange(256)]
    options = dict(arch="a100", group_offsets=[5, 12, 18, 24])
    return call("gemm", a, b, lastbit.gemm(read, b, out_format="bf16", **options), **options)


@fault("bad-region")
def remaining_rows_counted_in_sixteen_bits(rng, faulty):
    """The count of rows below a tile was cut to 16 bits, so tiles far from the end stored nothing."""
    m = 2**15 + 200
    a = normal(rng, (m, 64), F16)
    b, scales, zeros = int4_weights(rng, 64, 16, 64)
    options = dict(arch="a100", scale_b=scales, zero_b=zeros)
    got, old = lastbit.gemm(a, b, out_format="f16", **options), normal(rng, (m, 16), F16)
    remaining = (m - np.arange(m) // 32 * 32).astype(np.int16 if faulty else np.int32)
    return call("gemm", a, b, np.where(remaining[:, None] > 0, got, old), **options)


@fault("extra-terms")
def gemv_finishes_its_last_round_of_stages(rng, faulty):
    """The loop always ran four k tiles at a time, so five became eight.

    The matrix ran on into its next row, and the vector into the next of the batch.
    """
    a, scale_a = quantized(rng, (3, 64, 1280), "nvfp4")
    b, scale_b = quantized(rng, (3, 1, 1280), "nvfp4")

    def read(x):
        width = x.shape[-1]
        flat = np.concatenate([x.ravel(), np.zeros(width, x.dtype)])
        starts = np.arange(0, x.size, width).reshape(*x.shape[:-1], 1)
        return flat[starts + np.arange(width * 8 // 5 if faulty else width)]

    x, v = (
        read(q).astype(F32) * np.repeat(read(s).astype(F32), 16, -1) for q, s in ((a, scale_a), (b, scale_b))
    )
    got = (shuffled_sum(rng, x, v.swapaxes(1, 2), 256) * F32(2.0**-20)).astype(F16)
    options = dict(arch="b200", scale_a=scale_a, scale_b=scale_b.swapaxes(1, 2), alpha=2.0**-20)
    return call("gemm", a, b.swapaxes(1, 2), got, **options)


@fault("wrong-format")
def signed_nibbles_only_masked(rng, faulty):
    """Signed 4-bit weights were masked but not sign-extended, so -8 to -1 read as 8 to 15."""
    a = normal(rng, (32, 512), F16)
    b, scales = quantized(rng, (512, 96), "int4-g128", 0.05, axis=-2, scale_format="f16")
    scales, codes = scales.astype(F16), b.astype(np.int8)
    weights = ((codes & 15 if faulty else codes) * spread(scales, 128)).astype(F16)
    got = lastbit.gemm(a, weights, arch="sm89", out_format="f16")
    return call("gemm", a, codes.astype(ml_dtypes.int4), got, arch="sm89", scale_b=scales)


@fault("bad-region")
def edge_tiles_stored_whole(rng, faulty):
    """The last tile of columns was stored without a bound, so its padding fell on the next row."""
    a = normal(rng, (40, 256), F16)
    b, scales, zeros = int4_weights(rng, 256, 120, 32)
    options = dict(arch="a100", scale_b=scales, zero_b=zeros)
    memory = np.zeros(40 * 120 + 8, F16)
    memory[:-8] = lastbit.gemm(a, b, out_format="f16", promote_every=32, **options).ravel()
    if faulty:
        memory[np.arange(40)[:, None] * 120 + np.arange(120, 128)] = 0
    return call("gemm", a, b, memory[:-8].reshape(40, 120), **options)
