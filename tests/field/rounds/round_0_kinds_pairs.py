"""Kernels with two faults of different kinds at once."""

import numpy as np
from corpus import fault
from rounds.round_0_kinds import (
    F32,
    blockwise,
    dense,
    grouped,
    integers,
    microscaled,
    narrow,
    normal,
    power_of_two,
    read_swizzled,
    scales,
    span,
    strided,
    weight_only,
)
from rounds.round_0_kinds_epilogue import plus_zero_times, uninitialised
from rounds.round_0_kinds_terms import run_on, stale


@fault("nibble-order", "zero-point")
def nibbles_exchanged_and_zeros_raised(rng, faulty):
    """Neighbours along k were exchanged in B, and each zero point was one too high."""
    p, _, z = weight_only(rng, "sm89", "bf16", 8, 160, 512, 64, {"split_k": 2})
    return p.call(p.run(b=p.b[np.arange(512) ^ faulty], zero_b=z + np.uint8(faulty)))


@fault("scale-layout", "nibble-order")
def plain_a_scales_and_exchanged_b_nibbles(rng, faulty):
    """A's plain scales were read as swizzled, and B's bytes were unpacked high half first."""
    p, sa, _ = microscaled(rng, "b200", "e2m1", 128, 72, 256)
    return p.call(p.run(b=p.b[np.arange(256) ^ faulty], scale_a=read_swizzled(sa) if faulty else sa))


@fault("bias", "narrow-partials")
def slices_add_the_bias_and_merge_in_bf16(rng, faulty):
    """Each of four slices added the bias, and then added its result to the bf16 output."""
    bias = normal(rng, "bf16", 120)
    p, got = dense(rng, "a100", "bf16", "bf16", 16, 120, 1024, bias=bias), np.zeros((16, 120), F32)
    fmt = "bf16" if faulty else "f32"
    for i in rng.permutation(4):
        part = p.run(
            p.a[:, span(i, 256)], p.b[span(i, 256)], bias=bias if faulty or i == 0 else None, out_format=fmt
        )
        got = narrow(got + part.astype(F32), fmt).astype(F32)
    return p.call(narrow(got, "bf16"))


@fault("stale-terms", "permuted-output")
def stale_tile_and_exchanged_columns(rng, faulty):
    """One tile read an old stage of B, and two blocks of 16 columns elsewhere were exchanged."""
    p = dense(rng, "h100", "f16", "f16", 128, 192, 512, {"split_k": 2})
    got, where = p.run(), (span(rng.integers(2), 64), span(2, 64))
    got[where] = p.run(b=p.b[stale(512, 64, rng.choice([2, 3, 6, 7]), 2 * faulty)])[where]
    blocks, two = np.arange(192).reshape(12, 16), rng.choice(8, 2, replace=False)
    blocks[two] = blocks[np.roll(two, int(faulty))]
    return p.call(got[:, blocks.ravel()])


@fault("scale-index", "rounded-scales")
def b_scales_stuck_and_a_scales_raised(rng, faulty):
    """B's scale stayed at the first block of k, and A's scales were raised to powers of two."""
    p, sa, sb = blockwise(rng, "h100", 40, 384, 512)
    return p.call(p.run(scale_a=power_of_two(sa, np.ceil), scale_b=sb[[0] * 4]) if faulty else p.run())


@fault("extra-terms", "bias")
def unmasked_tail_and_doubled_bias(rng, faulty):
    """The last tile ran 24 terms past K, and the bias was added twice."""
    bias = normal(rng, "f32", 68)
    p = dense(rng, "gfx90a", "f16", "f16", 54, 68, 232, {"promote_every": 64}, bias=bias)
    return p.call(p.run(*run_on(rng, p, "f16", 24 * faulty), bias=bias * (1 + faulty)))


@fault("wrong-stride", "wrong-epilogue")
def short_a_pitch_and_beta_zero_reads_c(rng, faulty):
    """A's rows were read N apart, and an uninitialised C was multiplied by a beta of zero."""
    c = uninitialised(rng, "f16", 44, 96)
    p = dense(rng, "sm86", "f16", "f16", 44, 96, 256, c=c, beta=0.0)
    return p.call(
        plus_zero_times(p.run(a=strided(p.a.ravel(), p.a.shape, (96, 1))), c) if faulty else p.run()
    )


@fault("permuted-operand", "output-rounding")
def k_halves_exchanged_and_output_truncated(rng, faulty):
    """The halves of each 32 k of B were exchanged, and the bf16 output was truncated."""
    p = dense(rng, "mi300x", "e4m3fnuz", "bf16", 31, 112, 384, {"shuffle": 64})
    return p.call(p.run(b=p.b[np.arange(384) ^ (16 * faulty)], out_round="rz" if faulty else "rne"))


@fault("stale-terms", "narrow-accumulator")
def old_stage_and_f16_accumulator(rng, faulty):
    """One step read both tiles of the step before, and the unit accumulated in f16."""
    p = dense(rng, "sm75", "f16", "f16", 6, 184, 896)
    k = stale(896, 32, rng.integers(1, 28), faulty)
    return p.call(p.run(p.a[:, k], p.b[k], acc_format="f16" if faulty else "f32"))


@fault("scale-index", "permuted-output")
def first_rows_scale_and_exchanged_column_pairs(rng, faulty):
    """Every row got the first row's scale, and pairs of columns were stored in each other's place."""
    sa = scales(rng, 10, 1)
    p = integers(rng, "a100", "bf16", 10, 144, 384, scale_a=sa, scale_b=scales(rng, 1, 144))
    return p.call(p.run(scale_a=sa[[0] * 10] if faulty else sa)[:, np.arange(144) ^ (2 * faulty)])


@fault("zero-point", "narrow-partials")
def zeros_left_out_and_f16_partials(rng, faulty):
    """The zero points were not subtracted, and four slices were stored in f16."""
    p, _, z = weight_only(rng, "a100", "f16", 1, 384, 1024, 128, {"split_k": 4})
    return p.call(p.run(zero_b=0 * z, split_k_format="f16") if faulty else p.run())


@fault("stale-terms", "bias")
def experts_stuck_b_pointer_and_first_bias(rng, faulty):
    """B's pointer never left its first tile of 64, and every expert got the first one's bias."""
    bias = normal(rng, "bf16", 3, 72)
    p = grouped(rng, "sm120", "bf16", "bf16", [14, 17, 50], 72, 320, {"warps_k": 2}, bias=bias)
    return p.call(p.run(b=p.b[:, np.arange(320) % 64], bias=bias[[0] * 3]) if faulty else p.run())
