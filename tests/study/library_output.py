"""Puts real cuBLASLt outputs to the check: the fp8 GEMMs that mmaemu recorded on an RTX 4060 and an H100.

All are correct. The exit status is 1 if one is called wrong or is given a confirmed cause, if under 99% are
exact unhinted, or if one is not exact with its logged split.
"""

import argparse
import csv
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import lastbit
import numpy as np

HINTS = ("none", "kernel", "split")


@cache
def archive(path):
    return np.load(path)


def calls(folder):
    with (folder / "index.csv").open() as index:
        return list(csv.DictReader(index))


def f32(bits):
    return np.array([int(bits, 16)], np.uint32).view(np.float32)


def check(folder, call, hint, **more):
    """With no hint, the check gets what every caller knows: the operands, scales, formats and GPU."""
    options = {name: call[name] for name in ("arch", "a_format", "b_format", "out_format")}
    options |= {"scale_a": f32(call["scale_a"]), "scale_b": f32(call["scale_b"]), "threads": 1}
    if call["scale_result"] and call["out_format"] in ("e4m3", "e5m2"):
        options["out_scale"] = float(f32(call["scale_result"])[0])
    if hint != "none":
        options["kernel"] = "cublaslt-fast" if call["fast_accum"] == "1" else "cublaslt"
    if hint == "split":
        options["split_k"] = int(call["split_k"])
    tensors = archive(folder / call["file"])
    return lastbit.check_gemm(tensors[call["a"]], tensors[call["b"]], tensors[call["id"]], **options | more)


def outcome(folder, hint, call):
    report = check(folder, call, hint)
    return report.verdict, any(cause.confirmed for cause in report.causes)


def missed_targets(folder, chosen, run=map):
    missed = []
    for hint in HINTS:
        outcomes = list(run(partial(outcome, folder, hint), chosen))
        verdicts = Counter(verdict for verdict, _ in outcomes)
        blamed = sum(confirmed for _, confirmed in outcomes)
        print(f"hint {hint}: {len(chosen)} calls, {dict(verdicts)}, {blamed} with a confirmed cause")
        for call, (verdict, confirmed) in zip(chosen, outcomes, strict=True):
            if verdict != "exact" or confirmed:
                print(f"  {call['id']}: {verdict}")
        least_exact = len(chosen) if hint == "split" else 0.99 * len(chosen)
        if verdicts["wrong"] or blamed or verdicts["exact"] < least_exact:
            missed.append(hint)
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="take every n-th call")
    parser.add_argument("--jobs", type=int, default=2, help="worker processes")
    options = parser.parse_args()
    data = os.environ.get("LASTBIT_DATA", Path(__file__).resolve().parents[3] / "shared")
    folder = Path(data) / "recordings" / "mmaemu"
    if not folder.is_dir():
        parser.error(f"{folder} is missing; set LASTBIT_DATA to the folder that holds recordings/")
    with ProcessPoolExecutor(options.jobs) as pool:
        return (
            1
            if missed_targets(folder, calls(folder)[:: options.every], partial(pool.map, chunksize=8))
            else 0
        )


if __name__ == "__main__":
    sys.exit(main())
