"""Attention faults in the loop itself: its maximum, rescaling, precision and merge.

The mechanisms come from public bug reports, and from slips of the same kinds.
"""

from dataclasses import replace

import numpy as np
from numerics import f32, through

from .arithmetic import LN2, LOG2E, butterfly, by_thread, safe
from .kernel import Kernel
from .planting import Faults, add_output_faults

faults = Faults()
add_output_faults(faults, lambda plan: (plan.s, plan.dv))


def overriding(trial, work=None, **members):
    return trial.run(work, type("Faulty", (Kernel,), members))


def online(plan, order):
    several = plan.t > order.block * order.splits
    return several and order.maximum == "running" and order.normalise == "end"


@faults("missing-rescale", online)
def output_not_rescaled(trial):
    return overriding(trial, rescales=lambda self, r: (r, f32(1)))


@faults("missing-rescale", online)
def sum_not_rescaled(trial):
    return overriding(trial, rescales=lambda self, r: (f32(1), r))


@faults("missing-rescale", online)
def nothing_rescaled(trial):
    return overriding(trial, rescales=lambda self, r: (f32(1), f32(1)))


@faults("missing-rescale", online)
def small_rescale_skipped(trial):
    """The maximum moves on, though the rescale is skipped as if it lagged."""
    least = 2.0 ** -trial.pick("up to a power of", [1, 8])
    return overriding(trial, rescales=lambda self, r: (np.where(r > least, f32(1), r),) * 2)


@faults("missing-rescale wrong-scale", lambda p, o: online(p, o) and o.form.startswith("folded"))
def rescale_without_scale(trial):
    return overriding(trial, rescales=lambda self, r: (r ** (1 / self.work.scale),) * 2)


@faults("missing-rescale wrong-statistic", lambda p, o: o.normalise == "end" and o.splits == 1 and p.t > 1)
def never_normalised(trial):
    return overriding(trial, normalised=lambda self, o, total: o)


def triangular(plan, order):
    return plan.causal and plan.s > 1 and not plan.mask


@faults("wrong-mask", triangular)
def masked_scores_are_zero(trial):
    return overriding(trial, masked=lambda self, x: np.where(self.work.keep, x, f32(0)))


@faults("wrong-mask", lambda p, o: triangular(p, o) and not p.ragged)
def masked_after_softmax(trial):
    def add_values(self, o, p, keys):
        return Kernel.add_values(self, o, p * trial.work.keep[..., keys], keys)

    return overriding(trial, replace(trial.work, keep=np.True_), add_values=add_values)


def empty_rows(plan, order):
    masked = plan.mask == "empty rows" and plan.mask_value is None
    return masked or (plan.causal is True and plan.s > plan.t and not plan.ragged)


def finite_mask(trial, value):
    return overriding(trial, masked=lambda self, x: np.where(self.work.keep, x, f32(value) / self.nats))


@faults("masked-row wrong-mask", lambda p, o: empty_rows(p, o) and o.form != "folded and fused")
def finite_mask_in_empty_rows(trial):
    return finite_mask(trial, trial.pick("of", [-1e4, -5e4]))


@faults("wrong-mask masked-row", lambda p, o: triangular(p, o) and p.data == "negative scores")
def finite_mask_above_scores(trial):
    return finite_mask(trial, trial.pick("of", [-100, -1e4]))


@faults("masked-row", empty_rows)
def empty_row_divides_by_zero(trial):
    return np.where(trial.work.keep.any(-1, keepdims=True), trial.result, f32(np.nan))


@faults(
    "masked-row", lambda p, o: online(p, o) and (p.windowed or (triangular(p, o) and o.walk == "backward"))
)
def masked_block_unguarded(trial):
    return overriding(trial, guard=lambda self, m: m)


@faults("missing-maximum", lambda p, o: p.data in ("large scores", "negative scores"))
def no_maximum(trial):
    return overriding(trial, first_maximum=0, next_maximum=lambda self, old, x: old)


@faults("missing-maximum", lambda p, o: p.data == "negative scores")
def maximum_starts_at_zero(trial):
    return overriding(trial, first_maximum=0)


@faults("missing-maximum", lambda p, o: online(p, o) and p.data == "large scores")
def maximum_of_first_block(trial):
    return overriding(
        trial, next_maximum=lambda self, old, x: np.where(old > -np.inf, old, x.max(-1, keepdims=True))
    )


@faults("narrow-scores", lambda p, o: p.t > 1)
def scores_rounded(trial):
    format = trial.narrow_format()
    return overriding(trial, raw_scores=lambda self, q, k: through(Kernel.raw_scores(self, q, k), format))


@faults("narrow-scores", lambda p, o: p.t > 1 and not o.form.startswith("folded"))
def scaled_scores_rounded(trial):
    format = trial.narrow_format()
    return overriding(trial, scores=lambda self: through(Kernel.scores(self), format))


@faults("narrow-accumulator", lambda p, o: p.t >= 128 and o.splits == 1)
def narrow_output_sum(trial):
    format, step = trial.narrow_format(), trial.pick("every", [16, 4])

    def add_values(self, o, p, keys):
        v = self.work.v[:, :, keys].astype(f32)
        for j in range(0, p.shape[-1], step):
            o = through(o + p[..., j : j + step] @ v[:, :, j : j + step], format)
        return o

    return overriding(trial, add_values=add_values)


@faults("narrow-accumulator", lambda p, o: p.t >= 128 and o.splits == 1)
def narrow_row_sum(trial):
    format, lanes = trial.narrow_format(), trial.pick("lanes", [1, 4])

    def add_weights(self, total, p):
        for terms in np.moveaxis(by_thread(p, lanes), -2, 0):
            total = through(total + butterfly(terms), format)
        return total

    return overriding(trial, add_weights=add_weights)


@faults("wrong-format", lambda p, o: p.t > 1 and p.format != "f32" and o.normalise != "first")
def weights_in_another_format(trial):
    format = trial.coarser_format()
    return overriding(trial, cast_weights=lambda self, p: through(p, format))


def split(plan, order):
    return order.splits > 1 and order.merge == "lse" and plan.t > order.block >= 16


@faults("narrow-partials", lambda p, o: split(p, o) and p.out != "bf16")
def partial_outputs_in_bf16(trial):
    def finished(self, *part):
        o, lse = Kernel.finished(self, *part)
        return through(o, "bf16"), lse

    return overriding(trial, finished=finished)


@faults("narrow-partials wrong-merge", split)
def partial_lse_rounded(trial):
    format = trial.narrow_format()
    return overriding(trial, shares=lambda self, lses: Kernel.shares(self, through(lses, format)))


@faults("wrong-merge", split)
def splits_averaged(trial):
    def shares(self, lses):
        used = (lses > -np.inf).astype(f32)
        return used / np.maximum(used.sum(0), 1), lses[0]

    return overriding(trial, shares=shares)


@faults("wrong-merge", split)
def splits_added(trial):
    return overriding(trial, shares=lambda self, lses: (f32(1), lses[0]))


@faults("wrong-merge", split)
def splits_merged_in_another_base(trial):
    factor = LOG2E if trial.pick("with LSE in base", ["2", "e"]) == "2" else LN2
    return overriding(trial, shares=lambda self, lses: Kernel.shares(self, lses * factor))


@faults("wrong-merge", split)
def shares_not_normalised(trial):
    return overriding(trial, shares=lambda self, lses: (np.exp(lses - safe(lses.max(0))), lses[0]))


@faults(
    "wrong-merge missing-rescale",
    lambda p, o: split(p, o) and o.normalise == "end" and o.maximum == "running",
)
def splits_keep_their_own_maxima(trial):
    def merged(self, parts):
        return self.finished(*(sum(x) for x in zip(*parts, strict=True)))

    return overriding(trial, merged=merged)


@faults("missing-terms wrong-merge", lambda p, o: split(p, o) and not o.interleaved)
def last_split_dropped(trial):
    return overriding(trial, splits=lambda self: [blocks for blocks in Kernel.splits(self) if blocks][:-1])


@faults(
    "masked-row wrong-merge",
    lambda p, o: split(p, o) and p.t >= o.block * o.splits and (triangular(p, o) or p.windowed),
)
def empty_split_gives_nan(trial):
    return overriding(trial, normalised=lambda self, o, total: o / total)
