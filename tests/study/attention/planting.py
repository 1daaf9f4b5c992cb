"""What the faults of all four operations share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numerics import cast, through, truncate


@dataclass(frozen=True)
class Fault:
    name: str
    causes: tuple[str, ...]  # Any of them is a right first cause. They are model-labelled.
    make: Callable  # From a trial to the output, cast or not.
    applies: Callable  # To a plan and an order.


class Faults(list):
    def add(self, name, causes, make, applies=lambda plan, order: True):
        self.append(Fault(name, tuple(causes.split()), make, applies))

    def __call__(self, causes, applies=lambda plan, order: True):
        """Adds the decorated function, under its own name."""
        return lambda make: self.add(make.__name__.replace("_", "-"), causes, make, applies)


class Trial:
    """One kernel on one input. `result` is its correct output before the cast."""

    def __init__(self, plan, order, random):
        self.plan, self.order, self.random, self.words = plan, order, random, []
        self.rng = np.random.default_rng(random.getrandbits(64))

    def pick(self, what, choices):
        choice = self.random.choice(list(choices))
        self.words.append(f"{what} {choice}")
        return choice

    def narrow_format(self):
        return self.plan.format if self.plan.format != "f32" else self.pick("in", ["f16", "bf16"])

    def coarser_format(self):
        return self.pick(
            "through", {"f32": ["f16", "bf16"], "f16": ["bf16"], "bf16": ["e4m3"]}[self.plan.format]
        )


def swizzled(x, axis, bit):
    """Neighbouring runs of `bit` elements change places, where both exist."""
    own = np.arange(x.shape[axis])
    return x.take(np.where(own ^ bit < len(own), own ^ bit, own), axis)


def with_pitch(x, pitch):
    """Each matrix of x, read with the wrong distance between rows. Reads past its end wrap around."""
    rows, columns = x.shape[-2:]
    places = (np.arange(rows)[:, None] * pitch + np.arange(columns)) % (rows * columns)
    return x.reshape(*x.shape[:-2], -1)[..., places]


def add_output_faults(faults, shape):
    """`shape` gives a plan's rows and columns."""

    @faults("output-rounding", lambda plan, order: plan.out != "f32")
    def truncated_output(trial):
        return truncate(trial.result, trial.plan.out)

    @faults("output-rounding wrong-format", lambda plan, order: plan.out != "bf16")
    def output_through_bf16(trial):
        return through(trial.result, "bf16")

    @faults("constant-factor")
    def scaled_output(trial):
        return trial.result * trial.pick("by", [2, 0.5, -1, 1 / 0.9, 1.03])

    @faults("permuted-output", lambda plan, order: shape(plan)[1] >= 16)
    def swizzled_output_columns(trial):
        return swizzled(trial.result, -1, trial.pick("in runs of", [1, 2, 8]))

    @faults("permuted-output", lambda plan, order: shape(plan)[0] >= 16)
    def swizzled_output_rows(trial):
        return swizzled(trial.result, -2, trial.pick("in runs of", [1, 8]))

    def unwritten(trial, region):
        got = cast(trial.result, trial.plan.out)
        held = trial.pick("holding", ["zeros", "NaN", "old values"])
        old = trial.rng.standard_normal(got[region].shape)
        got[region] = {"zeros": 0, "NaN": np.nan, "old values": old}[held]
        return got

    @faults("bad-region", lambda plan, order: shape(plan)[0] > 16 and shape(plan)[0] % 16)
    def last_rows_unwritten(trial):
        return unwritten(trial, np.s_[..., shape(trial.plan)[0] // 16 * 16 :, :])

    @faults("bad-region", lambda plan, order: shape(plan)[1] > 32 and shape(plan)[1] % 32)
    def last_columns_unwritten(trial):
        return unwritten(trial, np.s_[..., shape(trial.plan)[1] // 32 * 32 :])

    @faults("bad-region", lambda plan, order: shape(plan)[0] >= 32)
    def one_tile_unwritten(trial):
        matrix = [trial.random.randrange(extent) for extent in trial.result.shape[:-2]]
        first = trial.pick("from row", range(0, shape(trial.plan)[0] - 15, 16))
        return unwritten(trial, (*matrix, slice(first, first + 16)))
