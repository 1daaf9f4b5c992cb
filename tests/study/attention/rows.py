"""Softmax and the norms: inputs, answers in f64, and correct kernels, whose small methods faults override."""

from dataclasses import dataclass

import numpy as np
from numerics import cast, f32, f64, fma, through

from .arithmetic import LN2, LOG2E, Functions, butterfly, by_thread, row_sum, safe
from .problems import roundoff, weighted

COMMON_DATA = {"normal": 5, "positive": 2, "large": 2, "large mean": 2, "outliers": 2, "tiny rows": 2}
SOFTMAX_DATA = COMMON_DATA | {"rising": 2, "negative": 1, "masked": 2, "masked rows": 1}
NORM_DATA = COMMON_DATA | {"small": 2, "small mean": 2, "constant rows": 1}
MOST_ELEMENTS = 100_000


@dataclass(frozen=True)
class Plan:
    op: str
    format: str
    out: str
    shape: tuple[int, ...]
    data: str
    weights: str
    weight_format: str
    eps: float

    def __str__(self):
        norm = f", {self.weights} weights in {self.weight_format}, eps {self.eps}" * (self.op != "softmax")
        return f"{self.format} to {self.out}, {'x'.join(map(str, self.shape))}, {self.data}{norm}"

    @property
    def n(self):
        return self.shape[-1]


def draw_plan(op, random):
    format = weighted(random, {"f16": 4, "bf16": 4, "f32": 3})
    usual = [32, 64, 128, 256, 512, 768, 1024, 2048, 4096, 5120]
    n = weighted(
        random,
        {
            random.choice(usual): 8,
            random.randint(17, 1200): 9,
            random.randint(1, 16): 1,
            random.randint(4000, 33000): 1,
        },
    )
    rows = min(random.choice([1, 4, 16, 32, 64, random.randint(2, 100)]), MOST_ELEMENTS // n)
    shape = (2, rows // 2, n) if rows > 2 and random.random() < 0.2 else (rows, n)
    return Plan(
        op,
        format,
        format if random.random() < 0.9 else random.choice(["f16", "bf16"]) if format == "f32" else "f32",
        shape,
        weighted(random, SOFTMAX_DATA if op == "softmax" else NORM_DATA),
        weighted(random, {"near one": 4, "normal": 3, "uniform": 2, "unit": 1}),
        format if random.random() < 0.8 else "f32",
        random.choice([1e-5, 1e-5, 1e-6, 1e-6, 1e-3, 1e-8, 1e-12]),
    )


def draw_x(plan, rng):
    x, per_row = rng.standard_normal(plan.shape), (*plan.shape[:-1], 1)
    match plan.data:
        case "positive":
            x = rng.random(plan.shape)
        case "large":
            x *= rng.choice([8, 40, 300])
        case "large mean":
            x += rng.choice([5, 20, 100])
        case "small mean":
            x += rng.standard_normal(per_row)
        case "outliers":
            x[..., rng.integers(plan.n, size=2)] *= 8 if plan.op == "softmax" else rng.choice([30, 1000])
        case "tiny rows":
            x *= 10.0 ** rng.integers(-6, 1, per_row)
        case "small":
            x *= rng.choice([0.02, 0.003, 0.0005])
        case "constant rows":
            x = np.where(rng.random(per_row) < 0.3, rng.choice([0, 0, 1, 0.1], per_row), x)
        case "rising":
            x += np.linspace(0, rng.choice([4, 12, 40]), plan.n)
        case "negative":
            x -= rng.choice([20, 120, 1000])
        case "masked" | "masked rows":
            places, edges = np.arange(plan.n), rng.integers(plan.n, size=per_row)
            keep = places <= edges if rng.random() < 0.5 else places >= edges
            if plan.data == "masked rows":
                keep &= rng.random(per_row) < 0.8
            x = np.where(keep, x, rng.choice([-np.inf, -np.inf, -10000]))
    return cast(x, plan.format)


def draw_inputs(plan, rng):
    """x, and a norm's weight and bias."""
    x, noise = draw_x(plan, rng), rng.standard_normal(plan.n)
    w = {"near one": 1 + noise / 10, "normal": noise, "uniform": rng.random(plan.n), "unit": np.ones(plan.n)}
    b = rng.standard_normal(plan.n) * {"unit": 0, "near one": 0.1}.get(plan.weights, 1)
    inputs = [x, cast(w[plan.weights], plan.weight_format), cast(b, plan.weight_format)]
    return inputs[: {"softmax": 1, "rms-norm": 2, "layer-norm": 3}[plan.op]]


def answer(plan, inputs):
    """The true output, which is NaN in a row that is all masked, and the specification's bound."""
    x, w, b = (*(x.astype(f64) for x in inputs), 0, 0)[:3]
    (u, tiny), sums = roundoff(plan.out), (plan.n + 8) * 2.0**-23
    if plan.op == "softmax":
        y = np.exp(x - x.max(-1, keepdims=True))
        y /= y.sum(-1, keepdims=True)
        size = np.where(y > 0, abs(x), 0).max(-1, keepdims=True)
        return y, (u + sums + size * 2.0**-20) * y + max(tiny, 2.0**-126)
    centred = x - x.mean(-1, keepdims=True) if plan.op == "layer-norm" else x
    square, variance = ((z * z).mean(-1, keepdims=True) + f64(f32(plan.eps)) for z in (x, centred))
    scaled = centred / np.sqrt(variance) * w
    bound = u * abs(scaled + b) + (u + sums * square / variance) * abs(scaled) + tiny * (1 + abs(w))
    return scaled + b, bound + (plan.op == "layer-norm") * sums * np.sqrt(square / variance) * abs(w)


@dataclass(frozen=True)
class Order:
    threads: int
    vector: int
    passes: str
    form: str
    cast_first: bool  # The normalised value is cast before it meets the weight.
    zero_rows: bool  # A softmax of nothing gives zeros, or NaN.
    functions: Functions

    def __str__(self):
        words = [self.passes, self.form, f"{self.threads} threads of {self.vector}"]
        return ", ".join([*words, *["cast before the weight"] * self.cast_first, str(self.functions)])


PASSES = {
    "softmax": ["three passes", "three passes", "online", "online", "through LSE"],
    "rms-norm": ["sum, then divide", "sum, then multiply", "divide, then sum"],
    "layer-norm": ["two passes", "two passes", "one pass", "Welford"],
}
FORMS = {
    "softmax": ["exp", "fast exp", "scaled first", "fused"],
    "rms-norm": ["rsqrt", "rsqrt", "sqrt", "weight first"],
    "layer-norm": ["rsqrt", "fused", "sqrt", "weight first", "shift after scale"],
}


def draw_order(plan, random):
    passes, form = random.choice(PASSES[plan.op]), random.choice(FORMS[plan.op])
    stepwise = passes in ("online", "Welford")
    threads = [t for t in (1, 8, 32, 32, 128, 256, 1024) if not stepwise or plan.n <= 300 * t]
    can_cast = plan.op != "softmax" and plan.out == plan.format != "f32" and form != "weight first"
    return Order(
        random.choice(threads + [0] * (not stepwise)),
        random.choice([1, 1, 4, 8]),
        passes,
        form,
        can_cast and random.random() < 0.4,
        random.random() < 0.5,
        Functions.draw(random),
    )


class RowKernel:
    def __init__(self, plan, order):
        self.plan, self.order, self.functions = plan, order, order.functions

    def sum(self, x):
        return row_sum(x, self.order.threads, self.order.vector)

    def steps(self, x, padding=0):
        return np.moveaxis(by_thread(x, self.order.threads, self.order.vector, padding), -2, 0)


class Softmax(RowKernel):
    guard = staticmethod(safe)

    def exp(self, x, m):
        m = self.guard(m)
        match self.order.form:
            case "exp":
                return self.functions.exp(x - m)
            case "fast exp":
                return self.functions.exp2((x - m) * LOG2E)
            case "scaled first":
                return self.functions.exp2(x * LOG2E - m * LOG2E)
        return self.functions.exp2(fma(x, LOG2E, -(m * LOG2E)))

    def rescaled(self, total, old, new):
        return total * self.functions.exp(old - self.guard(new))

    def joined(self, totals, maxima, m):
        return butterfly(self.rescaled(totals, maxima, m))

    def maximum(self, x):
        return x.max(-1, keepdims=True)

    def statistics(self, x):
        m = self.maximum(x)
        if self.order.passes != "online":
            return m, self.sum(self.exp(x, m))
        maxima, totals = f32(-np.inf), f32(0)
        for step in self.steps(x, -np.inf):
            old, maxima = maxima, np.maximum(maxima, step)
            totals = self.rescaled(totals, old, maxima) + self.exp(step, maxima)
        return m, self.joined(totals, maxima, m)

    def run(self, x):
        m, total = self.statistics(x)
        if self.order.passes == "through LSE":
            y = self.functions.exp(x - (m + self.functions.log2(total) * LN2))
        else:
            y = self.functions.divide(self.exp(x, m), total)
        return np.where((m == -np.inf) & self.order.zero_rows, f32(0), y)


class Norm(RowKernel):
    def mean(self, x):
        n = f32(x.shape[-1])
        if self.order.passes == "divide, then sum":
            return self.sum(x / n)
        return self.sum(x) * (1 / n) if self.order.passes == "sum, then multiply" else self.sum(x) / n

    def welford(self, x):
        count = mean = squares = f32(0)
        for step, real in zip(self.steps(x), self.steps(np.ones_like(x)), strict=True):
            count, delta = count + real, (step - mean) * real
            mean = mean + delta / np.maximum(count, 1)
            squares = squares + delta * (step - mean)

        def join(a, b):
            delta, share = b[1] - a[1], b[0] / np.maximum(a[0] + b[0], 1)
            return np.stack([a[0] + b[0], a[1] + delta * share, a[2] + b[2] + delta * delta * a[0] * share])

        count, mean, squares = butterfly(np.stack([count, mean, squares]), join)
        return mean, squares / count

    def statistics(self, x):
        """What is taken from x, and the mean square of the rest."""
        if self.plan.op == "rms-norm":
            return f32(0), self.mean(x * x)
        if self.order.passes == "Welford":
            return self.welford(x)
        mean = self.mean(x)
        if self.order.passes == "one pass":
            return mean, np.maximum(self.mean(x * x) - mean * mean, 0)
        return mean, self.mean(np.square(x - mean))

    def with_eps(self, variance):
        return variance + f32(self.plan.eps)

    def run(self, x, w, b=0):
        mean, variance = self.statistics(x)
        form, square = self.order.form, self.with_eps(variance)
        factor = self.functions.rsqrt(square)
        if form == "weight first":
            return (x - mean) * (factor * w) + b
        if form == "sqrt":
            y = self.functions.divide(x - mean, self.functions.sqrt(square))
        else:
            y = x * factor - mean * factor if form == "shift after scale" else (x - mean) * factor
        y = through(y, self.plan.format) if self.order.cast_first else y
        return fma(y, w, b) if form == "fused" else y * w + b
