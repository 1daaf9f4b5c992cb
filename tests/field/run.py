"""Scores the diagnosis on faults that were rebuilt from public bug reports. All outputs are emulated.

The exit status is 1 if a target is missed.
"""

import argparse
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The workers fill the processors.

from corpus import load

LEAST_RIGHT = 0.9
MOST_WRONG = 0.02


def outcome_of(fault, report):
    """A region that is only located, or no cause at all, misleads nobody; any other id does."""
    if report.verdict != "wrong":
        return "passed"
    if not report.causes:
        return "no cause"
    first = report.causes[0]
    if first.id in fault.causes:
        return "right"
    if first.id == "bad-region":
        return "region only"
    return "falsely confirmed" if first.confirmed else "wrong cause"


def judge(task):
    name, seed, mended = task
    fault = load()[name]
    case = fault.case(seed, faulty=not mended)
    start = time.process_time()
    report = case.check(**({} if case.operation == "quantize" else {"threads": 1}))
    seconds = time.process_time() - start
    if mended:
        outcome = "false alarm" if report.verdict == "wrong" else "right"
    else:
        outcome = outcome_of(fault, report)
    causes = "".join(f"\n    {c.id}{' (confirmed)' * c.confirmed}: {c.message}" for c in report.causes)
    return outcome, f"{outcome}: {name}, seed {seed}, is {' or '.join(fault.causes)}; {seconds:.1f} s{causes}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the faults whose names contain one of these, as `2:`")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--mended", action="store_true", help="check the mended kernels, which must pass")
    parser.add_argument("--all", action="store_true", help="print the causes that are right too")
    parser.add_argument("--jobs", type=int, default=2, help="worker processes")
    options = parser.parse_args()
    names = [name for name in load() if not options.names or any(part in name for part in options.names)]
    tasks = [(name, seed, options.mended) for name in names for seed in options.seeds]
    if not tasks:
        parser.error("no fault has such a name")
    counts = Counter()
    with ProcessPoolExecutor(options.jobs) as pool:
        for outcome, line in pool.map(judge, tasks):
            counts[outcome] += 1
            if options.all or outcome != "right":
                print(line, flush=True)
    print(f"{len(tasks)} cases:", ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    missed = counts["right"] < LEAST_RIGHT * len(tasks) or counts["wrong cause"] >= MOST_WRONG * len(tasks)
    return 1 if missed or counts["falsely confirmed"] or counts["false alarm"] else 0


if __name__ == "__main__":
    sys.exit(main())
