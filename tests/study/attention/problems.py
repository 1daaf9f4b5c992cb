"""Attention problems: what the caller states, the inputs, and the answer in f64."""

from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np
from numerics import DTYPES, cast, f32, f64, largest

from .arithmetic import safe

DATA = {
    "normal": 6,
    "positive": 2,
    "large scores": 2,
    "peaked": 2,
    "late maxima": 2,
    "early maxima": 1,
    "sink": 2,
    "large mean of V": 2,
    "large mean of K": 1,
    "negative scores": 1,
    "outlier features": 1,
    "tiny rows": 1,
    "small": 1,
}
KEEP_MASKS = ("random", "padding", "documents", "empty rows")
BIASES = ("normal bias", "alibi")
MOST_PRODUCTS = 24_000_000


def weighted(random, weights):
    return random.choices(list(weights), list(weights.values()))[0]


@dataclass(frozen=True)
class Plan:
    arch: str
    format: str
    out: str
    batch: int
    heads: int
    kv_heads: int
    s: int
    t: int
    d: int
    dv: int
    data: str
    causal: bool | str
    left: int | None
    right: int | None
    mask: str | None
    mask_value: float | None  # What a masked key gets added, or None for a boolean mask.
    scale: float | None
    ragged: bool
    layout: str

    def __str__(self):
        stated = {name: getattr(self, name) for name in ("causal", "left", "right", "mask", "mask_value")}
        words = [
            f"{name} {value}" for name, value in stated.items() if value is not None and value is not False
        ]
        words += ([f"scale {self.scale:.4g}"] if self.scale else []) + ["ragged"] * self.ragged
        shape = f"B {self.batch} H {self.heads}/{self.kv_heads} S {self.s} T {self.t} D {self.d}/{self.dv}"
        return ", ".join([f"{self.arch} {self.format} to {self.out}", shape, self.layout, self.data, *words])

    @property
    def windowed(self):
        return self.left is not None or self.right is not None

    @property
    def dense(self):
        return not (self.causal or self.windowed or self.mask or self.ragged)


def draw_length(random):
    if random.random() < 0.4:
        return random.choice([16, 32, 64, 64, 128, 128, 192, 256])
    return random.randint(1, 20) if random.random() < 0.12 else random.randint(21, 299)


def draw_shape(random):
    while True:
        batch, kv_heads, group = (random.choice(x) for x in ([1, 1, 2, 3], [1, 2, 2, 3], [1, 1, 2, 4]))
        s = t = draw_length(random)
        form = weighted(random, {"square": 9, "cross": 6, "decode": 3, "long": 2})
        if form == "cross":
            s = draw_length(random)
        elif form != "square":
            s = random.choice([1, 1, 2, 4, 8, 17])
            t = random.choice([1024, 4096, random.randint(500, 6000)]) if form == "long" else t
        d = random.choice([16, 32, 32, 40, 64, 64, 64, 72, 80, 96, 128, 128, 192, 256])
        dv = d if random.random() < 0.9 else random.choice([16, 32, 64, 128])
        if batch * kv_heads * group * max(s, 8) * t * (d + dv) <= MOST_PRODUCTS:
            return batch, kv_heads * group, kv_heads, s, t, d, dv


def draw_plan(random):
    format = weighted(random, {"f16": 4, "bf16": 4, "f32": 2})
    batch, _, _, _, t, d, _ = shape = draw_shape(random)
    causal = weighted(random, {False: 5, True: 4, "top-left": 1})
    left = right = mask = value = None
    if random.random() < 0.18:
        left = random.choice([0, 7, 16, 31, 64, 127, random.randint(1, t)])
        right = None if causal else random.choice([None, 0, left, random.randint(1, 40)])
    if random.random() < 0.28:
        mask = random.choice(KEEP_MASKS + BIASES)
    if mask in KEEP_MASKS:
        value = random.choice([None, None, None, -np.inf, -np.inf, -10000.0, -largest(format)])
    return Plan(
        random.choice(["a100", "a100", "h100", "h100", "sm86", "sm89", "b200"]),
        format,
        format if random.random() < 0.92 else "f32",
        *shape,
        weighted(random, DATA),
        causal,
        left,
        right,
        mask,
        value,
        random.choice([1.0, 0.5, 0.3, 1 / d, 1.37 * d**-0.5]) if random.random() < 0.2 else None,
        batch > 1 and random.random() < 0.3,
        "bshd" if random.random() < 0.25 else "bhsd",
    )


def draw_operands(plan, rng):
    q = rng.standard_normal((plan.batch, plan.heads, plan.s, plan.d))
    k = rng.standard_normal((plan.batch, plan.kv_heads, plan.t, plan.d))
    v = rng.standard_normal((plan.batch, plan.kv_heads, plan.t, plan.dv))

    def raise_scores(by):
        """Adds about this much to each key's scaled score, along a direction that all queries share."""
        direction = rng.choice([-1, 1], plan.d) / np.sqrt(plan.d)
        length = np.sqrt(max(np.max(abs(by)), 1) * np.sqrt(plan.d))
        q[...] += (length - q @ direction)[..., None] * direction
        k[...] += (by * np.sqrt(plan.d) / length)[:, None] * direction

    match plan.data:
        case "positive":
            q, k, v = (rng.random(x.shape) for x in (q, k, v))
        case "large scores":
            factor = rng.choice([3, 6, 12])
            q, k = q * factor, k * factor
        case "peaked":
            own = np.repeat(k, plan.heads // plan.kv_heads, axis=1)[:, :, rng.integers(plan.t, size=plan.s)]
            q = q / 2 + own * rng.choice([5, 10]) / np.sqrt(plan.d)
        case "late maxima" | "early maxima":
            ramp = np.linspace(0, rng.choice([4, 12, 40]), plan.t)
            raise_scores(ramp if plan.data == "late maxima" else ramp[::-1])
        case "sink":
            raise_scores(np.eye(1, plan.t)[0] * rng.choice([5, 9, 14]))
            v[:, :, 0] *= rng.choice([0.01, 1])
        case "large mean of V":
            v += rng.choice([3, 30, 300])
        case "large mean of K":
            k += rng.standard_normal(plan.d) * rng.choice([3, 10])
        case "negative scores":
            raise_scores(np.full(plan.t, -rng.choice([20, 150, 20000])))
        case "outlier features":
            for x in q, k, v:
                x[..., rng.integers(x.shape[-1], size=2)] *= 8
        case "tiny rows":
            q *= 10.0 ** rng.integers(-6, 1, (*q.shape[:-1], 1))
            v *= 10.0 ** rng.integers(-6, -1, (*v.shape[:2], 1, plan.dv))
        case "small":
            q, k, v = (x * rng.choice([0.02, 0.1, 0.5]) for x in (q, k, v))
    return [cast(x, plan.format) for x in (q, k, v)]


def draw_mask(plan, rng, band):
    b, h, s, t = plan.batch, plan.heads, plan.s, plan.t
    rows, keys = np.arange(s)[:, None] + t - s, np.arange(t)
    format = plan.format if rng.random() < 0.6 else "f32"
    match plan.mask:
        case None:
            return None
        case "normal bias":
            return cast(rng.standard_normal((rng.choice([1, b]), h, s, t)) * rng.choice([0.5, 2]), format)
        case "alibi":
            slopes = 2.0 ** (-8 * np.arange(1, h + 1) / max(h, 4))
            return cast(-slopes[None, :, None, None] * abs(rows - keys), format)
        case "padding":
            edges = rng.integers(t, size=(b, 1, 1, 1))
            keep = keys >= edges if rng.random() < 0.5 else keys <= edges
        case "documents":
            edges = np.sort(rng.integers(t, size=3))
            keep = np.searchsorted(edges, rows) == np.searchsorted(edges, keys)
        case _:
            keep = rng.random((b, rng.choice([1, h]), s, t)) < rng.choice([0.2, 0.5, 0.9])
            if plan.mask == "empty rows":
                keep[:, :, rng.integers(s, size=1 + s // 8)] = False
    if plan.mask_value is None:
        return keep
    if -np.inf < plan.mask_value < -10000:
        # So large a bias absorbs the scores, and a row that has nothing else has no agreed answer.
        lost = ~(keep & band).any(-1, keepdims=True)
        keep = keep | lost if lost.any() else keep
    return cast(np.where(keep, 0, plan.mask_value), format)


@dataclass(frozen=True)
class Problem:
    """The arrays are [B,H,S,D], whatever the layout. A fault may hand a kernel a changed problem."""

    plan: Plan
    q: np.ndarray
    k: np.ndarray
    v: np.ndarray
    q_lengths: np.ndarray
    kv_lengths: np.ndarray
    mask: np.ndarray | None = None

    def with_plan(self, **changes):
        return replace(self, plan=replace(self.plan, **changes))

    @property
    def scale(self):
        return f32(self.plan.scale or self.plan.d**-0.5)

    @property
    def live(self):
        """The rows that are judged."""
        return np.arange(self.plan.s)[:, None] < self.q_lengths[:, None, None, None]

    @property
    def real_keys(self):
        return np.arange(self.plan.t) < self.kv_lengths[:, None, None, None]

    @property
    def diagonal(self):
        offset = (self.kv_lengths - self.q_lengths) * (self.plan.causal != "top-left")
        return np.arange(self.plan.s)[:, None] + offset[:, None, None, None]

    def band(self, diagonal=None):
        plan = self.plan
        ahead = np.arange(plan.t) - (self.diagonal if diagonal is None else diagonal)
        right = 0 if plan.causal else np.inf if plan.right is None else plan.right
        return (ahead <= right) & (-ahead <= (np.inf if plan.left is None else plan.left)) & self.real_keys

    def work(self, band=None, kv_head=None):
        plan, keep, bias = self.plan, self.band() if band is None else band, None
        if self.mask is not None and self.mask.dtype == bool:
            keep = keep & self.mask
        elif self.mask is not None:
            bias = self.mask.astype(f32)
        if kv_head is None:
            kv_head = np.arange(plan.heads) // (plan.heads // plan.kv_heads)
        shape = (plan.batch, plan.heads, plan.s, plan.t)
        keep, bias = (None if x is None else np.broadcast_to(x, shape) for x in (keep, bias))
        return Work(self.q, self.k[:, kv_head], self.v[:, kv_head], keep, bias, self.scale)

    def laid_out(self, x):
        return np.ascontiguousarray(x.swapaxes(1, 2)) if self.plan.layout == "bshd" else x

    def keywords(self):
        """All that the check is told, besides the arrays."""
        plan = self.plan
        stated = {"arch": plan.arch, "causal": plan.causal, "layout": plan.layout, "mask": self.mask}
        stated |= {"window_left": plan.left, "window_right": plan.right, "softmax_scale": plan.scale}
        stated |= {"out_format": plan.out if plan.out != plan.format else None, "threads": 1}
        if plan.ragged:
            stated |= {"q_lengths": self.q_lengths, "kv_lengths": self.kv_lengths}
        return {name: value for name, value in stated.items() if value is not None}


@dataclass(frozen=True)
class Work:
    """What a kernel has loaded: K and V for each query head, and which keys each row keeps."""

    q: np.ndarray
    k: np.ndarray
    v: np.ndarray
    keep: np.ndarray
    bias: np.ndarray | None
    scale: f32

    def taking(self, keys):
        bias = None if self.bias is None else self.bias[..., keys]
        return Work(self.q, self.k[:, :, keys], self.v[:, :, keys], self.keep[..., keys], bias, self.scale)


def draw_problem(plan, rng):
    q_lengths, kv_lengths = np.full(plan.batch, plan.s, np.int32), np.full(plan.batch, plan.t, np.int32)
    if plan.ragged:
        kv_lengths = rng.integers(1, plan.t + 1, plan.batch, np.int32)
        if rng.random() < 0.7:
            q_lengths = kv_lengths if plan.s == plan.t else rng.integers(1, plan.s + 1, plan.batch, np.int32)
    problem = Problem(plan, *draw_operands(plan, rng), q_lengths, kv_lengths)
    return replace(problem, mask=draw_mask(plan, rng, problem.band()))


def roundoff(format):
    """The unit roundoff, and half the least subnormal."""
    facts = ml_dtypes.finfo(DTYPES[format])
    return float(facts.eps) / 2, float(facts.smallest_subnormal) / 2


def answer(problem):
    """The true output, which is NaN in rows that are not judged, and the specification's bound."""
    plan, work = problem.plan, problem.work()
    q, k, v = (x.astype(f64) for x in (work.q, work.k.swapaxes(-1, -2), work.v))
    bias = 0 if work.bias is None else work.bias.astype(f64)
    x = np.where(work.keep, q @ k * f64(work.scale) + bias, -np.inf)
    w = np.exp(x - safe(x.max(-1, keepdims=True)))
    w /= np.maximum(w.sum(-1, keepdims=True), 1)
    y = w @ v
    d = (plan.d + 8) * 2.0**-23 * f64(work.scale) * (abs(q) @ abs(k)) + 2.0**-22 * abs(bias)
    d = np.where(w > 0, d, 0).max(-1, keepdims=True)
    (u, tiny), (u_out, tiny_out) = roundoff(plan.format), roundoff(plan.out)
    bound = (u + u_out) * abs(y) + (u + 2 * d + plan.t * 2.0**-21) * (w @ abs(v))
    bound += tiny * (work.keep @ abs(v)) + tiny_out
    return np.where(problem.live, y, np.nan), bound
