"""Runs other people's Triton kernels, unmodified, and holds each against its reference. See docs/triton.md.

A case is a function in one of the files `of_*.py`. It passes if its results agree and no fault is reported.
"""

import argparse
import importlib
import inspect
import re
import sys
import traceback

import lastbit as lb
import pytest
import torch

PACKAGES = ["liger", "fla", "torchao", "gemlite"]


def cases_of(package):
    module = importlib.import_module(f"of_{package}")
    return {
        name.removeprefix("case_"): case
        for name, case in inspect.getmembers(module, inspect.isfunction)
        if name.startswith("case_")
    }


def outcome(case, gpu, verbose):
    """Returns the kernels that ran, and what went wrong."""
    gpu.launches.clear()
    torch.manual_seed(17)
    problem = None
    try:
        case()
        assert gpu.launches, "it launched no kernel"
    except (Exception, pytest.fail.Exception) as error:
        problem = traceback.format_exc() if verbose else f"{type(error).__name__}: {str(error)[:600]}"
    return sorted({launch.kernel for launch in gpu.launches}), problem


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", default=PACKAGES, help=f"any of {', '.join(PACKAGES)}")
    parser.add_argument("--arch", default="h100")
    parser.add_argument("--only", default="", help="a pattern for the names of cases")
    parser.add_argument("--verbose", action="store_true", help="print the traceback of each failure")
    given = parser.parse_args()
    agreeing, counts = set(), {"passed": 0, "FAILED": 0}
    # Few SMs keep the persistent kernels' grids small. The packages ask about the GPU as they are imported.
    with lb.triton.device(given.arch, as_cuda=True, multiprocessors=4) as gpu:
        for package in given.packages:
            for name, case in cases_of(package).items():
                if not re.search(given.only, name):
                    continue
                kernels, problem = outcome(case, gpu, given.verbose)
                word = "FAILED" if problem else "passed"
                counts[word] += 1
                agreeing.update((package, kernel) for kernel in kernels if not problem)
                print(f"{word} {package} {name} ({gpu.grade}): {' '.join(kernels)}", flush=True)
                if problem:
                    print(f"    {problem}", flush=True)
    print(
        f"{counts['passed']} of {sum(counts.values())} cases passed, with {len(agreeing)} distinct kernels."
    )
    return 1 if counts["FAILED"] or not counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
