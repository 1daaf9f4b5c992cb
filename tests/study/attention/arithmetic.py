"""The ways in which correct kernels add, divide and exponentiate in f32."""

from dataclasses import dataclass

import numpy as np
from numerics import bits, f32, f64

LOG2E, LN2 = f32(np.log2(np.e)), f32(np.log(2))


def padded(x, multiple, value=0, axis=-1):
    widths = [(0, 0)] * x.ndim
    widths[axis] = (0, -x.shape[axis] % multiple)
    return np.pad(x, widths, constant_values=value)


def power_of_two(n):
    return 1 << (n - 1).bit_length()


def by_thread(x, threads, vector=1, value=0):
    """[..., step, thread]: what each thread loads in turn."""
    x = padded(x, threads * vector, value).reshape(*x.shape[:-1], -1, threads, vector)
    return x.swapaxes(-1, -2).reshape(*x.shape[:-3], -1, threads)


def butterfly(x, add=np.add):
    while x.shape[-1] > 1:
        x = add(*np.split(x, 2, axis=-1))
    return x


def row_sum(x, threads, vector=1):
    """Each thread adds its terms in turn, and a butterfly joins the threads. No threads mean pairwise."""
    if not threads:
        return x.sum(-1, keepdims=True)
    return butterfly(np.cumsum(by_thread(x, threads, vector), axis=-2)[..., -1, :])


def safe(maximum):
    return np.where(maximum == -np.inf, f32(0), maximum)


@dataclass(frozen=True)
class Functions:
    """Each result lies from `low` to `high` ULP from the nearest f32. Equal inputs give equal results."""

    low: int
    high: int
    divides: bool  # Or multiplies by a reciprocal.
    flushes: bool

    @staticmethod
    def draw(random):
        low, high = random.choice([(0, 0), (0, 0), (-1, 1), (-2, 2), (-2, 0), (0, 2)])
        return Functions(low, high, random.random() < 0.4, random.random() < 0.5)

    def __str__(self):
        words = [f"errors of {self.low} to {self.high} ULP", "division" if self.divides else "reciprocal"]
        return ", ".join(words + ["flushing"] * self.flushes)

    def approximate(self, true):
        y = true.astype(f32)
        if self.low or self.high:
            hashed = (bits(y) * np.uint32(0x9E3779B1) >> 16).astype(np.int32)
            moved = (y.view(np.int32) + hashed % (self.high - self.low + 1) + self.low).view(f32)
            y = np.where(np.isfinite(y) & (abs(y) > 2.0**-125) & (y != 1), moved, y)
        return np.where(abs(y) < 2.0**-126, y * 0, y) if self.flushes else y

    def exp(self, x):
        return self.approximate(np.exp(x, dtype=f64))

    def exp2(self, x):
        return self.approximate(np.exp2(x, dtype=f64))

    def log2(self, x):
        return self.approximate(np.log2(x, dtype=f64))

    def sqrt(self, x):
        return self.approximate(np.sqrt(x, dtype=f64))

    def rsqrt(self, x):
        return self.approximate(1 / np.sqrt(x, dtype=f64))

    def divide(self, a, b):
        return a / b if self.divides else a * self.approximate(1 / np.asarray(b, f64))
