"""Times lastbit against other packages, and against its own C++ call. docs/peers.md says how to run it.

Each side gets one thread and allocates its result. The sides take turns, and the best time of each counts.
"""

import argparse
import importlib
import importlib.metadata
import json
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import lastbit
import ml_dtypes
import numpy as np

torch, gfloat, gfloat_formats, mmaemu, mmasim = (
    importlib.import_module(name)
    for name in ("torch", "gfloat", "gfloat.formats", "mmaemu", "mmasim.nv_ptx.sim")
)
RANDOM = np.random.default_rng(1)


def race(label: str, ours: Callable[[], Any], peers: dict[str, Callable[[], Any]], turns: int) -> None:
    best: dict[str, float] = {}
    results: dict[str, Any] = {}
    for _ in range(turns):
        for name, work in {"lastbit": ours, **peers}.items():
            start = time.perf_counter()
            results[name] = work()
            best[name] = min(best.get(name, np.inf), time.perf_counter() - start)
    values = {name: lastbit.cast(result, "f32") for name, result in results.items()}
    line = f"{label:26} lastbit {best['lastbit'] * 1000:7.2f} ms"
    for name in peers:
        unlike = lastbit.compare(values[name], values["lastbit"]).mismatches
        line += f"; {name} {best[name] / best['lastbit']:.1f} times that"
        line += f" ({unlike} results differ)" if unlike else ""
    print(line, flush=True)


def mmasim_gemm(a: Any, b: Any, spelling: str, rows: int) -> Any:
    """A chain of its instructions. It takes any M, N and K; bands of rows bound its memory."""
    unit = mmasim.WGMMA("Hopper", spelling)
    return torch.cat([unit(band, b, torch.zeros(len(band), b.shape[1])) for band in a.split(rows)])


def products(side: int) -> None:
    for format, spelling in [("bf16", "m64n256k16.f32.bf16.bf16"), ("e4m3", "m64n256k32.f32.e4m3.e4m3")]:
        a, b = (lastbit.cast(torch.from_numpy(RANDOM.standard_normal((side, side))), format) for _ in "ab")
        peers: dict[str, Callable[[], Any]] = {"mmasim": partial(mmasim_gemm, a, b.t(), spelling, 32)}
        if format == "e4m3":
            peers["mmaemu"] = partial(
                mmaemu.accumulate, a, b, use_fast_accum=True, profile="hopper", splitk=1
            )
        ours = partial(lastbit.gemm, a, b.t(), arch="h100", threads=1)
        race(f"H100 {format} GEMM, {side}-cube", ours, peers, turns=3)


def casts(elements: int) -> None:
    values = RANDOM.standard_normal(elements, np.float32)
    for format, name, info in [
        ("bf16", "bfloat16", gfloat_formats.format_info_bfloat16),
        ("e4m3", "float8_e4m3fn", gfloat_formats.format_info_ocp_e4m3),
        ("e5m2", "float8_e5m2", gfloat_formats.format_info_ocp_e5m2),
        ("e3m2", "float6_e3m2fn", gfloat_formats.format_info_ocp_e3m2),
        ("e2m1", "float4_e2m1fn", gfloat_formats.format_info_ocp_e2m1),
    ]:
        peers: dict[str, Callable[[], Any]] = {
            "ml_dtypes": partial(values.astype, getattr(ml_dtypes, name)),
            "gfloat": partial(gfloat.round_ndarray, info, values, sat=True),
        }
        if hasattr(torch, name):
            peers["torch"] = partial(torch.from_numpy(values).to, getattr(torch, name))
        race(f"cast f32 to {format}", partial(lastbit.cast, values, format, threads=1), peers, turns=5)


def best_seconds(work: Callable[[], Any], turns: int) -> float:
    best = np.inf
    for _ in range(turns):
        start = time.perf_counter()
        work()
        best = min(best, time.perf_counter() - start)
    return best


def overhead(program: str) -> None:
    def native() -> float:
        command = [program, "--benchmark_filter=sm90 bf16, 1024-cube", "--benchmark_format=json"]
        (result,) = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["benchmarks"]
        return float(result["real_time"]) / 1000

    def through_python(operands: Sequence[Any], turns: int) -> float:
        return best_seconds(partial(lastbit.gemm, *operands, arch="h100", threads=1), turns)

    values = RANDOM.standard_normal((2, 1024, 1024))
    operands = {
        "NumPy": lastbit.cast(values, "bf16"),
        "PyTorch": lastbit.cast(torch.from_numpy(values), "bf16"),
    }
    rounds = [[native(), *(through_python(pair, 20) for pair in operands.values())] for _ in range(2)]
    in_cpp, *in_python = np.min(rounds, axis=0)
    print(f"{'H100 bf16 GEMM, 1024-cube':26} C++     {in_cpp * 1000:7.2f} ms")
    for (name, pair), seconds in zip(operands.items(), in_python, strict=True):
        least = through_python(list(pair[:, :1, :1]), 200)
        print(f"  from {name}: {seconds / in_cpp:.3f} times that; a 1-cube call takes {least * 1e6:.0f} us")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", default="build/bin/lastbit_bench")
    program = parser.parse_args().program
    torch.set_num_threads(1)
    names = ("mmasim", "mmaemu", "ml_dtypes", "gfloat", "torch", "numpy")
    print(f"lastbit {lastbit.__version__},", ", ".join(f"{n} {importlib.metadata.version(n)}" for n in names))
    products(side=256)
    casts(elements=1 << 22)
    overhead(program)


if __name__ == "__main__":
    main()
