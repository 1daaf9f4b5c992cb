"""A slow transcription of the attention orders and of the special-function unit, from their descriptions.

It was written without a look at lastbit's own model, and takes only plain products, `fma` and casts from it.
Each function works on one head. Its rows are independent, so they share arrays.

The descriptions are silent on these points. Here the file follows the model, and so does not judge it:
- A row visits only the blocks that meet its window, and a right window of 0 is causal.
- FlashAttention-2 chooses its block for a left window as if it were not causal.
- Splits cut the padded length of a ragged batch, and their merge takes a NaN sum for zero.
- fp8's factor of 256 enters the exponent in a multiply-add with the maximum.
- Triton's tile is square, a row whose window has no key is zero, and under a mask all hidden keys are -inf.
"""

import csv
from dataclasses import dataclass

import lastbit
import numpy as np

f32, f64 = np.float32, np.float64
INF = f32(np.inf)


def word(bits):
    return np.uint32(bits).view(f32)


LOG2E, LN2, NAN = word(0x3FB8AA3B), word(0x3F317218), word(0x7FFFFFFF)


def flush(x):
    return np.where(abs(x) < 2.0**-126, np.copysign(f32(0), x), x)


def fma(a, b, c):
    return lastbit.op("fma", *(np.array(x, f32) for x in np.broadcast_arrays(a, b, c)))


def cut(integer, exponent):
    """integer * 2^exponent, with its leading 24 bits."""
    fraction, more = np.frexp(integer.astype(f64))
    value = np.ldexp(np.floor(fraction * 2**24), more - 24 + exponent)
    return np.where(value < 2.0**-126, 0, value).astype(f32)


def truncated_squares():
    k, total = np.arange(1 << 17), 0
    for j in range(17):
        for i in range(j + 1):
            column = 2 * i if i == j else i + j + 1
            if column >= 19:
                total = total + ((k >> i & k >> j & 1) << column)
    return total >> 19


def exponent_and_fraction(x):
    bits = x.view("u4").astype(np.int64)
    return (bits >> 23 & 0xFF) - 127, bits & 0x7FFFFF


class SpecialFunctions:
    """The methods that end in `ftz` are the unit itself."""

    def __init__(self, coefficients):
        with coefficients.open() as file:
            rows = sorted(csv.DictReader(file), key=lambda row: int(row["row"]))
        self.tables = {
            name: np.array(
                [[int(row[c]) for c in ("c0", "c1", "c2")] for row in rows if row["function"] == name]
            )
            for name in ("ex2", "lg2", "rcp")
        }
        self.squares = truncated_squares()

    def interpolate(self, name, row, k):
        a, b, c, bias = {"ex2": (15, 2, 2, 57224), "lg2": (14, 2, 3, 68886), "rcp": (14, 0, 1, 53198)}[name]
        c0, c1, c2 = np.moveaxis(self.tables[name][row], -1, 0)
        return c0 * 2**a + c1 * k * 2**b + c2 * self.squares[k] * 2**c + bias

    def ex2_ftz(self, x):
        # Beyond 200 every result is zero or infinity.
        q = np.floor(np.fmin(abs(x), 200).astype(f64) * 2**23).astype(np.int64)
        q = np.where(x < 0, np.where(q % 2**23 == 0, -q, -q - 1), q)
        index = q % 2**23
        y = cut(self.interpolate("ex2", index >> 17, index % 2**17), q // 2**23 - 40)
        return np.where(np.isnan(x), NAN, y)

    def lg2_ftz(self, x):
        x = flush(x)
        e, index = exponent_and_fraction(x)
        v = e * 2**36 + self.interpolate("lg2", index >> 17, index % 2**17) // 16
        y = np.where(v >= 0, cut(v, -36), -cut(-v - 1, -36))
        return np.select([x == 1, x == 0, x == INF, x > 0], [f32(0), -INF, INF, y], NAN)

    def rcp_ftz(self, x):
        x = flush(x)
        e, fraction = exponent_and_fraction(x)
        y = cut(self.interpolate("rcp", fraction >> 16, 2 * (fraction % 2**16)), -40 - e)
        return np.where(
            np.isnan(x), NAN, np.copysign(np.select([x == 0, abs(x) == INF], [INF, f32(0)], y), x)
        )

    def ex2(self, x):
        y = self.ex2_ftz(np.where(x < -126, x * f32(0.5), x))
        return np.where(x < -126, y * y, y)

    def lg2(self, x):
        return np.where(abs(x) < 2.0**-126, self.lg2_ftz(x * f32(2**24)) - f32(24), self.lg2_ftz(x))

    def div_full(self, a, b):
        factor = np.select([abs(b) < 2.0**-126, abs(b) > 2.0**126], [f32(2**24), f32(0.25)], f32(1))
        return a * factor * self.rcp_ftz(b * factor)

    def expf(self, x):
        u = np.fmin(np.fmax(fma(x, word(0x3BBB989D), 0.5), 0), 1)
        n = np.floor(252 * u.astype(f64)) - 126
        return (self.ex2_ftz(fma(x, word(0x32A57060), fma(x, LOG2E, -n))) * 2.0**n).astype(f32)


def logf(x):
    return np.log(x.astype(f64)).astype(f32)


@dataclass
class Head:
    sfu: SpecialFunctions
    arch: str
    q: np.ndarray
    k: np.ndarray
    v: np.ndarray
    scale: f32
    causal: bool
    low: np.ndarray  # The first and last key of each row's window. They may lie outside the keys.
    high: np.ndarray
    keep: np.ndarray
    bias: np.ndarray
    n: int
    padded_keys: int

    def blocks(self):
        return list(range(0, len(self.k), self.n))

    def block(self, x, first):
        part = np.zeros((self.n, x.shape[1]), x.dtype)
        part[: len(x) - first] = x[first : first + self.n]
        return part

    def chain(self, a, b, start=None):
        return lastbit.gemm(a, b, acc_init=start, arch=self.arch, out_format="f32", threads=1)

    def visits(self, first):
        keys = first + np.arange(self.n)
        return ((self.low <= keys) & (keys <= self.high) & (keys < len(self.k))).any(1, keepdims=True)

    def scores(self, first, above=True):
        """`above` masks the keys after each window too."""
        keys = first + np.arange(self.n)
        keep = self.block(self.keep.T, first).T & (keys >= self.low) & ~(above & (keys > self.high))
        return np.where(keep, self.chain(self.q, self.block(self.k, first).T), -INF)

    def values(self, p, first, start=None):
        return self.chain(lastbit.cast(p, self.v.dtype), self.block(self.v, first), start)

    def start(self, lanes=1):
        """The maximum, the sums and the output."""
        rows = len(self.q)
        return np.full((rows, 1), -INF), np.zeros((rows, lanes), f32), np.zeros((rows, self.v.shape[1]), f32)


def row_maximum(x):
    """Like the GPU's, it passes over a NaN."""
    return np.fmax.reduce(x, axis=1, keepdims=True)


def or_zero(m):
    return np.where(m == -INF, f32(0), m)


def by_lane(p):
    """The terms that the four lanes meet in turn. Lane t owns columns 8n + 2t and 8n + 2t + 1."""
    return [p[:, [n + 2 * t + i for t in range(4)]] for n in range(0, p.shape[1], 8) for i in (0, 1)]


def fast_math(kernel):
    """What an operation does to its operands and its result."""
    return (lambda x: x) if kernel == "torch-flash" else flush


def flash_split(head, kernel, blocks):
    """The output, LSE, and which rows have no sum."""
    sfu, ftz, is_torch = head.sfu, fast_math(kernel), kernel == "torch-flash"
    ex2, lg2 = (sfu.ex2, sfu.lg2) if is_torch else (sfu.ex2_ftz, sfu.lg2_ftz)
    c = f32(f64(head.scale) * np.log2(np.e))
    gain = f32(256 if head.q.itemsize == 1 else 1)
    m, lanes, o = head.start(lanes=4)
    for first in reversed(blocks):
        s = ftz(head.scores(first))
        new = np.fmax(m, row_maximum(s))
        z = or_zero(new)
        r = ex2(ftz(m - z) * c)
        p = ex2(s * c - z * c if is_torch else fma(s, c, ftz(fma(-z, c, np.log2(gain)))))
        m = new
        leading, *others = by_lane(p)
        lanes = ftz(fma(lanes, r, leading))
        for term in others:
            lanes = lanes + term
        o = np.where(head.visits(first), head.values(p, first, ftz(o * r)), o)
    l0, l1, l2, l3 = np.hsplit(lanes, 4)
    total = (l0 + l2) + (l1 + l3)
    empty = (total == 0) | np.isnan(total)
    factor = np.where(empty, f32(1), 1 / total if is_torch else sfu.rcp_ftz(total))
    lse = ftz(fma(m, c * LN2 if kernel == "flash3" else head.scale, lg2(total / gain) * LN2))
    return ftz(ftz(o) * factor), lse, empty


def sum_of_splits(terms, d):
    padded_d = next(size for size in (32, 64, 96, 128, 192, 256) if d <= size)
    threads = 32 if padded_d % 128 == 0 else 16 if padded_d % 64 == 0 else 8
    terms = [sum(terms[i::threads]) for i in range(min(threads, len(terms)))]
    while len(terms) & (len(terms) - 1):
        terms.append(f32(0))
    while half := len(terms) // 2:
        terms = [terms[i] + terms[half + i] for i in range(half)]
    return terms[0]


def flash(head, kernel, splits):
    blocks = head.blocks()
    if splits == 1:
        o, lse, empty = flash_split(head, kernel, blocks)
        return o, np.where(empty, -INF if kernel == "flash3" else INF, lse)
    sfu, ftz, is_torch = head.sfu, fast_math(kernel), kernel == "torch-flash"
    exp = sfu.expf if is_torch else lambda x: sfu.ex2_ftz(ftz(x) * LOG2E)
    each = -(-head.padded_keys // (head.n * splits))
    parts = [flash_split(head, kernel, blocks[i * each : (i + 1) * each]) for i in range(splits)]
    lses = [np.where(empty, -INF, lse) for _, lse, empty in parts]
    top = or_zero(np.fmax.reduce(lses))
    total = sum_of_splits([exp(lse - top) for lse in lses], head.q.shape[1])
    whole = logf(total) + top if is_torch else ftz(fma(sfu.lg2_ftz(total), LN2, top))
    whole = np.where(total > 0, whole, INF)
    o = f32(0)
    for (part, _, _), lse in zip(parts, lses, strict=True):
        o = ftz(fma(exp(lse - whole), part, o))
    return o, whole


def efficient(head):
    m, total, o = head.start()
    is_wide = head.q.shape[1] > 128
    for first in head.blocks():
        x = (head.scores(first) * head.scale + head.block(head.bias.T, first).T) * LOG2E
        new = np.fmax(m, row_maximum(x))
        p = head.sfu.ex2(x - or_zero(new))
        r = np.where(new > m, head.sfu.ex2(m - new), f32(1))
        m, total = new, total * r
        for group in range(0, head.n, 32):
            l0, l1, l2, l3 = np.hsplit(sum(by_lane(p[:, group : group + 32])), 4)
            total = total + ((l0 + l1) + (l2 + l3))
        inverse = np.where(total == 0, f32(1), 1 / total)
        a = np.where(head.visits(first + head.n), f32(1), inverse)
        after = fma(a, head.values(p, first), (a * r) * o) if is_wide else head.values(p, first, o * r)
        o = np.where(head.visits(first), after, o)
    return o if is_wide else o * inverse, np.where(total == 0, f32(0), m / LOG2E + logf(total))


def triton(head):
    c = head.scale * f32(1.44269504)
    first_diagonal = head.high // head.n * head.n
    last_diagonal = first_diagonal + head.n - 1
    m, total, o = head.start()
    for first in head.blocks():
        s = head.scores(first, above=not head.causal)
        new = np.fmax(m, row_maximum(s) * c)
        exponent = fma(s, c, -or_zero(new))
        if head.causal:
            x = s * c + np.where(first + np.arange(head.n) > head.high, f32(-1e6), f32(0))
            x = np.where((first > last_diagonal) | (head.high < 0), -INF, x)
            on_diagonal = first + head.n > first_diagonal
            new = np.where(on_diagonal, np.fmax(m, row_maximum(x)), new)
            exponent = np.where(on_diagonal, x - or_zero(new), exponent)
        p, r = head.sfu.ex2_ftz(exponent), head.sfu.ex2_ftz(m - or_zero(new))
        terms = by_lane(p)
        while len(terms) > 1:
            terms = [a + b for a, b in zip(terms[::2], terms[1::2], strict=True)]
        l0, l1, l2, l3 = np.hsplit(terms[0], 4)
        m, total, o = new, fma(total, r, (l0 + l2) + (l1 + l3)), head.values(p, first, o * r)
    return head.sfu.div_full(o, np.where(total == 0, f32(1), total)), m + np.log2(total.astype(f64)).astype(
        f32
    )


def usual_block(kernel, arch, d, causal, splits):
    if kernel == "torch-efficient":
        sizes = {64: 64, 256: 128}
    elif kernel == "flash3":
        sizes = {64: 128 if causal else 192, 96: 144, 128: 128 if causal else 176, 192: 112, 256: 80}
    elif splits > 1:
        sizes = {64: 256, 128: 128, 256: 64}
    else:
        sizes = {64: 128, 96: 64, 128: 32 if arch in ("sm86", "sm89") and not causal else 64, 256: 64}
    return next(n for most, n in sizes.items() if d <= most)


def gpu_nans(x):
    bits = x.view(f"u{x.itemsize}")
    return np.where(np.isnan(x), np.iinfo(bits.dtype).max >> 1, bits).view(x.dtype)


@np.errstate(all="ignore")
def attention(
    sfu, q, k, v, *, arch, kernel, out_format, causal=False, window_left=None, window_right=None, mask=None,
    softmax_scale=None, block_n=None, split_kv=1, q_lengths=None, kv_lengths=None,
):  # fmt: skip
    """The output and LSE. Rows past `q_lengths` are zero in both. Triton and fp8 need `block_n`."""
    (batch, heads, rows, d), (_, kv_heads, keys, dv) = q.shape, v.shape
    scale = f32(d**-0.5 if softmax_scale is None else softmax_scale)
    causal = causal or window_right == 0
    n = block_n or usual_block(
        kernel, arch, d, causal and (window_left is None or kernel == "flash3"), split_kv
    )
    is_masked = mask is not None
    mask = np.broadcast_to(True if mask is None else mask, (batch, heads, rows, keys))
    out, lse = np.zeros((batch, heads, rows, dv), f32), np.zeros((batch, heads, rows, 1), f32)
    for b, h in np.ndindex(batch, heads):
        s = rows if q_lengths is None else q_lengths[b]
        t = keys if kv_lengths is None else kv_lengths[b]
        diagonal = np.arange(s)[:, None] + (0 if causal == "top-left" else t - s)
        own = mask[b, h, :s, :t]
        keep, bias = (
            (own, np.zeros((s, t), f32)) if own.dtype == bool else (np.ones((s, t), bool), own.astype(f32))
        )
        low = diagonal - (s + t if window_left is None else window_left)
        high = diagonal + (0 if causal else s + t if window_right is None else window_right)
        g = h // (heads // kv_heads)
        operands = q[b, h, :s], k[b, g, :t], v[b, g, :t]
        head = Head(sfu, arch, *operands, scale, causal and not is_masked, low, high, keep, bias, n, keys)
        order = {"torch-efficient": efficient, "triton": triton}.get(kernel)
        out[b, h, :s], lse[b, h, :s] = order(head) if order else flash(head, kernel, split_kv)
    return gpu_nans(lastbit.cast(out, out_format)), gpu_nans(lse[..., 0])
