"""Products of inference and quantisation kernels."""

import lastbit
import ml_dtypes
import numpy as np
from corpus import call, fault

F16, F32, BF16 = np.float16, np.float32, ml_dtypes.bfloat16
E4M3, FNUZ = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz
E2M1, E8M0 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu


def normal(rng, shape, dtype, scale=1.0):
    return (rng.standard_normal(shape) * scale).astype(F32).astype(dtype)


def uniform(rng, shape, low, high, dtype=F32):
    return rng.uniform(low, high, shape).astype(F32).astype(dtype)


def codes4(rng, shape):
    return np.clip(np.rint(rng.normal(7.7, 2.8, shape)), 0, 15).astype(np.uint8)


def codes8(rng, shape):
    return np.clip(np.rint(rng.normal(0, 45, shape)), -127, 127).astype(np.int8)


def view(buffer, shape, strides, offset=0):
    """The elements of a flat buffer that a kernel reads with these strides."""
    return buffer.ravel()[offset + np.tensordot(strides, np.indices(shape), 1)]


def shuffled_sum(rng, a, b, tile=32):
    """An f32 sum over k tiles in a seeded order."""
    a, b = a.astype(F32), b.astype(F32)
    starts = rng.permutation(np.arange(0, a.shape[-1], tile))
    return sum(a[..., k : k + tile] @ b[..., k : k + tile, :] for k in starts)


@fault("zero-point")
def zero_points_not_interleaved(rng, faulty):
    """The repacking of zero points permuted each 64 columns but left out the interleave within a word, which
    the kernel still undid."""
    a, b = normal(rng, (16, 512), F16), codes4(rng, (512, 256))
    scales, zeros = uniform(rng, (4, 256), 0.004, 0.012, F16), rng.integers(5, 11, (4, 256), np.uint8)
    wide, word = np.arange(64).reshape(8, 8).T.ravel(), np.array([0, 2, 4, 6, 1, 3, 5, 7])
    stored = zeros.reshape(-1, 64)[:, wide].reshape(-1, 8)
    if not faulty:
        stored = stored[:, word]
    read = stored[:, np.argsort(word)].reshape(-1, 64)[:, np.argsort(wide)].reshape(4, 256)
    stated = dict(arch="a100", b_format="u4", out_format="f16", scale_b=scales)
    got = lastbit.gemm(a, b, zero_b=read, kernel="marlin", **stated)
    return call("gemm", a, b, got, zero_b=zeros, **stated)


@fault("wrong-stride")
def padded_weight_rows_read_as_dense(rng, faulty):
    """Each weight row was followed by 256 zeros of padding, and the launcher gave K as the row pitch."""
    m, n, k = 32, 256, 1024
    a, w = normal(rng, (m, k), FNUZ, 40), normal(rng, (n, k), FNUZ, 40)
    read = view(np.pad(w, ((0, 0), (0, 256))), (n, k), (k if faulty else k + 256, 1))
    scales = dict(scale_a=uniform(rng, (m, 8), 0.01, 0.03), scale_b=uniform(rng, (8, 2), 4e-4, 9e-4))
    got = lastbit.gemm(a, read.T, arch="mi300x", out_format="bf16", **scales)
    return call("gemm", a, w.T, got, arch="mi300x", **scales)


@fault("scale-layout")
def shuffled_scales_written_with_unpadded_pitch(rng, faulty):
    """Groups of 32 rows of shuffled scales were written at a pitch of the true number of blocks, and read at
    that number rounded up to eight."""
    m, n, blocks, padded = 128, 128, 12, 16
    a = lastbit.quantize(normal(rng, (m, 384), F32) * uniform(rng, (m, 1), 0.3, 3), "mxfp4")
    b = lastbit.quantize(normal(rng, (384, n), F32, 0.05), "mxfp4", axis=-2)
    row, col = np.indices((m, padded))
    inner = col // 8 * 256 + col % 4 * 64 + row % 16 * 4 + col % 8 // 4 * 2 + row % 32 // 16
    codes = np.pad(a.scales.view(np.uint8), ((0, 0), (0, padded - blocks)), constant_values=127)
    buffer = np.zeros(m * padded, np.uint8)
    buffer[row // 32 * 32 * (blocks if faulty else padded) + inner] = codes
    read = buffer[row // 32 * 32 * padded + inner][:, :blocks].copy().view(E8M0)
    got = lastbit.gemm(lastbit.Quantized("mxfp4", a.elements, read), b, arch="b200", out_format="bf16")
    return call("gemm", a, b, got, arch="b200")


@fault("wrong-stride")
def dense_copy_read_with_the_views_pitch(rng, faulty):
    """A strided matrix of quantised blocks was copied to a dense buffer, which was then read with the pitch
    of the original, twice as long."""
    n, k = 64, 256
    a = normal(rng, (16, k), F16)
    codes, scales = codes8(rng, (2 * n, k)), uniform(rng, (2 * n, k // 32), 3e-4, 7e-4, F16)
    rows = np.arange(n) * (2 if faulty else 1)
    weights = codes[rows].astype(F32) * scales[rows].astype(F32).repeat(32, 1)
    got = shuffled_sum(rng, a, weights.T)
    return call("gemm", a, codes[:n].T, got, arch="sm86", scale_b=scales[:n].T)


@fault("scale-index")
def sub_scale_byte_index_not_halved(rng, faulty):
    """Two four-bit sub-scales share a byte, but sub-block i read byte i. The last four of eight read the
    start of the next block."""
    n, blocks = 96, 2
    a = normal(rng, (32, blocks * 256), F16)
    b = (2 * rng.integers(-8, 8, (blocks * 256, n)) + 1).astype(np.int8)
    d = uniform(rng, (n * blocks + 1, 1), 1e-4, 3e-4, F16)
    tail = rng.integers(0, 256, (n * blocks, 4), np.uint8)
    memory = np.hstack([tail, d[1:].view(np.uint8), rng.integers(0, 256, (n * blocks, 2), np.uint8)])
    sub = np.arange(8)

    def scales(index):
        nibbles = memory[:, index] >> (4 * (sub % 2)) & 15
        return (d[:-1].astype(F32) * (1 + 2 * nibbles)).astype(F32).reshape(n, -1).T

    weights = (b * scales(sub if faulty else sub // 2).repeat(32, 0)).astype(F16)
    got = lastbit.gemm(a, weights, arch="sm89")
    return call("gemm", a, b, got, arch="sm89", scale_b=scales(sub // 2))


@fault("narrow-accumulator")
def large_activations_summed_in_f16(rng, faulty):
    """A request for f32 sums was ignored by the quantised product, whose f16 accumulator overflowed on a few
    tokens with very large activations."""
    x = normal(rng, (48, 1024), F32, 30)
    x[[0, 29]] *= 250
    a, b = x.astype(F16), codes4(rng, (1024, 128))
    weights = dict(b_format="u4", scale_b=uniform(rng, (32, 128), 0.03, 0.06, F16), zero_b=8)
    got = lastbit.gemm(a, b, arch="sm86", acc_format="f16" if faulty else "f32", **weights)
    return call("gemm", a, b, got.astype(F32), arch="sm86", acc_format="f32", **weights)


@fault("stale-terms")
def atomics_add_to_last_replays_output(rng, faulty):
    """The slices' sums were added to an output that was never cleared, and still held the result for the
    tokens of the step before."""
    a, before = normal(rng, (8, 1024), BF16), normal(rng, (8, 1024), BF16)
    b = normal(rng, (1024, 256), E2M1, 2)
    stated = dict(arch="sm120", scale_b=uniform(rng, (64, 256), 0.02, 0.06, E4M3), out_format="bf16")
    old = dict(c=lastbit.gemm(before, b, **stated)) if faulty else {}
    got = lastbit.gemm(a, b, split_k=2, **old, **stated)
    return call("gemm", a, b, got, **stated)


@fault("bad-region", "stale-terms")
def dirty_counter_skips_the_reduction(rng, faulty):
    """Other work overwrote the arrival counters of a split product. No slice saw itself as the last, so the
    output kept its old contents."""
    a, b = normal(rng, (16, 2048), FNUZ, 40), normal(rng, (2048, 256), FNUZ, 40)
    scales = dict(scale_a=uniform(rng, (16, 1), 0.01, 0.03), scale_b=uniform(rng, (1, 256), 4e-4, 9e-4))
    old = normal(rng, (16, 256), BF16)
    got = lastbit.gemm(a, b, arch="mi300x", out_format="bf16", split_k=4, **scales)
    return call("gemm", a, b, old if faulty else got, arch="mi300x", **scales)


@fault("permuted-output")
def tile_stored_one_round_ahead(rng, faulty):
    """A persistent block stored each tile at the place of the next tile that it would compute. The first
    round of tiles was never written."""
    a, b = normal(rng, (512, 128), BF16), normal(rng, (128, 512), BF16, 0.05)
    right = lastbit.gemm(a, b, arch="h100", out_format="bf16")
    got, blocks = normal(rng, right.shape, BF16), 3

    def place(tile):
        return np.s_[tile % 4 * 128 : tile % 4 * 128 + 128, tile // 4 * 128 : tile // 4 * 128 + 128]

    for tile in range(16):
        target = tile + blocks * faulty
        if target < 16:
            got[place(target)] = right[place(tile)]
    return call("gemm", a, b, got, arch="h100")


@fault("wrong-format")
def f32_product_runs_in_tf32(rng, faulty):
    """A replacement for a full-precision linear layer left its dot at the default precision, so both operands
    were cut to tf32."""
    a, b = normal(rng, (64, 768), F32), normal(rng, (768, 128), F32, 0.03)
    unit = dict(tf32="truncate") if faulty else dict(instruction="fma")
    return call("gemm", a, b, lastbit.gemm(a, b, arch="a100", **unit), arch="a100", instruction="fma")


@fault("scale-layout", "scale-index")
def group_scales_shuffled_as_channel_scales(rng, faulty):
    """The repacking was given the wrong K and took the weights to have one group. It shuffled the scales'
    columns for that case, and the kernel undid the shuffle for many groups."""
    a, b = normal(rng, (48, 512), BF16), codes4(rng, (4, 512, 128))
    scales = uniform(rng, (4, 4, 128), 0.003, 0.012, BF16)
    many = np.arange(64).reshape(8, 8).T.ravel()
    one = np.array([2 * i + j for i in range(4) for j in (0, 1, 8, 9, 16, 17, 24, 25)])
    order = one if faulty else many
    read = scales.reshape(-1, len(order))[:, order].reshape(-1, 64)[:, np.argsort(many)].reshape(scales.shape)
    stated = dict(arch="h100", b_format="u4", zero_b=8, group_offsets=[9, 25, 30, 48], out_format="bf16")
    got = lastbit.gemm(a, b, scale_b=read, instruction="mma", split_k=2, **stated)
    return call("gemm", a, b, got, scale_b=scales, **stated)


@fault("wrong-epilogue")
def experts_use_the_exact_gelu(rng, faulty):
    """The experts had no tanh form of GELU, so the form with the error function ran in its place."""
    a, b = normal(rng, (64, 512), BF16), normal(rng, (4, 512, 128), BF16, 0.06)
    stated = dict(arch="h100", group_offsets=[20, 27, 50, 64], out_format="bf16")
    got = lastbit.gemm(a, b, activation="gelu" if faulty else "gelu-tanh", activation_input="cast", **stated)
    return call("gemm", a, b, got, activation="gelu-tanh", **stated)


@fault("permuted-operand")
def cluster_pairs_share_the_wrong_weight_tile(rng, faulty):
    """A group with an odd number of tiles shifted the pairs of blocks in the next group. The second block of
    a pair received its partner's tile of B, even where it needed another."""
    a, b = normal(rng, (2, 192, 256), BF16), normal(rng, (2, 256, 360), BF16)
    got = lastbit.gemm(a, b, arch="h100")
    right = got.copy()
    for tile in range(2, 15, 2) if faulty else ():
        rows, own, partner = slice(tile % 3 * 64, tile % 3 * 64 + 64), tile // 3 * 72, (tile - 1) // 3 * 72
        got[1, rows, own : own + 72] = right[1, rows, partner : partner + 72]
    return call("gemm", a, b, got, arch="h100")


@fault("scale-index", "zero-point")
def batch_moves_the_scales_by_a_row(rng, faulty):
    """The row pitch of the scales and offsets was passed as their batch stride, so sequence z took those of
    the output channel z further on."""
    n = 128
    a, b = normal(rng, (4, 8, 512), F16), codes4(rng, (512, n))
    scales, zeros = uniform(rng, (8, n + 3), 0.004, 0.012, F16), rng.integers(6, 10, (8, n + 3), np.uint8)
    shifts = np.arange(4) * faulty
    weights = [
        (b.astype(F32) - zeros[:, z : z + n].repeat(64, 0)) * scales[:, z : z + n].repeat(64, 0)
        for z in shifts
    ]
    got = shuffled_sum(rng, a, np.stack(weights).astype(F16)).astype(F16)
    return call("gemm", a, b, got, arch="a100", b_format="u4", scale_b=scales[:, :n], zero_b=zeros[:, :n])


@fault("narrow-accumulator", "overflow-policy")
def integer_sums_pass_through_eight_bits(rng, faulty):
    """The result of an int8 product was given the inputs' type, so every sum wrapped to eight bits."""
    a, b = codes8(rng, (128, 128)), codes8(rng, (128, 128))
    got = lastbit.gemm(a, b, arch="sm89")
    return call("gemm", a, b, got.astype(np.int8).astype(np.int32) if faulty else got, arch="sm89")


@fault("wrong-epilogue", "constant-factor")
def global_activation_scale_not_folded_in(rng, faulty):
    """One path passed on the weights' factor alone, without dividing it by the activations' global scale."""
    a, b = normal(rng, (64, 512), E2M1, 2), normal(rng, (512, 128), E2M1, 2)
    scales = dict(scale_a=uniform(rng, (64, 32), 8, 40, E4M3), scale_b=uniform(rng, (32, 128), 90, 400, E4M3))
    weights = F32(4.1e-5)
    alpha = float(weights / F32(47.3))
    stated = dict(arch="b200", out_format="bf16", **scales)
    got = lastbit.gemm(a, b, alpha=float(weights) if faulty else alpha, split_k=2, **stated)
    return call("gemm", a, b, got, alpha=alpha, **stated)


@fault("wrong-stride")
def batch_stride_from_an_axis_of_one(rng, faulty):
    """The distance between matrices was taken from a permuted axis of length one, whose stride is one row.
    Each matrix of weights therefore began one row after the one before."""
    a, w = normal(rng, (3, 16, 256), F16), normal(rng, (3, 64, 256), F16)
    read = view(w, w.shape, (256 if faulty else 64 * 256, 256, 1))
    got = lastbit.gemm(a, read, arch="sm89", transpose_b=True, split_k=2)
    return call("gemm", a, w, got, arch="sm89", transpose_b=True)
