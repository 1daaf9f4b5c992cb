"""Faults of inference kernels: dense products, and the helpers of this round."""

import lastbit
import ml_dtypes
import numpy as np
from corpus import call, fault

BF16, F16, F32 = ml_dtypes.bfloat16, np.float16, np.float32
E4M3, E2M1 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn


def normal(rng, shape, dtype, deviation=1.0):
    return (rng.standard_normal(shape) * deviation).astype(F32).astype(dtype)


def tiled_sum(rng, a, b, tile):
    """An f32 product over shuffled k tiles."""
    total = F32(0)
    for k in rng.permutation(np.arange(0, a.shape[-1], tile)):
        total = total + a[..., k : k + tile].astype(F32) @ b[..., k : k + tile, :].astype(F32)
    return total


@fault("scale-index")
def router_weight_offset_lacks_top_k(rng, faulty):
    """Each token has four rows, but its router weights were read from the token's number on, not from four
    times that number."""
    a, b = normal(rng, (128, 512), BF16), normal(rng, (512, 192), BF16, 0.03)
    weights = rng.dirichlet(np.full(4, 3.0), 32).astype(F32).ravel()
    token, slot = np.divmod(np.arange(128), 4)
    used = weights[token * (1 if faulty else 4) + slot]
    got = lastbit.gemm(a, b, arch="h100", scale_a=used[:, None], out_format="bf16")
    return call("gemm", a, b, got, arch="h100", scale_a=weights[:, None], out_format="bf16")


@fault("wrong-stride")
def padded_output_written_densely(rng, faulty):
    """The output was a view with 128 spare elements in each row, and the kernel stored its rows densely."""
    m, n, k = 128, 384, 256
    a = lastbit.quantize(normal(rng, (m, k), BF16), "fp8-1x128")
    b = lastbit.quantize(normal(rng, (k, n), BF16, 0.05), "fp8-128x128", axis=-2)
    result = lastbit.gemm(a, b, arch="h100", out_format="bf16")
    memory = np.zeros(m * (n + 128), BF16)
    memory[np.arange(m)[:, None] * (n if faulty else n + 128) + np.arange(n)] = result
    return call("gemm", a, b, memory.reshape(m, -1)[:, :n].copy(), arch="h100", out_format="bf16")


@fault("wrong-format")
def half_vector_loaded_as_floats(rng, faulty):
    """A kernel for f32 vectors was given one in f16, so it took each pair of elements for one number and ran
    on into other data."""
    memory, b = normal(rng, 1024, F16), normal(rng, (512, 256), F16, 0.05)
    a = memory[None, :512].copy()
    got = tiled_sum(rng, memory.view(F32)[None] if faulty else a, b, 64)
    return call("gemm", a, b, got, arch="sm89", out_format="f32")


@fault("bad-region")
def tile_counter_starts_from_garbage(rng, faulty):
    """Persistent workers drew their later tiles from a counter that nobody had cleared, so some tiles were
    never computed."""
    ends = [64, 160, 192, 320]
    a, b = normal(rng, (320, 256), BF16), normal(rng, (4, 256, 256), BF16, 0.04)
    result = lastbit.gemm(a, b, arch="a100", group_offsets=ends, out_format="bf16")
    got, leftover, workers = normal(rng, result.shape, BF16), int(rng.integers(3, 9)), 16
    for tile in [*range(workers), *range(workers + (leftover if faulty else 0), 40)]:
        row, column = divmod(tile, 4)
        at = np.s_[32 * row : 32 * row + 32, 64 * column : 64 * column + 64]
        got[at] = result[at]
    return call("gemm", a, b, got, arch="a100", group_offsets=ends, out_format="bf16")


@fault("wrong-epilogue")
def fallback_path_forgets_bias(rng, faulty):
    """A fallback for older GPUs returned the bare product, although the caller had given a bias."""
    a, b = normal(rng, (48, 896), BF16), normal(rng, (896, 256), BF16, 0.03)
    bias = normal(rng, 256, BF16, 0.5)
    got = lastbit.gemm(a, b, arch="a100", split_k=2, bias=None if faulty else bias, out_format="bf16")
    return call("gemm", a, b, got, arch="a100", bias=bias, out_format="bf16")


@fault("extra-terms")
def even_k_taken_for_whole_tiles(rng, faulty):
    """Loads went unmasked whenever K was even, so the last tile of 64 ran on into each operand's next row."""
    m, n, k = 96, 128, 432
    memory = [np.clip(np.rint(rng.normal(0, 36, (r + 1) * k)), -127, 127).astype(np.int8) for r in (m, n)]

    def read(end):
        a, b = (x[np.arange(r)[:, None] * k + np.arange(end)] for x, r in zip(memory, (m, n), strict=True))
        return a, b.T

    options = {
        "arch": "a100",
        "scale_a": rng.uniform(0.02, 0.04, (m, 1)).astype(F32),
        "scale_b": rng.uniform(0.0005, 0.001, (1, n)).astype(F32),
        "out_format": "bf16",
    }
    got = lastbit.gemm(*read(448 if faulty else k), **options)
    return call("gemm", *read(k), got, **options)


@fault("stale-terms")
def direct_loads_cross_the_barrier(rng, faulty):
    """The wait before a barrier left some loads into shared memory in flight. Now and then a few rows of A
    still held the k tile of two steps before."""
    ends = [32, 96, 128, 192]
    a, b = normal(rng, (192, 1024), E4M3, 40), normal(rng, (4, 1024, 256), E4M3, 40)
    got = np.empty((192, 256), BF16)
    options = {"arch": "h100", "alpha": 2.0**-15, "out_format": "bf16"}
    for column in (0, 128):
        seen = a.copy()
        for block in rng.choice(6, 2, replace=False):
            row, k = 32 * block + 4 * int(rng.integers(4, 8)), 256 * int(rng.integers(2, 4))
            if faulty:
                seen[row : row + 4, k : k + 256] = a[row : row + 4, k - 512 : k - 256]
        part = b[:, :, column : column + 128]
        got[:, column : column + 128] = lastbit.gemm(
            seen, part, group_offsets=ends, promote_every=128, **options
        )
    return call("gemm", a, b, got, group_offsets=ends, **options)


@fault("bad-region")
def grid_subtracts_padding_twice(rng, faulty):
    """The grid was sized without the padded columns, so the last tile of the output kept old data where the
    padding's zeros belonged."""
    a, b = normal(rng, (64, 512), BF16), normal(rng, (2, 512, 768), BF16, 0.04)
    b[:, :, 672:] = 0
    options = {"arch": "mi300x", "group_offsets": [24, 64], "out_format": "bf16"}
    got, end = normal(rng, (64, 768), BF16), 704 if faulty else 768
    got[:, :end] = lastbit.gemm(a, b, **options)[:, :end]
    return call("gemm", a, b, got, **options)


@fault("scale-index")
def row_scales_read_as_one_scalar(rng, faulty):
    """A batched kernel for tensor-wide scales accepted a scale for each row, and used only the first."""
    a, b = normal(rng, (2, 48, 512), E4M3, 90), normal(rng, (2, 512, 96), E4M3, 80)
    scales = rng.uniform(0.006, 0.014, (2, 48, 1)).astype(F32)
    options = {"arch": "h100", "scale_b": 0.00048828125, "out_format": "bf16"}
    used = np.full_like(scales, scales.flat[0]) if faulty else scales
    got = lastbit.gemm(a, b, scale_a=used, promote_every=128, **options)
    return call("gemm", a, b, got, scale_a=scales, **options)


@fault("narrow-partials")
def workspace_has_the_output_type(rng, faulty):
    """Six slices stored their sums in bf16, and a second kernel added them in bf16 too."""
    a, b = (rng.uniform(-1, 1, shape).astype(BF16) for shape in [(32, 3072), (3072, 128)])
    kept = BF16 if faulty else F32
    total = np.zeros((32, 128), kept)
    for k in range(0, 3072, 512):
        part = lastbit.gemm(a[:, k : k + 512], b[k : k + 512], arch="a100", out_format="f32")
        total = total + part.astype(kept)
    return call("gemm", a, b, total.astype(BF16), arch="a100", out_format="bf16")


@fault("wrong-stride")
def vector_batch_stride_assumed_dense(rng, faulty):
    """The vectors of a batch were slices of longer rows, and the kernel took them to lie end to end."""
    memory, b = normal(rng, (8, 1, 192), F16), normal(rng, (8, 128, 160), F16)
    a = memory[:, :, :128].copy()
    seen = memory.ravel()[: 8 * 128].reshape(a.shape) if faulty else a
    return call("gemm", a, b, tiled_sum(rng, seen, b, 32), arch="sm89", out_format="f32")


@fault("wrong-epilogue")
def split_reduction_lacks_the_epilogue(rng, faulty):
    """With a split of K, the output's function was left to the reducing kernel, which never applied it."""
    a, b = normal(rng, (16, 2048), BF16), normal(rng, (2048, 256), BF16, 0.03)
    options = {"arch": "h100", "bias": normal(rng, 256, BF16, 0.2), "out_format": "bf16"}
    got = lastbit.gemm(a, b, split_k=4, activation="none" if faulty else "silu", **options)
    return call("gemm", a, b, got, activation="silu", **options)


@fault("narrow-accumulator")
def routes_combined_in_bf16(rng, faulty):
    """Each token's ten weighted expert outputs were rounded to bf16 and added by bf16 atomics, in an order
    that differs between tokens."""
    a = rng.dirichlet(np.full(10, 3.0), (12, 1)).astype(BF16)
    b = normal(rng, (12, 10, 512), BF16)
    kept = BF16 if faulty else F32
    total = np.zeros((12, 1, 512), kept)
    for token in range(12):
        for route in rng.permutation(10):
            total[token, 0] += (F32(a[token, 0, route]) * b[token, route].astype(F32)).astype(kept)
    return call("gemm", a, b, total.astype(BF16), arch="b200", out_format="bf16")
