"""Times approximate instructions, correctly rounded functions and casts against NumPy.

Each side gets one thread and allocates its result. The sides take turns, and the best time of each counts.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import lastbit
import numpy as np

RANDOM = np.random.default_rng(1)
FUNCTIONS = ("ex2", "lg2", "rcp", "rsqrt", "sqrt", "sin", "cos")
NARROW_FORMS = ("ex2.approx.f16", "tanh.approx.f16", "ex2.approx.ftz.bf16", "tanh.approx.bf16")
APPROXIMATIONS = (
    *(f"{name}.approx{flush}.f32" for name in FUNCTIONS for flush in (".ftz", "")),
    "tanh.approx.f32",
    *(f"div.{kind}{flush}.f32" for kind in ("approx", "full") for flush in (".ftz", "")),
    *(name + pair for name in NARROW_FORMS for pair in ("", "x2")),
    "rcp.approx.ftz.f64",
    "rsqrt.approx.ftz.f64",
    *("__expf", "__logf", "expf", "__powf", "__tanf"),
)


def print_ratio(label: str, ours: Callable[[], Any], baseline: Callable[[], Any], elements: int) -> None:
    best = [np.inf, np.inf]
    for _ in range(15):
        for side, work in enumerate((ours, baseline)):
            start = time.thread_time()
            work()
            best[side] = min(best[side], time.thread_time() - start)
    print(
        f"{label:24} {best[0] / best[1]:5.2f}   {best[0] / elements * 1e9:6.2f} ns for each element",
        flush=True,
    )


def approximations(elements: int) -> None:
    print("Over NumPy's f32 exp")
    values = RANDOM.standard_normal((2, elements), np.float32)
    for name in APPROXIMATIONS:
        format = name.split(".")[-1].removesuffix("x2") if "." in name else "f32"
        operands = lastbit.cast(values, format)[: 2 if name.startswith(("div", "__pow")) else 1]
        print_ratio(
            name, partial(lastbit.op, name, *operands, threads=1), partial(np.exp, values[0]), elements
        )


def correctly_rounded(elements: int) -> None:
    print("Over NumPy's f64 exp")
    x, y, z = RANDOM.standard_normal((3, elements), np.float32)
    baseline = partial(np.exp, x.astype(np.float64))
    any_bits = RANDOM.integers(0, 1 << 32, elements, np.uint32).view(np.float32)
    cases = {name: [x] for name in ("exp", "exp2", "tanh", "erf")} | {
        name: [abs(x)] for name in ("log", "log2", "sqrt")
    }
    for name, operands in (cases | {"pow": [abs(x), y], "fma": [x, y, z]}).items():
        call = partial(lastbit.op, name, threads=1)
        print_ratio(name, partial(call, *operands), baseline, elements)
        print_ratio("  of random bits", partial(call, any_bits, *operands[1:]), baseline, elements)
        if name not in ("sqrt", "fma"):
            print_ratio("  toward zero", partial(call, *operands, round="rz"), baseline, elements)
    print_ratio(
        "exp in bf16", partial(lastbit.op, "exp", lastbit.cast(x, "bf16"), threads=1), baseline, elements
    )


def casts(elements: int) -> None:
    print(f"Over NumPy's narrowing copy of {elements} values from u32 to u8")
    x = RANDOM.standard_normal(elements, np.float32)
    for format in ("e4m3", "e5m2", "e4m3fnuz", "e3m2", "e2m3", "e2m1"):
        print_ratio(
            f"cast to {format}",
            partial(lastbit.cast, x, format, threads=1),
            partial(x.view("u4").astype, "u1"),
            elements,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", type=int, default=1 << 20)
    elements = parser.parse_args().elements
    print(f"lastbit {lastbit.__version__}, NumPy {np.__version__}, {elements} normal random values")
    approximations(elements)
    correctly_rounded(elements)
    casts(4 * elements)
    casts(16 * elements)


if __name__ == "__main__":
    main()
