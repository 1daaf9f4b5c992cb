"""Faults of matrix products in compilers and libraries."""

import lastbit
import ml_dtypes
import numpy as np
from corpus import call, fault

F16, F32, BF16, E4M3 = np.float16, np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn


def normal(rng, shape, dtype, scale=1.0):
    return (rng.standard_normal(shape) * scale).astype(dtype)


def operands(rng, m, n, k, dtype):
    return normal(rng, (m, k), dtype), normal(rng, (k, n), dtype)


@fault("repeated-terms", "missing-terms")
def fragment_wider_than_k_tile(rng, faulty):
    """The operands' layout was widened beyond the k tile, so two registers loaded the same address.
    Of every four terms, the first two were summed twice and the others never."""
    a, b = operands(rng, 64, 64, 128, BF16)
    k = np.arange(128)
    k = k & ~2 if faulty else k
    return call("gemm", a, b, lastbit.gemm(a[:, k], b[k], arch="a100", out_format="f32"), arch="a100")


@fault("extra-terms")
def addmm_loads_have_no_mask(rng, faulty):
    """No load had a mask, so the last k tile took A from the next row and B from beyond its end."""
    m, n, k = 15, 160, 1000
    a, b = operands(rng, m, n, k, F16)
    bias = normal(rng, n, F16)
    flat = np.concatenate([a.ravel(), normal(rng, 24, F16)])
    longer = np.concatenate([b, normal(rng, (24, n), F16)])
    end = 1024 if faulty else k
    read = flat[np.arange(m)[:, None] * k + np.arange(end)]
    options = dict(arch="a100", out_format="f16", bias=bias)
    return call("gemm", a, b, lastbit.gemm(read, longer[:end], promote_every=64, **options), **options)


@fault("scale-index")
def one_b_scale_for_warp_tile(rng, faulty):
    """B had a scale for each column and block of k, but a warp loaded only one for its 16 columns."""
    a, b = operands(rng, 64, 128, 512, ml_dtypes.float8_e4m3fnuz)
    scale_a = rng.uniform(0.01, 0.03, (64, 4)).astype(F32)
    scale_b = rng.uniform(0.01, 0.03, (4, 128)).astype(F32)
    read = scale_b[:, np.arange(128) // 16 * 16] if faulty else scale_b
    options = dict(arch="mi300x", out_format="bf16", scale_a=scale_a)
    return call("gemm", a, b, lastbit.gemm(a, b, scale_b=read, **options), scale_b=scale_b, **options)


@fault("narrow-accumulator")
def weight_only_inner_loop_sums_in_half(rng, faulty):
    """A kernel for 4-bit weights added every product to one f16 sum, which lost the small ones."""
    a = normal(rng, (16, 2048), F16)
    b = np.clip(np.rint(8 + rng.standard_normal((2048, 64)) * 2.5), 0, 15).astype(np.uint8)
    scales = rng.uniform(0.005, 0.02, (16, 64)).astype(F16)
    weights = ((b.astype(F32) - 8) * np.repeat(scales, 128, 0)).astype(F16).astype(float)
    total = np.zeros((16, 64))
    for k in range(2048):
        total = (total + a[:, k, None].astype(float) * weights[k]).astype(F16 if faulty else F32)
    options = dict(b_format="u4", widen_b="f16", scale_b=scales, zero_b=np.full((16, 64), 8, np.uint8))
    return call("gemm", a, b, total.astype(F16), arch="a100", **options)


@fault("wrong-format")
def signed_nibbles_decoded_as_excess_seven(rng, faulty):
    """The fast decoder subtracted 7 from each nibble, although the weights were in two's complement."""
    a = rng.integers(-127, 128, (16, 512)).astype(np.int8)
    b = np.clip(np.rint(rng.standard_normal((512, 128)) * 3), -8, 7).astype(np.int8)
    read = (b & 15) - np.int8(7) if faulty else b
    got = lastbit.gemm(a, read, arch="sm89")
    return call("gemm", a, b.view(np.uint8) & 15, got, arch="sm89", b_format="s4", widen_b="s8")


@fault("output-rounding")
def each_post_operation_rounds(rng, faulty):
    """The epilogue was a chain of three steps: multiply by alpha over beta, add C, multiply by beta.
    Each step rounded to bf16."""
    a, b = operands(rng, 96, 80, 256, BF16)
    c = normal(rng, (96, 80), BF16, 8)
    alpha, beta = F32(0.6), F32(0.2)
    x = lastbit.gemm(a, b, arch="a100", out_format="f32", split_k=2)
    if faulty:
        x = (x * (alpha / beta)).astype(BF16) + c
        got = (x.astype(F32) * beta).astype(BF16)
    else:
        got = (alpha * x + beta * c.astype(F32)).astype(BF16)
    return call("gemm", a, b, got, arch="a100", c=c, alpha=float(alpha), beta=float(beta))


@fault("narrow-accumulator")
def tiled_kernel_multiply_adds_in_half(rng, faulty):
    """A scalar kernel kept its running sums in the inputs' f16, and rounded after every multiply-add."""
    a, b = normal(rng, (4, 48, 384), F16), normal(rng, (4, 384, 64), F16)
    total = np.zeros((4, 48, 64))
    for k in range(384):
        term = a[:, :, k, None].astype(float) * b[:, None, k].astype(float)
        total = (total + term).astype(F16 if faulty else F32)
    return call("gemm", a, b, total.astype(F16), arch="a100")


@fault("missing-terms")
def leftover_input_features_ignored(rng, faulty):
    """A fully connected kernel for batches of 16 read features in eights, with no loop for the rest."""
    a, b = normal(rng, (16, 300), F16), normal(rng, (300, 96), F16, 0.05)
    bias = normal(rng, 96, F16, 0.1)
    total = np.zeros((16, 96), F32)
    for k in range(0, 296 if faulty else 300, 8):
        total += a[:, k : k + 8].astype(F32) @ b[k : k + 8].astype(F32)
    return call("gemm", a, b, (total + bias).astype(F16), arch="a100", bias=bias)


@fault("missing-terms")
def every_instruction_of_first_tile_clears(rng, faulty):
    """The flag that clears the accumulator went to all four instructions of the first block-scaled
    k tile, so only the last of them counted."""
    a, b = operands(rng, 128, 128, 512, E4M3)
    scale_a = rng.integers(123, 128, (128, 16)).astype(np.uint8)
    scale_b = rng.integers(123, 128, (16, 128)).astype(np.uint8)
    first = 3 if faulty else 0
    options = dict(arch="b200", out_format="f32", scale_format="e8m0")
    got = lastbit.gemm(
        a[:, 32 * first :], b[32 * first :], scale_a=scale_a[:, first:], scale_b=scale_b[first:], **options
    )
    return call("gemm", a, b, got, scale_a=scale_a, scale_b=scale_b, **options)


@fault("scale-index")
def upcast_shares_scale_over_twice_the_values(rng, faulty):
    """A thread held 8 fp4 values of each of four blocks, but changed scale after every 16, as for the
    larger instruction. So blocks 0 to 3 of each tile got the scales 0, 0, 1 and 1."""
    a = normal(rng, (32, 512), F16)
    b = normal(rng, (512, 64), ml_dtypes.float4_e2m1fn, 2)
    scales = rng.integers(121, 126, (16, 64)).astype(np.uint8)
    block = np.arange(16)
    read = scales[block // 4 * 4 + block % 4 // 2] if faulty else scales
    options = dict(arch="mi300x", out_format="f16", widen_b="f16", scale_format="e8m0")
    return call("gemm", a, b, lastbit.gemm(a, b, scale_b=read, **options), scale_b=scales, **options)


@fault("wrong-format")
def offset_nibbles_sign_extended(rng, faulty):
    """The weights were unsigned nibbles about a zero point of 8, and the kernel sign-extended them."""
    a = normal(rng, (8, 512), F16)
    b = np.clip(np.rint(8 + rng.standard_normal((512, 128)) * 2.5), 0, 15).astype(np.uint8)
    scales = rng.uniform(0.005, 0.02, (16, 128)).astype(F16)
    value = (b ^ 8 if faulty else b).astype(F32) - 8
    weights = (value * np.repeat(scales, 32, 0)).astype(F16)
    got = lastbit.gemm(a, weights, arch="mi300x", out_format="f16", split_k=4)
    zeros = np.full((16, 128), 8, np.uint8)
    return call("gemm", a, b, got, arch="mi300x", b_format="u4", widen_b="f16", scale_b=scales, zero_b=zeros)


@fault("wrong-stride")
def tile_view_read_as_dense(rng, faulty):
    """Each k step multiplied a view of half of a shared tile of 16 by 32, but took the leading
    dimension from the view's shape."""
    a, b = operands(rng, 64, 48, 128, F32)
    row, k = np.ogrid[:64, :128]
    inside = row % 16 * (16 if faulty else 32) + k % 32
    read = a[row // 16 * 16 + inside // 32, k // 32 * 32 + inside % 32]
    options = dict(arch="sm89", instruction="fma")
    return call("gemm", a, b, lastbit.gemm(read, b, promote_every=16, **options), **options)


@fault("repeated-terms")
def running_sum_folded_at_every_lane(rng, faulty):
    """A compiler hoisted the warp's reduction out of a loop over four vector lanes, and added each
    thread's running sum, not its new product, to the hoisted total at every lane."""
    a, b = operands(rng, 1, 512, 1024, E4M3)
    terms = (a.astype(F32).T * b.astype(F32)).reshape(8, 32, 4, 512)
    running, total = np.zeros((32, 512), F32), np.zeros(512, F32)
    for step in terms:
        fold = np.zeros((32, 512), F32)
        for lane in range(4):
            running = running + step[:, lane]
            fold += running
        total = (fold if faulty else running).sum(0)
    got = (total[None] * F32(0.125)).astype(BF16)
    return call("gemm", a, b, got, arch="b200", scale_a=0.5, scale_b=0.25)


@fault("permuted-operand")
def warp_tile_starts_inside_swizzle_atom(rng, faulty):
    """B lay in shared memory in atoms of 64 columns, but the second warp group began at column 96.
    Its reads ran over the atom's edge into the next k, in place of the next atom."""
    a, b = operands(rng, 192, 384, 256, F16)
    k, column = np.ogrid[:256, :384]
    n = column % 192
    start = n // 96 * 96 if faulty else 0
    address = (start // 64 + (n - start) // 64) * 4096 + k % 64 * 64 + start % 64 + (n - start) % 64
    read = b[k // 64 * 64 + address % 4096 // 64, column // 192 * 192 + address // 4096 * 64 + address % 64]
    return call("gemm", a, b, lastbit.gemm(a, read, arch="h100", out_format="f16"), arch="h100")


@fault("transposed", "wrong-stride")
def vectors_along_n_of_column_major_b(rng, faulty):
    """A vector-matrix kernel loaded four neighbouring columns of B at once. B was column major, so it
    got four neighbours along k."""
    a, b = operands(rng, 1, 1500, 64, F16)
    k, n = np.ogrid[:64, :1500]
    read = b.T.ravel()[(n // 4 * 4 * 64 + k) // 4 * 4 + n % 4] if faulty else b
    return call("gemm", a, b, (a.astype(F32) @ read.astype(F32)).astype(F16), arch="sm89")


@fault("bad-region")
def batch_beyond_grid_limit_not_launched(rng, faulty):
    """Only the first 65535 matrices of the batch were computed. The rest kept what memory held."""
    a, b = normal(rng, (70000, 2, 4), F32), normal(rng, (70000, 4, 2), F32)
    got = normal(rng, (70000, 2, 2), F32) * (rng.random((70000, 1, 1)) < 0.1)
    end = 65535 if faulty else 70000
    got[:end] = a[:end] @ b[:end]
    return call("gemm", a, b, got, arch="a100", instruction="fma")


@fault("permuted-operand")
def broadcast_batch_index_clamped(rng, faulty):
    """B had fewer batch axes than A. Its index was clamped to its last matrix, where it should wrap."""
    a, b = normal(rng, (2, 4, 24, 48), F32), normal(rng, (4, 48, 32), F32)
    batch = np.arange(8).reshape(2, 4)
    got = a @ b[np.minimum(batch, 3) if faulty else batch % 4]
    return call("gemm", a, b, got, arch="a100", instruction="fma")


@fault("missing-terms")
def split_k_slices_store_without_adding(rng, faulty):
    """The scalar path stored each slice of K where it needed an atomic add, so each tile kept only the
    slice that finished last."""
    a, b = operands(rng, 128, 128, 768, F32)
    parts = np.stack([a[:, k : k + 256] @ b[k : k + 256] for k in (0, 256, 512)])
    last = np.kron(rng.choice(3, (4, 4), p=[0.1, 0.2, 0.7]), np.ones((32, 32), int))
    got = np.take_along_axis(parts, last[None], 0)[0] if faulty else parts.sum(0)
    return call("gemm", a, b, got, arch="mi300x", instruction="fma")


@fault("output-rounding")
def double_epilogue_runs_in_single(rng, faulty):
    """The product was in f64, but the library applied alpha and added C in f32."""
    a, b = operands(rng, 50, 40, 96, np.float64)
    c = normal(rng, (50, 40), np.float64)
    kept = F32 if faulty else np.float64
    got = kept(0.6) * (a @ b).astype(kept) + kept(0.2) * c.astype(kept)
    return call("gemm", a, b, got.astype(np.float64), arch="a100", c=c, alpha=0.6, beta=0.2)


@fault("stale-terms", "constant-factor")
def tuning_runs_stay_in_atomic_output(rng, faulty):
    """Slices of K were added by atomics to an output that was not cleared between launches, so it
    still held the products of two earlier launches on the same operands."""
    a, b = operands(rng, 64, 96, 1024, F16)
    parts = [
        lastbit.gemm(a[:, k : k + 256], b[k : k + 256], arch="mi300x", out_format="f32")
        for k in range(0, 1024, 256)
    ]
    got = np.zeros((64, 96), F32)
    for _ in range(3 if faulty else 1):
        for index in rng.permutation(4):
            got += parts[index]
    return call("gemm", a, b, got, arch="mi300x")


@fault("wrong-epilogue")
def bias_row_lost_before_relu(rng, faulty):
    """The compiled load of a bias of one row gave nothing to the sums, so the ReLU saw the bare product."""
    a, b = operands(rng, 128, 128, 512, F16)
    bias = normal(rng, 128, F16)
    options = dict(arch="a100", out_format="f16", relu=True)
    got = lastbit.gemm(a, b, bias=None if faulty else bias, promote_every=32, **options)
    return call("gemm", a, b, got, bias=bias, **options)
