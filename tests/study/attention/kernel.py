"""A correct attention kernel, in any legal order. Faults override its small methods."""

from dataclasses import dataclass

import lastbit
import numpy as np
from numerics import DTYPES, cast, f32, f64, fma

from .arithmetic import LN2, LOG2E, Functions, row_sum, safe
from .problems import weighted


@dataclass(frozen=True)
class Order:
    sums: str  # On the matrix "unit", in IEEE "f32", or in "f64" and rounded.
    chained: bool  # The output starts each block's sum, or is added to it.
    block: int
    walk: str
    splits: int
    interleaved: bool  # Splits take turns, or runs of blocks.
    merge: str  # Splits keep a normalised output and "lse", or their "maximum" and sum.
    form: str  # The exponential, and where the scale goes.
    maximum: str
    normalise: str  # At the "end", in "each block", or "first", before p is cast.
    cast_p: bool
    sum_cast_p: bool
    lanes: int
    functions: Functions

    def __str__(self):
        words = [f"{self.sums} sums", *["chained"] * self.chained, f"blocks of {self.block} {self.walk}"]
        if self.splits > 1:
            words.append(f"{self.splits} {'interleaved ' * self.interleaved}splits merged by {self.merge}")
        words += [self.form, f"{self.maximum} maximum", f"normalised {self.normalise}"]
        words += ["p cast"] * self.cast_p + ["cast p summed"] * self.sum_cast_p
        return ", ".join([*words, f"{self.lanes} lanes", str(self.functions)])


def draw_order(plan, random):
    narrow = plan.format != "f32"
    sums = weighted(random, {"unit": 12 * narrow, "f32": 7, "f64": 1})
    cast_p = narrow and (sums == "unit" or random.random() < 0.5)
    forms = ["exp", "fast exp", "exp2"]
    if plan.mask is None or (plan.mask_value is None and plan.mask not in ("alibi", "normal bias")):
        forms += ["folded", "folded and fused", "folded and fused"]
    if sums != "unit":
        forms.append("q scaled in f32")
    normalise = weighted(random, {"end": 7, "each block": 1, "first": 2})
    blocks = [16, 32, 32, 48, 64, 64, 64, 80, 112, 128, 128, 176, 256, 512, 1, 8]
    return Order(
        sums,
        random.random() < 0.7,
        random.choice([block for block in blocks if plan.t <= 64 * block]),
        weighted(random, {"forward": 5, "backward": 3, "rotated": 1, "shuffled": 1}),
        random.choice([2, 2, 3, 4, 5, 8, 16]) if normalise != "first" and random.random() < 0.3 else 1,
        random.random() < 0.2,
        random.choice(["lse", "lse", "maximum"]),
        random.choice(forms),
        weighted(random, {"running": 7, "lagging": 2, "global": 1}) if normalise != "first" else "global",
        normalise,
        cast_p,
        cast_p and normalise != "first" and random.random() < 0.3,
        random.choice([0, 1, 4, 4, 32]),
        Functions.draw(random),
    )


class Kernel:
    first_maximum = -np.inf
    guard = staticmethod(safe)

    def __init__(self, plan, order, work):
        self.plan, self.order, self.work, self.functions = plan, order, work, order.functions
        self.folded = order.form.startswith("folded")
        self.c = f32(f64(work.scale) * np.log2(np.e))
        # What a score of 1 is in natural logarithms.
        self.nats = work.scale if self.folded else LN2 if order.form == "exp2" else f32(1)

    def product(self, a, b, start=None):
        if self.order.sums == "unit":
            a, b = (x.astype(DTYPES[self.plan.format]) for x in (a, b))
            return lastbit.gemm(a, b, acc_init=start, arch=self.plan.arch, out_format="f32", threads=1)
        wide = f64 if self.order.sums == "f64" else f32
        return (a.astype(wide) @ b.astype(wide) + (0 if start is None else start)).astype(f32)

    def raw_scores(self, q, k):
        return self.product(q, k.swapaxes(-1, -2))

    def masked(self, x):
        return np.where(self.work.keep, x, f32(-np.inf))

    def scores(self):
        work, form = self.work, self.order.form
        if form == "q scaled in f32":
            x = self.raw_scores(work.q.astype(f32) * work.scale, work.k)
        else:
            x = self.raw_scores(work.q, work.k)
            x = x if self.folded else x * (self.c if form == "exp2" else work.scale)
        if work.bias is not None:
            x = x + (work.bias * LOG2E if form == "exp2" else work.bias)
        return self.masked(x)

    def decay(self, difference):
        if self.folded:
            return self.functions.exp2(difference * self.c)
        if self.order.form == "fast exp":
            return self.functions.exp2(difference * LOG2E)
        return (self.functions.exp2 if self.order.form == "exp2" else self.functions.exp)(difference)

    def weights(self, x, z):
        if self.order.form == "folded and fused":
            return self.functions.exp2(fma(x, self.c, -(z * self.c)))
        return self.decay(x - z)

    def cast_weights(self, p):
        return cast(p, self.plan.format).astype(f32) if self.order.cast_p else p

    def next_maximum(self, old, x):
        new = np.maximum(old, x.max(-1, keepdims=True))
        if self.order.maximum == "lagging":
            return np.where((new - old) * self.nats > 8 * LN2, new, old)
        return new

    def rescales(self, r):
        """The factors of the sum and of the output."""
        return r, r

    def add_weights(self, total, p):
        return total + row_sum(p, self.order.lanes)

    def add_values(self, o, p, keys):
        v = self.work.v[:, :, keys]
        return self.product(p, v, o) if self.order.chained else o + self.product(p, v)

    def normalised(self, o, total):
        return self.functions.divide(o, np.where(total == 0, f32(1), total))

    def splits(self):
        """For each split, its blocks of keys in the order of their visits."""
        order = self.order
        blocks = [slice(j, j + order.block) for j in range(0, self.work.k.shape[2], order.block)]
        each = -(-len(blocks) // order.splits)
        for i in range(order.splits):
            own = blocks[i :: order.splits] if order.interleaved else blocks[i * each : (i + 1) * each]
            if order.walk == "shuffled":
                own = [own[j] for j in np.random.default_rng(i).permutation(len(own))]
            turn = len(own) // 2 if order.walk == "rotated" else 0
            yield own[::-1] if order.walk == "backward" else own[turn:] + own[:turn]

    def sweep(self, x, blocks):
        """The maximum, the sum, and the output, which lacks its division if that comes at the end."""
        order = self.order
        m = np.full((*x.shape[:-1], 1), self.first_maximum, f32)
        if order.maximum == "global" and blocks:
            # Over this split's keys alone: under another's maximum, the reciprocal of its sum may overflow.
            m = self.next_maximum(m, np.concatenate([x[..., keys] for keys in blocks], axis=-1))
        total, o = np.zeros_like(m), np.zeros((*x.shape[:-1], self.work.v.shape[-1]), f32)
        if order.normalise == "first":
            for keys in blocks:
                total = self.add_weights(total, self.weights(x[..., keys], self.guard(m)))
            for keys in blocks:
                p = self.normalised(self.weights(x[..., keys], self.guard(m)), total)
                o = self.add_values(o, self.cast_weights(p), keys)
            return m, total, o
        for keys in blocks:
            old, m = m, self.next_maximum(m, x[..., keys])
            for_sum, for_output = self.rescales(self.decay(old - self.guard(m)))
            p = self.weights(x[..., keys], self.guard(m))
            narrow = self.cast_weights(p)
            if order.normalise == "each block":
                for_output = for_output * total
            total = self.add_weights(total * for_sum, narrow if order.sum_cast_p else p)
            o = self.add_values(o * for_output, narrow, keys)
            if order.normalise == "each block":
                o = self.normalised(o, total)
        return m, total, o

    def finished(self, m, total, o):
        """The output and LSE."""
        o = self.normalised(o, total) if self.order.normalise == "end" else o
        return o, m * self.nats + self.functions.log2(total) * LN2

    def shares(self, lses):
        """The weight of each split, and the whole LSE."""
        top = safe(lses.max(0))
        lse = top + self.functions.log2(self.functions.exp(lses - top).sum(0)) * LN2
        return self.functions.exp(lses - safe(lse)), lse

    def merged(self, parts):
        if self.order.merge == "maximum" and self.order.normalise == "end":
            ms, totals, outputs = map(np.stack, zip(*parts, strict=True))
            factors = self.decay(ms - safe(ms.max(0)))
            return self.finished(ms.max(0), (totals * factors).sum(0), (outputs * factors).sum(0))
        outputs, lses = map(np.stack, zip(*(self.finished(*part) for part in parts), strict=True))
        shares, lse = self.shares(lses)
        return (outputs * shares).sum(0), lse

    def run(self):
        """The output before its cast, and LSE."""
        x = self.scores()
        parts = [self.sweep(x, blocks) for blocks in self.splits()]
        o, lse = self.merged(parts) if len(parts) > 1 else self.finished(*parts[0])
        return o, lse[..., 0]
