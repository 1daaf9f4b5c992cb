"""Attention faults in what a kernel loads: its masks, keys, heads, scale, bias and layouts.

The mechanisms come from public bug reports, and from slips of the same kinds.
"""

from dataclasses import replace

import numpy as np
from numerics import bits, cast, f32, through

from .arithmetic import LN2, LOG2E, power_of_two
from .planting import Faults, swizzled, with_pitch
from .problems import BIASES, KEEP_MASKS

faults = Faults()


def restated(**changes):
    return lambda trial: trial.run(trial.problem.with_plan(**changes).work())


def with_band(trial, band):
    return trial.run(trial.problem.work(band))


def with_mask(trial, mask):
    return trial.run(replace(trial.problem, mask=mask).work())


def causal(plan, order):
    return plan.causal and plan.s > 1


def narrow_window(plan, order):
    return plan.left is not None and plan.left + 2 < min(
        plan.t, plan.s if plan.causal == "top-left" else plan.t
    )


def boolean(plan, order):
    return plan.mask in KEEP_MASKS and plan.mask_value is None


faults.add(
    "causal-top-left", "wrong-mask", restated(causal="top-left"), lambda p, o: p.causal is True and p.s != p.t
)
faults.add(
    "causal-bottom-right",
    "wrong-mask",
    restated(causal=True),
    lambda p, o: p.causal == "top-left" and p.s != p.t,
)
faults.add(
    "causal-ignored", "wrong-mask", restated(causal=False), lambda p, o: causal(p, o) and not p.windowed
)
faults.add("causal-unasked", "wrong-mask", restated(causal=True), lambda p, o: p.dense and p.s > 1)
faults.add("window-ignored", "wrong-mask", restated(left=None, right=None), narrow_window)


@faults("wrong-mask", causal)
def causal_off_by_one(trial):
    return with_band(trial, trial.problem.band(trial.problem.diagonal + trial.pick("by", [-1, 1])))


@faults("wrong-mask", lambda p, o: causal(p, o) and not p.windowed and o.block >= 16)
def diagonal_block_unmasked(trial):
    block = trial.order.block
    return with_band(trial, trial.problem.band(trial.problem.diagonal // block * block + block - 1))


@faults("wrong-mask", lambda p, o: causal(p, o) and not p.windowed and p.s == p.t)
def causal_upper_triangle(trial):
    return restated(causal=False, left=0)(trial)


@faults("wrong-mask", lambda p, o: narrow_window(p, o) and p.left > 0)
def window_off_by_one(trial):
    return restated(left=trial.plan.left + trial.pick("by", [-1, 1]))(trial)


@faults("wrong-mask", lambda p, o: narrow_window(p, o) and not p.causal and p.left != p.right)
def window_sides_swapped(trial):
    return restated(left=trial.plan.right, right=trial.plan.left)(trial)


@faults("wrong-mask", lambda p, o: p.causal is True and p.ragged)
def diagonal_of_padded_lengths(trial):
    plan = trial.plan
    return with_band(trial, trial.problem.band(np.arange(plan.s)[:, None] + plan.t - plan.s))


faults.add("mask-inverted", "wrong-mask bias", lambda trial: with_mask(trial, ~trial.problem.mask), boolean)
faults.add(
    "mask-ignored", "wrong-mask bias", lambda trial: with_mask(trial, None), lambda p, o: p.mask in KEEP_MASKS
)


@faults("wrong-mask bias", lambda p, o: p.mask in ("random", "padding") and p.batch > 1)
def mask_of_first_batch(trial):
    return with_mask(trial, trial.problem.mask[:1])


@faults("bias wrong-mask", lambda p, o: boolean(p, o) and not o.form.startswith("folded"))
def boolean_mask_added(trial):
    return with_mask(trial, trial.problem.mask.astype(f32))


def partial_block(plan, order):
    return plan.t % order.block and not plan.ragged


def sees_padding(plan, order):
    return partial_block(plan, order) and plan.dense


def padding(trial):
    """Every key, and the last one again until its block is full."""
    t = trial.plan.t
    return trial.work.taking(np.minimum(np.arange(t + -t % trial.order.block), t - 1))


@faults("wrong-padding", sees_padding)
def padded_keys_score_zero(trial):
    work = padding(trial)
    work.k[:, :, trial.plan.t :] = work.v[:, :, trial.plan.t :] = 0
    return trial.run(work)


faults.add(
    "last-key-pads", "wrong-padding extra-terms", lambda trial: trial.run(padding(trial)), sees_padding
)


@faults("wrong-padding wrong-mask", lambda p, o: p.ragged and not p.causal and not p.windowed)
def lengths_ignored(trial):
    return with_band(trial, np.True_)


@faults(
    "wrong-padding wrong-mask extra-terms",
    lambda p, o: p.ragged and not p.causal and not p.windowed and o.block > 8,
)
def lengths_rounded_up(trial):
    lengths = trial.problem.kv_lengths
    return trial.run(replace(trial.problem, kv_lengths=lengths + -lengths % trial.order.block).work())


def several_blocks(plan, order):
    return plan.t >= 2 * order.block >= 16 and plan.causal != "top-left" and not plan.windowed


def some_block(trial, first=0):
    start = trial.pick(
        "from key", range(first * trial.order.block, trial.plan.t - trial.order.block + 1, trial.order.block)
    )
    return np.arange(start, start + trial.order.block)


def without(trial, keys):
    return trial.run(keep=trial.work.keep & ~np.isin(np.arange(trial.plan.t), keys))


@faults("missing-terms wrong-padding", lambda p, o: several_blocks(p, o) and partial_block(p, o))
def partial_block_dropped(trial):
    return without(trial, np.arange(trial.plan.t - trial.plan.t % trial.order.block, trial.plan.t))


faults.add("block-dropped", "missing-terms", lambda trial: without(trial, some_block(trial)), several_blocks)


@faults("missing-terms wrong-mask", lambda p, o: p.dense and p.t > 1)
def end_key_dropped(trial):
    return without(trial, trial.pick("key", [0, trial.plan.t - 1]))


@faults("missing-terms", several_blocks)
def block_of_values_dropped(trial):
    v = trial.work.v.copy()
    v[:, :, some_block(trial)] = 0
    return trial.run(v=v)


@faults("missing-terms", lambda p, o: p.d > 32 and p.d % 32)
def last_features_dropped(trial):
    kept = trial.plan.d // 32 * 32
    return trial.run(q=trial.work.q[..., :kept], k=trial.work.k[..., :kept])


@faults("extra-terms", several_blocks)
def block_twice(trial):
    return trial.run(trial.work.taking(np.concatenate([some_block(trial), np.arange(trial.plan.t)])))


@faults("stale-terms", several_blocks)
def stale_block(trial):
    keys, read = some_block(trial, first=1), np.arange(trial.plan.t)
    read[keys] -= trial.order.block
    return trial.run(
        **{name: getattr(trial.work, name)[:, :, read] for name in trial.pick("of", ["k", "v", "kv"])}
    )


def grouped(plan, order):
    return 1 < plan.kv_heads < plan.heads


@faults("wrong-head", grouped)
def heads_tiled(trial):
    return trial.run(trial.problem.work(kv_head=np.arange(trial.plan.heads) % trial.plan.kv_heads))


@faults("wrong-head", grouped)
def heads_tiled_in_one_operand(trial):
    name = trial.pick("of", "kv")
    return trial.run(
        **{name: getattr(trial.problem, name)[:, np.arange(trial.plan.heads) % trial.plan.kv_heads]}
    )


@faults("wrong-head", lambda p, o: p.kv_heads > 1)
def first_head_for_all(trial):
    return trial.run(trial.problem.work(kv_head=np.zeros(trial.plan.heads, int)))


@faults("wrong-head wrong-stride", lambda p, o: p.batch > 1)
def first_batch_for_all(trial):
    first = np.zeros(trial.plan.batch, int)
    return trial.run(k=trial.work.k[first], v=trial.work.v[first])


def add_scale(name, scale, applies=lambda p: True, causes="wrong-scale"):
    faults.add(
        name,
        causes,
        lambda trial: trial.run(scale=f32(scale(trial.plan, trial.work.scale))),
        lambda p, o: p.t > 1 and applies(p),
    )


add_scale("scale-omitted", lambda p, scale: 1, lambda p: p.scale != 1)
add_scale("scale-twice", lambda p, scale: scale * scale, lambda p: p.scale != 1)
add_scale("scale-fixed", lambda p, scale: 0.125, lambda p: p.d != 64)
add_scale("stated-scale-ignored", lambda p, scale: p.d**-0.5, lambda p: p.scale)
add_scale(
    "scale-of-padded-features",
    lambda p, scale: power_of_two(p.d) ** -0.5,
    lambda p: p.d & p.d - 1 and not p.scale,
)
add_scale(
    "scale-of-all-heads", lambda p, scale: (p.d * p.heads) ** -0.5, lambda p: p.heads > 1 and not p.scale
)
add_scale("log2e-omitted", lambda p, scale: scale * LN2, lambda p: p.mask not in BIASES)
add_scale("log2e-twice", lambda p, scale: scale * LOG2E, lambda p: p.mask not in BIASES)
add_scale(
    "scale-in-bf16",
    lambda p, scale: through(scale, "bf16"),
    lambda p: p.d not in (16, 64, 256) and not p.scale,
)


def add_bias(name, bias, applies=lambda p: True, causes="bias"):
    faults.add(
        name,
        causes,
        lambda trial: trial.run(bias=bias(trial.work)),
        lambda p, o: p.mask in BIASES and applies(p),
    )


add_bias("bias-ignored", lambda work: None)
add_bias("bias-scaled", lambda work: work.bias * work.scale, lambda p: p.scale != 1)
add_bias("bias-without-log2e", lambda work: work.bias * LN2)
add_bias("bias-negated", lambda work: -work.bias)
add_bias("bias-of-first-head", lambda work: work.bias[:, :1], lambda p: p.heads > 1, "bias wrong-head")
add_bias(
    "bias-transposed",
    lambda work: work.bias.swapaxes(-1, -2),
    lambda p: p.s == p.t and p.mask != "alibi",
    "bias transposed",
)


@faults("wrong-format")
def inputs_in_another_format(trial):
    format = trial.coarser_format()
    names = "kv" if format == "e4m3" else "qkv"  # As in a quantised cache.
    return trial.run(
        **{
            name: cast(getattr(trial.work, name).astype(f32), format, saturate=True).astype(f32)
            for name in names
        }
    )


@faults("wrong-format", lambda p, o: p.format == "f32")
def inputs_cut_to_tf32(trial):
    return trial.run(**{name: (bits(getattr(trial.work, name)) >> 13 << 13).view(f32) for name in "qkv"})


@faults("narrow-scores wrong-format", lambda p, o: p.format != "f32" and p.t > 1)
def scaled_q_rounded(trial):
    return trial.run(
        q=cast(trial.work.q.astype(f32) * (trial.work.scale * LOG2E), trial.plan.format), scale=LN2
    )


@faults("permuted-operand", lambda p, o: p.t >= 16)
def keys_swizzled_in_one_operand(trial):
    name = trial.pick("of", "vvk")
    return trial.run(**{name: swizzled(getattr(trial.work, name), 2, trial.pick("in runs of", [1, 2, 8]))})


@faults("permuted-operand", lambda p, o: p.t > 1)
def features_of_k_swizzled(trial):
    return trial.run(k=swizzled(trial.work.k, 3, trial.pick("in runs of", [1, 8])))


@faults("wrong-stride transposed permuted-operand", lambda p, o: p.kv_heads > 1 and p.t > 1)
def other_layout_read(trial):
    def misread(x):
        if trial.plan.layout == "bshd":
            return x.swapaxes(1, 2).reshape(x.shape)
        return x.reshape(x.swapaxes(1, 2).shape).swapaxes(1, 2)

    return trial.run(replace(trial.problem, k=misread(trial.problem.k), v=misread(trial.problem.v)).work())


@faults("permuted-output wrong-stride transposed", lambda p, o: p.heads > 1 and p.s > 1 and not p.ragged)
def other_layout_written(trial):
    o = trial.result
    if trial.plan.layout == "bshd":
        return o.reshape(o.swapaxes(1, 2).shape).swapaxes(1, 2)
    return o.swapaxes(1, 2).reshape(o.shape)


@faults("wrong-stride", lambda p, o: p.layout == "bhsd" and p.d == p.dv and p.d & p.d - 1 and p.t > 1)
def pitch_of_padded_features(trial):
    name = trial.pick("of", "kv")
    return trial.run(**{name: with_pitch(getattr(trial.work, name), power_of_two(trial.plan.d))})


@faults("transposed", lambda p, o: p.s == p.t > 1)
def scores_transposed(trial):
    return trial.run(q=trial.work.k, k=trial.work.q)


@faults("transposed wrong-stride", lambda p, o: p.t > 1 and p.layout == "bhsd")
def k_read_as_transposed(trial):
    k = trial.work.k
    return trial.run(k=k.reshape(k.swapaxes(2, 3).shape).swapaxes(2, 3))
