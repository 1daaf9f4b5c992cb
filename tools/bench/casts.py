"""Sets lastbit's casts against those of ml_dtypes and, if it is installed, PyTorch.

Each side gets one thread and 2^24 near-normal f32 values, and allocates its result. The best time counts.
"""

import argparse
import importlib
import importlib.util
import json
import subprocess
import timeit
from functools import partial
from typing import Any

ELEMENTS = 1 << 24
OTHER_NAMES = {
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e4m3fnuz": "float8_e4m3fnuz",
    "e5m2fnuz": "float8_e5m2fnuz",
    "e3m2": "float6_e3m2fn",
    "e2m3": "float6_e2m3fn",
    "e2m1": "float4_e2m1fn",
}


def lastbit_seconds(program: str, name: str) -> float:
    command = [program, f"--benchmark_filter=^cast f32 to {name} ", "--benchmark_format=json"]
    (result,) = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["benchmarks"]
    return float(result["real_time"]) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", default="build/bin/lastbit_bench")
    program = parser.parse_args().program

    values = importlib.import_module("numpy").random.default_rng(1).standard_normal(ELEMENTS, "float32")
    peers: list[tuple[Any, Any]] = [(importlib.import_module("ml_dtypes"), values.astype)]
    if importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        torch.set_num_threads(1)
        peers.append((torch, torch.from_numpy(values).to))

    for name, other_name in OTHER_NAMES.items():
        ours = lastbit_seconds(program, name)
        line = f"f32 to {name:9} {ours / ELEMENTS * 1e9:.2f} ns an element"
        for module, convert in peers:
            if hasattr(module, other_name):
                theirs = min(
                    timeit.repeat(partial(convert, getattr(module, other_name)), number=1, repeat=15)
                )
                line += f", {theirs / ours:.1f} times as fast as {module.__name__} {module.__version__}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
