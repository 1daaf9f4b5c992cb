"""Faults of softmax and the norms. The mechanisms come from public bug reports, and slips of their kinds."""

import numpy as np
from numerics import cast, f32, through

from .arithmetic import LN2, LOG2E, butterfly, by_thread, padded, power_of_two
from .planting import Faults, add_output_faults, with_pitch
from .rows import Norm, RowKernel, Softmax

common, softmax, norms, rms_norm, layer_norm = (Faults() for _ in range(5))
add_output_faults(common, lambda plan: plan.shape[-2:])


def plain_sums(plan, order):
    return order.passes not in ("online", "Welford")


def uneven(plan, order):
    return plan.n & plan.n - 1


def several_rows(plan, order):
    return plan.shape[-2] > 1 and plan.n > 1


def summing(trial, kept):
    return trial.run(sum=lambda self, x: RowKernel.sum(self, x * kept.astype(f32)))


@common("missing-terms", lambda p, o: plain_sums(p, o) and p.n > 32 and p.n % 32)
def tail_missing_from_sums(trial):
    return summing(trial, np.arange(trial.plan.n) < trial.plan.n // 32 * 32)


@common("missing-terms", lambda p, o: plain_sums(p, o) and p.n >= 128)
def warp_missing_from_sums(trial):
    return summing(trial, np.arange(trial.plan.n) // 32 % 4 != trial.pick("warp", [0, 3]))


@common("extra-terms", lambda p, o: plain_sums(p, o) and p.n >= 64)
def first_block_summed_twice(trial):
    return summing(trial, 1 + (np.arange(trial.plan.n) < 32))


@common("narrow-accumulator", lambda p, o: plain_sums(p, o) and 256 <= p.n <= 8192)
def narrow_sums(trial):
    format, threads = trial.narrow_format(), trial.pick("threads", [1, 4, 32])

    def narrow_sum(self, x):
        total = f32(0)
        for terms in np.moveaxis(by_thread(x, threads), -2, 0):
            total = through(total + terms, format)
        return butterfly(total, lambda a, b: through(a + b, format))

    return trial.run(sum=narrow_sum)


@common("wrong-format", lambda p, o: p.format != "bf16")
def input_in_another_format(trial):
    return trial.run(through(trial.x, trial.coarser_format()))


@common("wrong-stride", lambda p, o: several_rows(p, o) and p.n % 8)
def pitch_rounded_up(trial):
    return trial.run(with_pitch(trial.x, trial.plan.n + -trial.plan.n % 8))


@softmax("wrong-axis", several_rows)
def softmax_down_columns(trial):
    return trial.run(trial.x.swapaxes(-1, -2)).swapaxes(-1, -2)


@softmax("wrong-axis", several_rows)
def softmax_of_everything(trial):
    return trial.run(trial.x.reshape(1, -1)).reshape(trial.x.shape)


@softmax("wrong-axis wrong-merge missing-terms", lambda p, o: p.n > 128)
def each_block_alone(trial):
    block = trial.pick("of", [size for size in (64, 128, 1024) if size < trial.plan.n])
    x = padded(trial.x, block, -np.inf)
    return trial.run(x.reshape(-1, block)).reshape(x.shape)[..., : trial.plan.n]


@softmax("missing-maximum", lambda p, o: o.passes == "three passes" and p.data in ("large", "negative"))
def no_maximum(trial):
    return trial.run(maximum=lambda self, x: np.zeros_like(x[..., :1]))


@softmax("missing-maximum", lambda p, o: o.passes == "three passes" and p.data == "negative")
def maximum_starts_at_zero(trial):
    return trial.run(maximum=lambda self, x: np.maximum(Softmax.maximum(self, x), 0))


@softmax("missing-maximum", lambda p, o: o.passes == "three passes" and p.data == "large" and p.n > 64)
def maximum_of_one_warp(trial):
    return trial.run(maximum=lambda self, x: Softmax.maximum(self, x[..., :32]))


@softmax("wrong-padding", uneven)
def padding_scores_zero(trial):
    return trial.run(padded(trial.x, power_of_two(trial.plan.n)))[..., : trial.plan.n]


def online(plan, order):
    return order.passes == "online" and plan.n > 2 * order.threads


@softmax("missing-rescale", online)
def sum_not_rescaled(trial):
    def joined(self, totals, maxima, m):
        return butterfly(Softmax.rescaled(self, totals, maxima, m))

    return trial.run(rescaled=lambda self, total, old, new: total, joined=joined)


@softmax("missing-rescale wrong-merge", lambda p, o: online(p, o) and o.threads > 1)
def threads_keep_their_own_maxima(trial):
    return trial.run(joined=lambda self, totals, maxima, m: butterfly(totals))


@softmax("masked-row", lambda p, o: online(p, o) and p.data == "masked")
def masked_start_unguarded(trial):
    return trial.run(guard=lambda self, m: m)


@softmax("wrong-scale", lambda p, o: p.n > 1)
def wrong_base(trial):
    return trial.run(trial.x * (LN2 if trial.pick("log2(e)", ["omitted", "twice"]) == "omitted" else LOG2E))


@softmax("narrow-scores", lambda p, o: o.passes == "three passes")
def exponent_rounded(trial):
    format = trial.narrow_format()
    return trial.run(exp=lambda self, x, m: self.functions.exp2(through((x - m) * LOG2E, format)))


@softmax("stale-terms wrong-statistic", several_rows)
def sum_of_previous_row(trial):
    def statistics(self, x):
        m, total = Softmax.statistics(self, x)
        return m, np.concatenate([total[..., :1, :], total[..., :-1, :]], -2)

    return trial.run(statistics=statistics)


def eps_shows(plan, order):
    return plan.data in ("tiny rows", "small") or (plan.eps >= 1e-5 and plan.out == "f32")


def add_eps(name, with_eps):
    def make(trial):
        return trial.run(with_eps=lambda self, variance: with_eps(variance, f32(trial.plan.eps), trial))

    norms.add(name, "wrong-eps", make, eps_shows)


add_eps("eps-outside-the-root", lambda variance, eps, trial: np.square(np.sqrt(variance) + eps))
add_eps("eps-added-to-n", lambda variance, eps, trial: variance * (trial.plan.n / (trial.plan.n + eps)))
add_eps("eps-added-to-the-sum", lambda variance, eps, trial: variance + eps / trial.plan.n)
add_eps("eps-omitted", lambda variance, eps, trial: variance)
add_eps("eps-as-a-floor", lambda variance, eps, trial: np.maximum(variance, eps))
add_eps("eps-fixed", lambda variance, eps, trial: variance + f32(1e-6 if trial.plan.eps == 1e-5 else 1e-5))


def restating(trial, change):
    return trial.run(statistics=lambda self, x: change(x, *Norm.statistics(self, x)))


def add_statistic(faults, name, causes, change, applies=lambda p, o: p.n > 1):
    faults.add(name, causes, lambda trial: restating(trial, change), applies)


def mean_of(x):
    return x.mean(-1, keepdims=True)


def variance_of(x):
    return x.var(-1, keepdims=True)


def padded_share(x):
    return f32(x.shape[-1] / power_of_two(x.shape[-1]))


def over_n_minus_1(x, mean, variance):
    return mean, variance * f32(x.shape[-1] / (x.shape[-1] - 1))


def not_divided(x, mean, variance):
    return mean, variance * x.shape[-1]


# Where eps is small, these leave an RMS norm off by just a factor.
for faults, also in (rms_norm, " constant-factor"), (layer_norm, ""):
    add_statistic(
        faults, "over-n-minus-1", "wrong-statistic" + also, over_n_minus_1, lambda p, o: 1 < p.n < 400
    )
    add_statistic(faults, "squares-not-averaged", "wrong-statistic" + also, not_divided)
    add_statistic(
        faults,
        "over-padded-n",
        "wrong-padding wrong-statistic" + also,
        lambda x, mean, variance: (mean * padded_share(x), variance * padded_share(x)),
        uneven,
    )
add_statistic(norms, "root-omitted", "wrong-statistic", lambda x, mean, variance: (mean, variance**2))
add_statistic(rms_norm, "variance-for-mean-square", "wrong-statistic", lambda x, *_: (f32(0), variance_of(x)))
add_statistic(rms_norm, "mean-subtracted", "wrong-statistic", lambda x, *_: (mean_of(x), variance_of(x)))
add_statistic(layer_norm, "rms-for-layer-norm", "wrong-statistic", lambda x, *_: (f32(0), mean_of(x * x)))
add_statistic(
    layer_norm, "mean-not-subtracted", "wrong-statistic", lambda x, mean, variance: (f32(0), variance)
)
add_statistic(
    layer_norm, "mean-square-for-variance", "wrong-statistic", lambda x, mean, _: (mean, mean_of(x * x))
)
add_statistic(
    layer_norm,
    "padding-in-the-variance",
    "wrong-padding wrong-statistic",
    lambda x, mean, variance: (mean, variance + mean * mean * (1 / padded_share(x) - 1)),
    uneven,
)


@norms("wrong-axis", several_rows)
def statistics_down_columns(trial):
    def statistics(self, x):
        return [z.swapaxes(-1, -2) if z.ndim else z for z in Norm.statistics(self, x.swapaxes(-1, -2))]

    return trial.run(statistics=statistics)


@norms("wrong-axis", lambda p, o: several_rows(p, o) and plain_sums(p, o))
def statistics_of_everything(trial):
    return trial.run(statistics=lambda self, x: Norm.statistics(self, x.reshape(1, -1)))


@norms("stale-terms wrong-statistic", several_rows)
def statistics_of_first_row(trial):
    return trial.run(statistics=lambda self, x: Norm.statistics(self, x[..., :1, :]))


@norms(
    "narrow-accumulator wrong-format",
    lambda p, o: plain_sums(p, o) and p.format == "f16" and p.data in ("large", "outliers", "small"),
)
def squares_in_f16(trial):
    """They overflow or underflow."""
    return trial.run(sum=lambda self, x: RowKernel.sum(self, cast(x, "f16").astype(f32)))


def add_parameters(faults, name, causes, change, least=1):
    faults.add(
        name,
        causes,
        lambda trial: trial.run(parameters=change(*trial.parameters)),
        lambda p, o: p.weights != "unit" and p.n > least,
    )


add_parameters(norms, "weight-omitted", "wrong-weight", lambda w, *b: (np.ones_like(w), *b))
add_parameters(norms, "one-plus-weight", "wrong-weight", lambda w, *b: (1 + w, *b))
add_parameters(norms, "weight-twice", "wrong-weight", lambda w, *b: (w * w, *b))
add_parameters(norms, "weight-shifted", "wrong-weight permuted-operand", lambda w, *b: (np.roll(w, 1), *b))
add_parameters(
    norms, "weight-of-first-block", "wrong-weight", lambda w, *b: (np.resize(w[:128], len(w)), *b), 128
)
add_parameters(layer_norm, "bias-omitted", "bias", lambda w, b: (w, 0 * b))
add_parameters(layer_norm, "bias-twice", "bias", lambda w, b: (w, 2 * b))
add_parameters(layer_norm, "bias-before-weight", "bias", lambda w, b: (w, b * w))
add_parameters(layer_norm, "weight-and-bias-swapped", "wrong-weight bias", lambda w, b: (b, w))

FAULTS = {
    "softmax": common + softmax,
    "rms-norm": common + norms + rms_norm,
    "layer-norm": common + norms + layer_norm,
}
