"""What one warp of a kernel does: it sums the terms that it is handed, in that order, on the matrix unit."""

import lastbit
import numpy as np
from numerics import f32, fma, through
from plans import BLOCK, BLOCK_SCALES

WHOLE = (slice(None), slice(None))


def unit_options(unit):
    return {
        "arch": unit.arch,
        "format": unit.format,
        "acc_format": "f16" if unit.accumulator == "f16" else None,
        "scale_format": unit.scale_format,
        "threads": 1,
    }


def last_scale(order, x, scale_a, scale_b):
    """x, and the one factor that it still lacks."""
    if order == "together":
        return x, scale_a * scale_b
    return (x * scale_a, scale_b) if order == "a-first" else (x * scale_b, scale_a)


class Machine:
    """`narrow_partials` and `narrow_running` are faults: the formats in which sums are kept."""

    def __init__(self, plan, inputs, start=None, narrow_partials=None, narrow_running=None):
        self.plan, self.inputs, self.start = plan, inputs, start
        self.narrow_partials, self.narrow_running = narrow_partials, narrow_running
        self.options = unit_options(plan.unit) | {"out_format": "f32"}
        # A partial tile is filled with zeros, wherever in the order it comes.
        padding = -plan.k % BLOCK
        self.a = np.concatenate([inputs.a, np.zeros((plan.m, padding), inputs.a.dtype)], axis=1)
        self.b = np.concatenate([inputs.b, np.zeros((padding, plan.n), inputs.b.dtype)])

    def tiles(self, length=None):
        """The values of k, with a row for each tile."""
        length = length or self.plan.tile
        return np.arange(self.plan.k + -self.plan.k % length).reshape(-1, length)

    def sum(self, ks, region=WHOLE, first=True):
        """The first warp of an output tile starts from the accumulator's first value, if there is one."""
        rows, columns = region
        start = self.start[region] if first and self.start is not None else None
        ks = ks.ravel()
        if self.plan.scaling in BLOCK_SCALES or self.narrow_running:
            total = self.sum_by_tiles(ks, rows, columns, start)
        else:
            total = self.sum_on_unit(ks, rows, columns, start)
        return through(total, self.narrow_partials) if self.narrow_partials else total

    def sum_on_unit(self, ks, rows, columns, start):
        real = np.flatnonzero(ks < self.plan.k)
        ks = ks[: real[-1] + 1] if real.size else ks
        options = self.options | {"acc_init": start, "promote_every": self.plan.promote_every}
        if block := self.plan.unit.scale_block:
            blocks = np.minimum(ks[::block], self.plan.k - 1) // block
            options["scale_a"] = self.inputs.scale_a[rows, blocks]
            options["scale_b"] = self.inputs.scale_b[blocks, columns]
        return lastbit.gemm(self.a[rows].take(ks, axis=1), self.b[ks, columns], **options)

    def sum_by_tiles(self, ks, rows, columns, start):
        tiles = ks.reshape(-1, self.plan.tile)
        parts = lastbit.gemm(
            self.a[rows].take(tiles, axis=1).swapaxes(0, 1), self.b[tiles, columns], **self.options
        )
        total = np.zeros_like(parts[0]) if start is None else start
        for part, block in zip(parts, tiles[:, 0] // BLOCK, strict=True):
            if self.plan.scaling in BLOCK_SCALES:
                scale_a = self.inputs.scale_a[rows, block, None]
                scale_b = np.broadcast_to(self.inputs.scale_b[block], self.plan.n)[columns]
                part, factor = last_scale(self.plan.scale_order, part, scale_a, scale_b)
            else:
                factor = f32(1)
            total = total + part * factor if self.plan.form == "unfused" else fma(part, factor, total)
            if self.narrow_running:
                total = through(total, self.narrow_running)
        return total
