"""Correct and faulty softmax and norm kernels, with inputs for them. They share no code with lastbit."""

from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

F32 = np.float32
DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": F32, "f64": np.float64}
OPS = ("softmax", "rms-norm", "layer-norm")
ORDERS = ("numpy", "chain", "back", "lanes3", "lanes32", "chunks", "shuffled")
FORMS = {
    "softmax": ("divide", "reciprocal", "base2", "lse", "online", "stored"),
    "rms-norm": ("plain", "divide", "weight-first", "scaled-terms", "llama"),
    "layer-norm": ("plain", "one-pass", "shifted", "welford", "folded", "llama"),
}
DATA = {
    "softmax": ("normal", "wide", "offset", "rising", "masked", "constant", "peak", "huge"),
    "rms-norm": ("normal", "tiny", "scales", "offset", "rising", "constant", "peak", "huge", "minute"),
    "layer-norm": (
        "normal",
        "tiny",
        "scales",
        "offset",
        "far",
        "rising",
        "constant",
        "peak",
        "huge",
        "minute",
    ),
}


def total(terms, order):
    """The sums of the rows, in the terms' own type."""
    n = terms.shape[-1]

    def chain(values):
        return np.add.accumulate(values, axis=-1)[..., -1:]

    if order == "numpy":
        return terms.sum(-1, keepdims=True)
    if order in ("chain", "back", "shuffled"):
        index = {"chain": np.arange(n), "back": np.arange(n)[::-1]}.get(order)
        return chain(terms[:, np.random.default_rng(n).permutation(n) if index is None else index])
    width = {"lanes3": 3, "lanes32": 32, "chunks": 48}[order]
    tiles = np.pad(terms, [(0, 0), (0, -n % width)]).reshape(len(terms), -1, width)
    lanes = chain(tiles if order == "chunks" else tiles.swapaxes(1, 2))[..., 0]
    while order == "lanes32" and lanes.shape[1] > 1:
        lanes = np.add(*np.split(lanes, 2, axis=1))
    return chain(lanes)


def rows_of(kind, shape, random):
    x = random.standard_normal(shape)
    rows, n = shape
    size = 2.0 ** random.uniform(-1, 1, (rows, 1))
    ramp = np.arange(n) / n
    return {
        "normal": x,
        "wide": 6 * x,
        "huge": 3000 * x,
        "tiny": 0.003 * size * (x + 0.5),
        "minute": 1e-21 * x,
        "scales": size**12 * x,
        "offset": x + 2 * size,
        "far": x + 100 * size,
        "rising": 8 * size * ramp + x * (np.arange(rows) % 2)[:, None],
        "constant": x[:, :1] + 0 * x,
        "peak": x + 14 * (np.arange(n) == random.integers(n, size=(rows, 1))),
        "masked": np.where(np.arange(n) < random.integers(n + 1, size=(rows, 1)), -np.inf, x),
    }[kind]


@dataclass(frozen=True)
class Kernel:
    op: str
    x: np.ndarray
    w: np.ndarray
    b: np.ndarray
    out: type
    eps: float = 1e-5
    order: str = "numpy"
    form: str = "plain"

    @classmethod
    def on(cls, op, data, format, shape, seed=0, out=None, **choices):
        random = np.random.default_rng(seed)
        x, w, b = rows_of(data, shape, random), *random.standard_normal((2, shape[1]))
        arrays = (array.astype(DTYPES[format]) for array in (x, 1 + w / 2, b / 2))
        return cls(op, *arrays, DTYPES[out or format], **choices)

    def check(self, lastbit, got, **options):
        if self.op == "softmax":
            return lastbit.check_softmax(self.x, got, **options)
        if self.op == "rms-norm":
            return lastbit.check_rms_norm(self.x, self.w, got, eps=self.eps, **options)
        return lastbit.check_layer_norm(self.x, self.w, self.b, got, eps=self.eps, **options)

    def wide(self, array):
        return array.astype(np.float64 if self.x.dtype == np.float64 else F32)

    def run(self, **faults):
        with np.errstate(all="ignore"):
            compute = self.softmax if self.op == "softmax" else self.norm
            return compute(self.wide(self.x), **faults).astype(self.out)

    def softmax(self, x, summed=None, add=None, subtract=True, rescale=True):
        """`summed` changes the scores in the sum, and `add` replaces the summation."""
        add = add or (lambda terms: total(terms, self.order))
        top = x.max(-1, keepdims=True) if subtract else 0
        log2e = x.dtype.type(np.log2(np.e))

        def exp(scores):
            return np.exp2(scores * log2e - top * log2e) if self.form == "base2" else np.exp(scores - top)

        sums = add(exp(summed(x) if summed else x))
        if self.form == "online" or not rescale:
            sums, running = 0, np.full((len(x), 1), np.finfo(x.dtype).min)
            for block in np.array_split(x, range(16, x.shape[1], 16), axis=1):
                new = np.maximum(running, block.max(-1, keepdims=True))
                sums = sums * (np.exp(running - new) if rescale else 1) + add(np.exp(block - new))
                running = new
        if self.form == "lse":
            return np.exp(x - (top + np.log(sums)))
        terms = self.wide(exp(x).astype(self.out)) if self.form == "stored" else exp(x)
        return terms / sums if self.form == "divide" else terms * (1 / sums)

    def moments(self, x, add, n):
        if self.op == "rms-norm":
            return 0, add(x * x / n) if self.form == "scaled-terms" else add(x * x) / n
        if self.form == "welford":
            mean = squares = np.zeros_like(x[:, :1])
            for count, column in enumerate(x.T[:, :, None], 1):
                delta = column - mean
                mean = mean + delta / count
                squares = squares + delta * (column - mean)
            return mean, squares / n
        if self.form in ("one-pass", "shifted"):
            origin = x[:, :1] if self.form == "shifted" else 0
            mean = add(x - origin) / n
            return mean + origin, add((x - origin) ** 2) / n - mean * mean
        mean = add(x) / n
        return mean, add((x - mean) ** 2) / n

    def norm(self, x, summed=None, add=None, n=None, statistics=None, root=None):
        """`n` and `root` replace the divisor and the root, and `statistics` changes the mean and spread."""
        add = add or (lambda terms: total(terms, self.order))
        mean, spread = self.moments(summed(x) if summed else x, add, n or x.shape[1])
        if statistics:
            mean, spread = statistics(mean, spread)
        divisor = root(spread) if root else np.sqrt(spread + self.eps)
        w, b = self.wide(self.w), self.wide(self.b) if self.op == "layer-norm" else -0.0
        if self.form == "folded":
            return x * (w / divisor) + (b - mean * (w / divisor))
        if self.form == "weight-first":
            return x * w * (1 / divisor)
        z = (x - mean) / divisor if self.form == "divide" else (x - mean) * (1 / divisor)
        if self.form == "llama":
            return self.wide((self.wide(z.astype(self.x.dtype)) * w).astype(self.out)) + b
        return z * w + b


def truncated(kernel):
    wide = replace(kernel, out=F32).run()
    near = wide.astype(kernel.out)
    return (near.view(np.uint16) - (np.abs(near.astype(F32)) > np.abs(wide))).view(kernel.out)


def narrow_sum(kernel):
    narrow = kernel.out if kernel.out != F32 else DTYPES["bf16"]
    return kernel.run(add=lambda terms: total(terms.astype(narrow), "chain").astype(F32))


def with_zeros(kernel, rows, columns):
    got = kernel.run()
    got[rows, columns] = 0
    return got


def padded(x):
    return np.pad(x, [(0, 0), (0, -x.shape[1] % 512)])


def times(array, factor):
    return (array.astype(F32) * factor).astype(F32)


def along_columns(kernel):
    ones = np.ones(len(kernel.x), F32)
    z = replace(kernel, x=kernel.x.T, w=ones, b=0 * ones, out=F32).run().T
    w, b = (1, 0) if kernel.op == "softmax" else (kernel.wide(kernel.w), kernel.wide(kernel.b))
    return (z * w + b * (kernel.op == "layer-norm")).astype(kernel.out)


NORMS = OPS[1:]
# name: the cause, the operations, the data that shows it, and the kernel's output.
FAULTS = {
    "eps outside": ("wrong-eps", NORMS, "tiny", lambda k: k.run(root=lambda v: np.sqrt(v) + k.eps)),
    "eps 1e-6": ("wrong-eps", NORMS, "tiny", lambda k: replace(k, eps=1e-6).run()),
    "eps 3e-5": ("wrong-eps", NORMS, "tiny", lambda k: replace(k, eps=3e-5).run()),
    "no eps": ("wrong-eps", NORMS, "tiny", lambda k: replace(k, eps=0.0).run()),
    "n - 1": (
        "wrong-statistic",
        NORMS,
        "normal",
        lambda k: k.run(statistics=lambda m, v: (m, v * len(k.w) / (len(k.w) - 1))),
    ),
    "variance": (
        "wrong-statistic",
        OPS[1:2],
        "offset",
        lambda k: k.run(summed=lambda x: x - x.mean(-1, keepdims=True)),
    ),
    "mean square": (
        "wrong-statistic",
        OPS[2:],
        "offset",
        lambda k: k.run(statistics=lambda m, v: (m, v + m * m)),
    ),
    "no root": ("wrong-statistic", NORMS, "tiny", lambda k: k.run(root=lambda v: v + k.eps)),
    "first row": ("wrong-statistic", NORMS, "offset", lambda k: k.run(summed=lambda x: x[:1])),
    "padded n": ("wrong-padding", NORMS, "offset", lambda k: k.run(n=padded(k.x).shape[1])),
    "padding": ("wrong-padding", OPS[::2], "offset", lambda k: k.run(summed=padded)),
    "dropped tail": (
        "missing-terms",
        OPS,
        "offset",
        lambda k: k.run(summed=lambda x: x[:, : x.shape[1] // 64 * 64]),
    ),
    "dropped warp": (
        "missing-terms",
        OPS,
        "offset",
        lambda k: k.run(summed=lambda x: x[:, np.arange(x.shape[1]) % 128 < 96]),
    ),
    "doubled tile": (
        "extra-terms",
        OPS,
        "offset",
        lambda k: k.run(summed=lambda x: np.hstack([x, x[:, 32:64]])),
    ),
    "overrun": (
        "extra-terms",
        OPS,
        "offset",
        lambda k: k.run(summed=lambda x: np.hstack([x, np.roll(x, -1, 0)[:, :24]])),
    ),
    "1 + w": ("wrong-weight", NORMS, "normal", lambda k: replace(k, w=1 + k.wide(k.w)).run()),
    "shifted w": ("wrong-weight", NORMS, "normal", lambda k: replace(k, w=np.roll(k.w, 1)).run()),
    "sorted w": ("wrong-weight", NORMS, "normal", lambda k: replace(k, w=np.sort(k.w)).run()),
    "no bias": ("bias", OPS[2:], "normal", lambda k: replace(k, b=0 * k.b).run()),
    "half a bias": ("bias", OPS[2:], "normal", lambda k: replace(k, b=times(k.b, 0.5)).run()),
    "factor": (
        "constant-factor",
        OPS,
        "tiny",
        lambda k: (replace(k, out=F32).run() * F32(1.01)).astype(k.out),
    ),
    "other axis": ("wrong-axis", OPS, "normal", along_columns),
    "narrow sum": ("narrow-accumulator", OPS, "offset", narrow_sum),
    "truncation": ("output-rounding", OPS, "normal", truncated),
    "unwritten": ("bad-region", OPS, "normal", lambda k: with_zeros(k, slice(2, 5), slice(32, 64))),
    "swapped rows": ("permuted-output", OPS, "normal", lambda k: k.run()[::-1]),
    "pitch": (
        "wrong-stride",
        OPS,
        "normal",
        lambda k: replace(k, x=np.resize(k.x, (len(k.x), len(k.w) + 1))[:, :-1]).run(),
    ),
    "no maximum": ("missing-maximum", OPS[:1], "huge", lambda k: k.run(subtract=False)),
    "no rescale": ("missing-rescale", OPS[:1], "wide", lambda k: k.run(rescale=False)),
    "base 2": ("wrong-scale", OPS[:1], "normal", lambda k: replace(k, x=times(k.x, np.log(2))).run()),
    "temperature": ("wrong-scale", OPS[:1], "normal", lambda k: replace(k, x=times(k.x, 1 / 0.7)).run()),
    "mask of zeros": (
        "wrong-mask",
        OPS[:1],
        "masked",
        lambda k: replace(k, x=np.where(np.isinf(k.x), 0, k.wide(k.x))).run(),
    ),
}


def correct_kernel(seed):
    """A random legal kernel, with a random shape and kind of data."""
    random = np.random.default_rng(seed)
    op = OPS[seed % 3]
    format = random.choice(["f16", "bf16", "f32", "f32", "f64"])
    n = random.choice(
        [1, 2, 3, 7, 32, 100, 333, 1024, 4096, 20000], p=np.array([1, 1, 1, 2, 3, 4, 4, 4, 2, 1]) / 23
    )
    shape = (int(random.choice([1, 5, 33] if n < 4096 else [1, 9])), int(n))
    out = random.choice(["f32", "bf16"]) if random.random() < 0.15 and format != "f64" else format
    choices = {"order": random.choice(ORDERS), "form": random.choice(FORMS[op])}
    return Kernel.on(
        op,
        random.choice(DATA[op]),
        format,
        shape,
        seed,
        out,
        eps=float(random.choice([1e-5, 1e-6, 1e-12, 0])),
        **choices,
    )
