"""Products of compilers and libraries."""

import lastbit
import numpy as np
from corpus import call, fault
from rounds.round_5_mixed5 import BF16, E2M1, E4M3, F16, F32, codes4, normal, shuffled_sum, uniform, view


@fault("repeated-terms", "extra-terms")
def slices_shorter_than_the_k_tile(rng, faulty):
    """Each of four slices had 16 terms, but the kernel always summed a tile of 32. The next slice was summed
    as well, and the last one ran on into the next row."""
    m, n, k = 48, 128, 64
    x, w = normal(rng, (m + 1, k), F16), normal(rng, (n + 1, k), E2M1, 2)
    scales = uniform(rng, (n + 1, 4), 0.02, 0.09, E4M3)
    wide = w.astype(F32) * scales.astype(F32).repeat(16, 1)
    length = 32 if faulty else 16
    got = sum(
        view(x, (m, length), (k, 1), start).astype(F32) @ view(wide, (length, n), (1, k), start)
        for start in range(0, k, 16)
    )
    return call("gemm", x[:m], w[:n].T, got.astype(F16), arch="a100", scale_b=scales[:n].T)


@fault("stale-terms")
def empty_group_stores_the_old_accumulator(rng, faulty):
    """Only the first instruction of a tile cleared the accumulator, so a group with no terms stored the sums
    of the tile before. The groups are stated as a batch, padded with zeros."""
    a, b = normal(rng, (5, 64, 128), BF16), normal(rng, (5, 128, 64), BF16)
    for group, length in enumerate([64, 128, 0, 96, 32]):
        a[group, :, length:], b[group, length:] = 0, 0
    got = lastbit.gemm(a, b, arch="b200", out_format="bf16")
    if faulty:
        got[2] = got[1]
    return call("gemm", a, b, got, arch="b200")


@fault("wrong-stride")
def region_offsets_exchanged(rng, faulty):
    """A transposed operand was a region of a larger tile, and its row and column offsets were exchanged."""
    a, tile = normal(rng, (32, 64), F16), normal(rng, (96, 96), F16)
    w = tile[8:72, 24:88]
    got = shuffled_sum(rng, a, (tile[24:88, 8:72] if faulty else w).T, 8)
    return call("gemm", a, w, got, arch="a100", transpose_b=True)


@fault("bias", "wrong-epilogue")
def matrix_addend_read_as_one_row(rng, faulty):
    """The addend was indexed by the column alone, so a full matrix had its first row added to every row."""
    a, b, c = normal(rng, (96, 320), F16), normal(rng, (320, 160), F16, 0.1), normal(rng, (96, 160), F16)
    stated = dict(arch="a100", alpha=0.75, beta=1.5, out_format="f16")
    got = lastbit.gemm(a, b, c=c[:1] if faulty else c, **stated)
    return call("gemm", a, b, got, c=c, **stated)


@fault("extra-terms")
def long_sum_reads_past_each_matrix(rng, faulty):
    """With a very long K the last tile was not clipped, so one term too many was summed from the memory that
    follows each row of A and each matrix of B."""
    m, n, k = 16, 16, 32767
    a, b = normal(rng, (3, m, k), F32), normal(rng, (3, k, n), F32)
    length = k + faulty
    left, right = view(a, (2, m, length), (m * k, k, 1)), view(b, (2, length, n), (k * n, n, 1))
    got = lastbit.gemm(left, right, arch="a100", instruction="fma")
    return call("gemm", a[:2], b[:2], got, arch="a100", instruction="fma")


@fault("permuted-operand", "wrong-stride")
def flat_index_wraps_to_the_first_batches(rng, faulty):
    """The flat index into A wrapped around, so the last batches read the first matrices of A again. The index
    is narrowed here to 16 bits."""
    a, b = normal(rng, (18, 64, 64), F32), normal(rng, (18, 64, 32), F32)
    index = np.arange(a.size).reshape(a.shape)
    got = shuffled_sum(rng, a.ravel()[index % 2**16 if faulty else index], b, 16)
    return call("gemm", a, b, got, arch="a100", instruction="fma")


@fault("scale-index")
def scales_follow_the_launch_coordinates(rng, faulty):
    """The operands followed the swizzled tile coordinates, but the block scales were indexed by the raw ones,
    partly past their end."""
    a, b = normal(rng, (256, 256), E4M3, 60), normal(rng, (256, 256), E4M3, 60)
    scale_a, scale_b = uniform(rng, (4, 2), 0.005, 0.03), uniform(rng, (2, 2), 3e-4, 2e-3)
    got = np.empty((256, 256), BF16)
    for x in range(8):
        row, col = x // 2, x % 2
        i, j = (x // 2, 0) if faulty else (row // 2, col)
        rows, cols = slice(row * 64, row * 64 + 64), slice(col * 128, col * 128 + 128)
        scales = dict(scale_a=scale_a[[i] * 64], scale_b=scale_b[:, [j] * 128])
        got[rows, cols] = lastbit.gemm(a[rows], b[:, cols], arch="sm89", out_format="bf16", **scales)
    return call("gemm", a, b, got, arch="sm89", scale_a=scale_a[:2], scale_b=scale_b)


@fault("missing-terms")
def prefetch_cursor_hides_the_tail(rng, faulty):
    """The test for a tail of K used the cursor of the prefetch, which ran past the end. The last 128 terms
    of a block-scaled matrix-vector product were never summed."""
    a, b = normal(rng, (512, 1152), E2M1, 2), normal(rng, (1152, 1), E2M1, 2)
    scale_a, scale_b = uniform(rng, (512, 72), 0.25, 2, E4M3), uniform(rng, (72, 1), 0.25, 2, E4M3)
    left = a.astype(F32) * scale_a.astype(F32).repeat(16, 1)
    right = b.astype(F32) * scale_b.astype(F32).repeat(16, 0)
    end = 1024 if faulty else 1152
    got = shuffled_sum(rng, left[:, :end], right[:end]).astype(BF16)
    return call("gemm", a, b, got, arch="sm120", scale_a=scale_a, scale_b=scale_b)


@fault("repeated-terms", "constant-factor")
def short_k_repeated_to_fill_the_fragment(rng, faulty):
    """In a mixed-precision dot, a tile of 16 terms was doubled to fill a fragment of 32, and both halves were
    multiplied."""
    a, b = normal(rng, (64, 128), F16), normal(rng, (128, 64), E4M3).astype(F16)
    terms = np.arange(128).reshape(-1, 16).repeat(2 if faulty else 1, 0).ravel()
    return call("gemm", a, b, lastbit.gemm(a[:, terms], b[terms], arch="a100"), arch="a100")


@fault("transposed", "zero-point")
def column_major_kernel_without_default_zero(rng, faulty):
    """The kernel read A and wrote the result column-major although both were row-major. It also took absent
    zero points for 0, where the middle code was meant."""
    m, n, k = 24, 96, 256
    a, b = normal(rng, (m, k), F16), codes4(rng, (k, n))
    stated = dict(arch="gfx1100", b_format="u4", scale_b=uniform(rng, (8, n), 0.004, 0.012, F16))
    got = lastbit.gemm(
        a.reshape(k, m).T if faulty else a, b, zero_b=0 if faulty else 8, out_format="f16", **stated
    )
    return call("gemm", a, b, got.T.reshape(m, n) if faulty else got, zero_b=8, **stated)


@fault("stale-terms")
def shared_tile_refilled_under_the_slower_warps(rng, faulty):
    """Two warp groups shared one buffer for A with no barrier at the end of the loop. The faster one loaded
    the next tile while the slower one still had part of this one to read."""
    a, b = normal(rng, (128, 256), F16), normal(rng, (256, 128), F16)
    seen = a.copy()
    if faulty:
        seen[64:, 32:64], seen[64:, 176:192] = a[64:, 96:128], a[64:, 240:256]
    halves = [(a, b[:, :64]), (seen, b[:, 64:])]
    got = np.hstack([lastbit.gemm(x, y, arch="h100", out_format="f16") for x, y in halves])
    return call("gemm", a, b, got, arch="h100")


@fault("permuted-output")
def lanes_taken_for_rows(rng, faulty):
    """The store took a lane's number for the row of the accumulator, where it is the column, so every tile of
    16 by 16 was transposed in place."""
    a, b = normal(rng, (64, 256), F16), normal(rng, (256, 96), F16)
    got = lastbit.gemm(a, b, arch="gfx1201", promote_every=64)
    if faulty:
        got = got.reshape(4, 16, 6, 16).transpose(0, 3, 2, 1).reshape(64, 96)
    return call("gemm", a, b, got, arch="gfx1201")


@fault("scale-index")
def tensor_scales_read_as_vectors(rng, faulty):
    """The template for row scales was chosen for single scales too, so every row and column but the first was
    scaled by whatever followed them in memory."""
    a, b = normal(rng, (64, 512), E4M3, 60), normal(rng, (512, 96), E4M3, 60)
    rows, cols = normal(rng, (64, 1), F32), normal(rng, (1, 96), F32)
    rows[0], cols[:, 0] = 0.0113, 0.00071
    scales = dict(scale_a=rows[:1], scale_b=cols[:, :1])
    read = dict(scale_a=rows, scale_b=cols) if faulty else scales
    got = lastbit.gemm(a, b, arch="h100", out_format="bf16", promote_every=128, **read)
    return call("gemm", a, b, got, arch="h100", **scales)


@fault("wrong-epilogue", "constant-factor")
def output_scale_never_passed_on(rng, faulty):
    """The scale for an fp8 result was checked and then dropped, so the result was cast without it."""
    a, b = normal(rng, (64, 512), E4M3, 60), normal(rng, (512, 128), E4M3, 60)
    stated = dict(arch="h100", scale_a=F32([0.0171]), scale_b=F32([0.0043]), out_format="e4m3")
    got = lastbit.gemm(a, b, kernel="cublaslt", out_scale=None if faulty else 0.5, **stated)
    return call("gemm", a, b, got, out_scale=0.5, **stated)


@fault("wrong-stride")
def padding_between_sequences_ignored(rng, faulty):
    """An input of three axes had padding rows after each sequence, but the kernel merged the first two axes
    and stepped through them with one pitch."""
    a, b = normal(rng, (3, 20, 256), F16), normal(rng, (256, 128), F16, 0.05)
    read = view(np.pad(a, ((0, 0), (0, 2), (0, 0))), a.shape, ((20 if faulty else 22) * 256, 256, 1))
    return call("gemm", a, b, shuffled_sum(rng, read, b).astype(F16), arch="a100")
