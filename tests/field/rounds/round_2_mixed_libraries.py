"""Products and convolutions of compilers and libraries."""

import lastbit
import numpy as np
from corpus import call, fault
from rounds.round_2_mixed import BF16, F16, F32, codes, expert_rows, normal, scales, tiled_sum, widened


@fault("bad-region")
def persistent_loop_drops_last_column_group(rng, faulty):
    """Tiles were walked in groups of eight columns, and the number of groups was rounded down. The tiles of
    the partial group kept what the allocation held."""
    a, b = normal(rng, (96, 256), F16), normal(rng, (256, 352), F16)
    got = normal(rng, (96, 352), F16, 3)
    end = 11 // 8 * 8 * 32 if faulty else 352
    got[:, :end] = lastbit.gemm(a, b[:, :end], arch="h100", out_format="f16")
    return call("gemm", a, b, got, arch="h100")


@fault("wrong-epilogue", "constant-factor")
def unfusing_drops_alpha_and_beta(rng, faulty):
    """To fuse an activation, a pass split the product from its addend and forgot alpha and beta, which were
    both one half."""
    a, b, c = normal(rng, (96, 160), F32), normal(rng, (160, 80), F32, 0.1), normal(rng, 80, F32)
    factor = F32(1 if faulty else 0.5)
    got = np.maximum(factor * tiled_sum(rng, a, b, 32) + factor * c, 0)
    return call("gemm", a, b, got, arch="a100", instruction="fma", c=c, alpha=0.5, beta=0.5, relu=True)


@fault("bias")
def vector_store_takes_a_scalar_bias(rng, faulty):
    """The shader stored four columns at a time but read the bias as a scalar at the vector's index, so four
    neighbours shared the bias of column n / 4."""
    a, b, bias = normal(rng, (196, 96), F32), normal(rng, (96, 64), F32, 0.1), normal(rng, 64, F32, 0.5)
    used = bias[np.arange(64) // 4] if faulty else bias
    got = lastbit.gemm(a, b, arch="sm86", instruction="fma", bias=used)
    return call("gemm", a, b, got, arch="sm86", instruction="fma", bias=bias)


@fault("narrow-accumulator")
def four_bit_shader_sums_in_its_output_type(rng, faulty):
    """A weight-only shader kept its running sums in the output's type, f16, adding eight terms at a time."""
    a, q, s = normal(rng, (8, 1536), F16, 4), codes(rng, (1536, 128), 4), scales(rng, (48, 128), 0.02, F16)
    x, w = a.astype(F32), widened(q, s, F16).astype(F32)
    total = np.zeros((8, 128), F16 if faulty else F32)
    for k in range(0, 1536, 8):
        total += (x[:, k : k + 8] @ w[k : k + 8]).astype(total.dtype)
    stored = (q + 8).astype(np.uint8)
    return call("gemm", a, stored, total.astype(F16), arch="sm86", b_format="u4", zero_b=8, scale_b=s)


def ragged_experts(rng):
    a, q, s = normal(rng, (80, 224), F16), codes(rng, (3, 224, 128), 4), scales(rng, (3, 7, 128), 0.01, F16)
    ends = [24, 59, 80]
    options = dict(arch="a100", b_format="u4", zero_b=8, scale_b=s, group_offsets=ends)
    return a, (q + 8).astype(np.uint8), widened(q, s, F16), ends, options


@fault("extra-terms")
def tail_of_a_meets_old_weight_tile(rng, faulty):
    """In the last, half-filled k tile, A's load was bounded by the tile and ran into its next row. Those
    values met the weights that the previous tile had left in shared memory."""
    a, stored, w, ends, options = ragged_experts(rng)
    memory = np.concatenate([a.ravel(), normal(rng, 32, F16)])
    if faulty:
        w = np.concatenate([w, w[:, 160:192]], axis=1)
    x = memory[np.arange(80)[:, None] * 224 + np.arange(w.shape[1])]
    got = lastbit.gemm(x, w, arch="a100", group_offsets=ends, out_format="f16")
    return call("gemm", a, stored, got, **options)


@fault("missing-terms")
def tail_mask_applied_to_columns(rng, faulty):
    """The loader of the last k tile compared a weight's column with the number of remaining terms. The upper
    32 columns of every 64 lost their last 32 terms."""
    a, stored, w, ends, options = ragged_experts(rng)
    if faulty:
        w[:, 192:, np.arange(128) % 64 >= 32] = 0
    got = np.concatenate([tiled_sum(rng, a[rows], w[g]) for g, rows in enumerate(expert_rows(ends))])
    return call("gemm", a, stored, got.astype(F16), **options)


@fault("bad-region")
def split_vector_grid_rounds_columns_down(rng, faulty):
    """The grid of a split matrix-vector product had N // 64 blocks. The last 32 columns of the partial sums
    were never written, and the reduction passed on the fresh buffer's zeros."""
    a, q, s = normal(rng, (1, 2048), F16), codes(rng, (2048, 224), 4), scales(rng, (64, 224), 0.01, F16)
    got = np.zeros((1, 224), F16)
    end = 192 if faulty else 224
    got[:, :end] = lastbit.gemm(a, widened(q, s, F16)[:, :end], arch="a100", out_format="f16", split_k=8)
    return call("gemm", a, (q + 8).astype(np.uint8), got, arch="a100", b_format="u4", zero_b=8, scale_b=s)


@fault("wrong-epilogue", "bias")
def shared_tiles_skip_the_bias(rng, faulty):
    """Whole tiles got the bias, but the code that merges the pieces of a stream-K tile did not add it."""
    a, b, bias = normal(rng, (192, 512), F16), normal(rng, (512, 256), F16, 0.05), normal(rng, 256, F16)
    got = np.empty((192, 256), F16)
    for tile in range(12):
        rows, columns = slice(tile // 4 * 64, tile // 4 * 64 + 64), slice(tile % 4 * 64, tile % 4 * 64 + 64)
        shared = tile >= 9
        sums = lastbit.gemm(a[rows], b[:, columns], arch="mi300x", split_k=3 if shared else 1)
        got[rows, columns] = sums if shared and faulty else sums + bias[columns].astype(F32)
    return call("gemm", a, b, got, arch="mi300x", bias=bias)


@fault("stale-terms", "extra-terms")
def partial_store_never_advances_its_registers(rng, faulty):
    """A stream-K worker wrote its partial tile in four batches, each from the registers of the first. The
    owner added the first 16 rows' partial sums to all 64 rows."""
    a, b = normal(rng, (192, 1024), F32), normal(rng, (1024, 128), F32)
    own = lastbit.gemm(a[:, :512], b[:512], arch="mi300x", instruction="fma")
    peer = lastbit.gemm(a[:, 512:], b[512:], arch="mi300x", instruction="fma")
    rows = np.arange(192)
    got = own + peer[rows // 64 * 64 + rows % 16 if faulty else rows]
    return call("gemm", a, b, got, arch="mi300x", instruction="fma")


@fault("stale-terms")
def register_product_ignores_request_to_clear(rng, faulty):
    """With both operands in registers, the flag that clears the accumulator was ignored. The sums started
    from the fragment's earlier contents."""
    a, b, earlier = normal(rng, (64, 64), F16), normal(rng, (64, 64), F16), normal(rng, (64, 64), F32, 8)
    got = lastbit.gemm(a, b, arch="sm89", acc_init=earlier if faulty else None)
    return call("gemm", a, b, got, arch="sm89")


@fault("wrong-format")
def upcast_operand_sends_exact_dot_to_tf32(rng, faulty):
    """Full f32 precision was asked for, but since A had been widened from bf16 the compiler chose the tf32
    unit, which drops B's low bits."""
    a, b = normal(rng, (64, 128), BF16).astype(F32), normal(rng, (128, 64), F32)
    unit = dict(format="tf32") if faulty else dict(instruction="fma")
    return call("gemm", a, b, lastbit.gemm(a, b, arch="h100", **unit), arch="h100", instruction="fma")


@fault("bad-region")
def odd_width_store_lands_in_next_row(rng, faulty):
    """Each block computed two outputs and did not test the second against an odd N. The surplus one, made
    from memory past the weights, overwrote the first output of the next row."""
    a, q, s = normal(rng, (4, 512), F16), codes(rng, (512, 258), 4), scales(rng, (16, 258), 0.01, F16)
    sums = tiled_sum(rng, a, widened(q, s, F16))
    got = sums[:, :257].copy()
    if faulty:
        got[1:, 0] = sums[:-1, 257]
    stored = (q[:, :257] + 8).astype(np.uint8)
    return call("gemm", a, stored, got, arch="gfx1100", b_format="u4", zero_b=8, scale_b=s[:, :257].copy())


@fault("wrong-stride")
def expert_stride_counts_blocks_of_another_size(rng, faulty):
    """The distance between experts was counted in blocks of 256 weights, for a format with blocks of 32.
    Each expert began an eighth of a matrix after the one before."""
    n, k, ends = 128, 256, [3, 8, 10, 16]
    a, q, s = normal(rng, (16, k), F16), codes(rng, (4, k, n), 8), scales(rng, (4, 8, n), 5e-4, F16)
    blocks = widened(q, s, F16).transpose(0, 2, 1).reshape(-1, 32)
    stride = n * k // (256 if faulty else 32)
    got = np.empty((16, n), F32)
    for g, rows in enumerate(expert_rows(ends)):
        got[rows] = tiled_sum(rng, a[rows], blocks[g * stride :][: n * k // 32].reshape(n, k).T)
    return call("gemm", a, q, got, arch="sm89", scale_b=s, group_offsets=ends)


@fault("wrong-stride")
def view_offset_of_activations_ignored(rng, faulty):
    """A was the later rows of a longer sequence, and the quantised product read from the buffer's start."""
    sequence = normal(rng, (24 + 96, 256), F16)
    q, s = codes(rng, (256, 128), 8), scales(rng, (8, 128), 5e-4, F16)
    a = sequence[24:]
    got = lastbit.gemm(sequence[:96] if faulty else a, widened(q, s, F16), arch="a100")
    return call("gemm", a, q, got, arch="a100", scale_b=s)


@fault("wrong-stride")
def filter_rows_padded_for_another_shader(rng, faulty):
    """Each row of a 3x3 filter was padded to four values for a special shader, but grouped convolutions ran
    the general one, which read the buffer as dense."""
    x, w = normal(rng, (1, 16, 20, 20), F32), normal(rng, (16, 4, 3, 3), F32, 0.2)
    used = np.pad(w, [(0, 0)] * 3 + [(0, 1)]).ravel()[: w.size].reshape(w.shape) if faulty else w
    options = dict(arch="sm86", instruction="fma", groups=4, pad=1)
    return call("conv", x, w, lastbit.conv(x, used, k_order="crs", **options), **options)


@fault("extra-terms")
def lanes_sum_all_groups_of_their_subgroup(rng, faulty):
    """Four groups of four filters shared 16 lanes. Every lane summed during each group's turn, so it also
    applied its filter to the channels of the other three."""
    x, w = normal(rng, (1, 128, 14, 14), F16), normal(rng, (32, 16, 3, 3), F16, 0.1)
    used, groups = (np.tile(w, (1, 4, 1, 1)), 2) if faulty else (w, 8)
    got = lastbit.conv(x, used, arch="a100", groups=groups, pad=1, out_format="f16", k_order="crs")
    return call("conv", x, w, got, arch="a100", groups=8, pad=1)


@fault("missing-terms", "extra-terms")
def strided_gradient_miscounts_taps_per_phase(rng, faulty):
    """Seven taps at stride 3 were dealt to the phases as 3, 3 and 1 instead of 3, 2 and 2. Tap 5 was lost,
    and an eighth tap was read from the next filter in memory."""
    dy, w = normal(rng, (4, 32, 3, 14), F16), normal(rng, (32, 32, 7, 1), F16, 0.1)
    memory = np.concatenate([w.ravel(), normal(rng, 1, F16, 0.1)])
    used = w
    if faulty:
        used = memory[np.arange(32 * 32)[:, None] * 7 + np.arange(8)].reshape(32, 32, 8, 1)
        used[:, :, 5] = 0
    options = dict(arch="gfx908", direction="dgrad", stride=(3, 1), size=(14, 14))
    return call("conv", dy, w, lastbit.conv(dy, used, out_format="f16", **options), **options)


@fault("wrong-stride", "permuted-operand")
def transposed_conv_reads_weights_at_input_offset(rng, faulty):
    """With seven channels, the first four weights of a tap were read at the input's offset, and the other
    three inputs were added with no weight at all."""
    dy, w = normal(rng, (1, 6, 6, 7), F32), normal(rng, (7, 3, 3, 8), F32, 0.2)
    memory = w.transpose(1, 2, 3, 0).ravel()
    got = np.zeros((1, 13, 13, 8), F32)
    for i, j, r, s in np.ndindex(6, 6, 3, 3):
        used = w[:, r, s].copy()
        if faulty:
            used[:4] = memory[(i * 6 + j) * 7 :][:4, None]
            used[4:] = 1
        got[0, 2 * i + r, 2 * j + s] += dy[0, i, j] @ used
    return call(
        "conv", dy, w, got, arch="sm86", instruction="fma", layout="nhwc", direction="dgrad", stride=2
    )
