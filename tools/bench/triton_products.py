"""Times a Triton product on the executor against `gemm` and Triton's interpreter. See docs/triton.md.

Each side gets one thread, and the executor's checks are on. The least CPU time of several runs counts.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lastbit
import torch
import triton
import triton.language as tl
from lastbit.triton import device
from triton.runtime.interpreter import InterpretedFunction

TILE = 128


def product(a, b, out, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):  # type: ignore[no-untyped-def]
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    terms = tl.arange(0, DEPTH)
    a += rows[:, None] * k + terms[None, :]
    b += terms[:, None] * n + columns[None, :]
    total = tl.full((TILE, TILE), 0, tl.float32)
    for _ in range(0, k, DEPTH):
        total = tl.dot(tl.load(a), tl.load(b), total)
        a += DEPTH
        b += DEPTH * n
    tl.store(out + rows[:, None] * n + columns[None, :], total.to(tl.float16))


COMPILED = triton.jit(product)


def run(kernel: Any, a: Any, b: Any, warps: int = 4) -> Any:
    (m, k), n = a.shape, b.shape[1]
    out = torch.empty(m, n, dtype=torch.float16)
    # The interpreter of Triton 3.6 cannot loop to a bound that is no constant under NumPy 2.4.
    kernel[m // TILE, n // TILE](
        a, b, out, n, k if kernel is COMPILED else tl.constexpr(k), TILE, 64, num_warps=warps
    )
    return out


def operands(m: int) -> tuple[Any, Any]:
    torch.manual_seed(0)
    return torch.randn(m, 512, dtype=torch.float16), torch.randn(512, 512, dtype=torch.float16)


def least_seconds(sides: list[Callable[[], Any]], turns: int) -> list[float]:
    least = [float("inf")] * len(sides)
    for _ in range(turns):
        for i, side in enumerate(sides):
            start = time.process_time()
            side()
            least[i] = min(least[i], time.process_time() - start)
    return least


def compare(arch: str, warps: int) -> None:
    a, b = operands(512)
    gemm = partial(lastbit.gemm, a, b, arch=arch, kernel="triton", out_format="f16", threads=1)
    emulated = partial(run, COMPILED, a, b, warps)
    interpreted = partial(run, InterpretedFunction(product), a, b)
    with device(arch, threads=1):
        if lastbit.compare(emulated(), gemm()).mismatches:
            sys.exit(f"{arch}: the kernel and gemm differ")
        ours, baseline = least_seconds([emulated, gemm], turns=15)
    (theirs,) = least_seconds([interpreted], turns=3)
    unlike = lastbit.compare(interpreted(), gemm()).mismatches
    print(
        f"{arch:5} 512-cube, {warps} warps: {1000 * ours:5.1f} ms, {ours / baseline:.1f} times gemm, "
        f"{ours / theirs:.2f} times the interpreter, of whose results {unlike} differ"
    )


def peak_kib() -> int:
    """Since the last call, as Linux counts it."""
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    Path("/proc/self/clear_refs").write_text("5")
    return peak


def measure_alone(arch: str, m: int) -> None:
    a, b = operands(m)
    with device(arch, threads=1):
        run(COMPILED, a[:TILE].clone(), b)
        peak_kib()
        before = peak_kib()
        (seconds,) = least_seconds([partial(run, COMPILED, a, b)], turns=3)
    print(seconds, peak_kib() - before)


def growth(arch: str) -> None:
    """Each size has a process of its own, whose peak memory it raises."""
    commands = ([sys.executable, __file__, arch, "--rows", str(m)] for m in (1024, 10240))
    small, large = (list(map(float, subprocess.check_output(command).split())) for command in commands)
    print(
        f"{arch:5} 320 blocks against 32: {large[0] / small[0]:.1f} times the time, "
        f"{large[1] / 1024:.0f} MiB against {small[1] / 1024:.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archs", nargs="*", default=["sm80", "sm90"])
    parser.add_argument(
        "--rows", type=int, help="print only the time and the memory of a product with this M"
    )
    given = parser.parse_args()
    torch.set_num_threads(1)
    if given.rows:
        return measure_alone(given.archs[0], given.rows)
    print(f"lastbit {lastbit.__version__}, Triton {triton.__version__}")
    for arch in given.archs:
        compare(arch, warps=4)
        compare(arch, warps=8)
        growth(arch)


if __name__ == "__main__":
    main()
