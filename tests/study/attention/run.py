"""A seeded study of the checks of attention, softmax and norms: correct kernels pass, and faults get names.

The kernels were written without a look at the code that judges them, and none ran on a GPU. If you give the
count of any kind, only such kinds run. The exit status is 1 if a target is missed.
"""

import argparse
import importlib.util
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The workers fill the processors.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from run import json_line

from attention.cases import fault_of, make_case, split_kind
from attention.judge import facts, judge, summarize, summarize_unchecked

# For each operation: correct kernels, PyTorch's, and faulty ones.
COUNTS = {
    "attention": (1100, 200, 800),
    "softmax": (300, 60, 150),
    "rms-norm": (300, 60, 175),
    "layer-norm": (300, 60, 200),
}
KINDS = {
    op + suffix: count
    for op, counts in COUNTS.items()
    for suffix, count in zip(("", "-torch", "-faulty"), counts, strict=True)
}


def case_name(text):
    kind, _, index = text.partition(":")
    if kind not in KINDS or not index.isdigit():
        raise argparse.ArgumentTypeError(f"write KIND:INDEX, where KIND is one of {', '.join(KINDS)}")
    return kind, int(index)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    for kind, count in KINDS.items():
        parser.add_argument(f"--{kind}", dest=kind, type=int, metavar="N", help=f"how many ({count})")
    parser.add_argument("--percent", type=int, default=100, help="run this share of every count")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="WORD[,WORD]",
        help="keep cases of this operation, fault or accepted cause, or that are correct, torch or faulty;"
        " given twice, cases that meet both",
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2, help="worker processes")
    parser.add_argument(
        "--log", type=Path, default=Path(os.devnull), help="gets a line of JSON for each case"
    )
    parser.add_argument("--show", type=case_name, metavar="KIND:INDEX", help="print one case and its report")
    parser.add_argument("--no-check", action="store_true", help="only compare the study's kernels with f64")
    return parser.parse_args()


def counts(options):
    given = {kind: count for kind in KINDS if (count := getattr(options, kind)) is not None}
    chosen = given or KINDS
    if not given and not importlib.util.find_spec("torch"):
        print("NOT CHECKED WITH torch: it is not installed")
        chosen = {kind: count for kind, count in KINDS.items() if not kind.endswith("-torch")}
    return {kind: -(-count * options.percent // 100) for kind, count in chosen.items()}


def is_kept(kind, index, only):
    fault = fault_of(kind, index)
    words = {*split_kind(kind), *([fault.name, *fault.causes] if fault else [])}
    return all(words & set(choices.split(",")) for choices in only)


def judge_named(name):
    try:
        return judge(*name)
    except Exception as error:
        raise RuntimeError(f"in case {name[0]}:{name[2]}") from error


def show(kind, index, options):
    case = make_case(kind, options.seed, index)
    for name, value in facts(case).items():
        print(f"{name}: {value}", flush=True)
    if not options.no_check:
        print(f"\n{case.trial.check(case.got)}")


def main():
    options = arguments()
    if options.show:
        show(*options.show, options)
        return 0
    names = [
        (kind, options.seed, index, not options.no_check)
        for kind, count in counts(options).items()
        for index in range(count)
        if is_kept(kind, index, options.only)
    ]
    if not names:
        sys.exit("No case is left: check the counts and the words of --only.")
    records = []
    with options.log.open("w") as log, ProcessPoolExecutor(options.jobs) as pool:
        for record in pool.map(judge_named, names):
            records.append(record)
            print(json_line(record), file=log, flush=True)
    missed = (summarize_unchecked if options.no_check else summarize)(records)
    for target in missed:
        print(f"MISSED: {target}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
