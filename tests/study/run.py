"""A seeded study of verdicts: correct kernels must pass, faulty ones must fail, and no schedule is a guess.

The kernels were written from the interface alone, without a look at the code that judges them. All are
emulated. The exit status is 1 if a target is missed.
"""

import argparse
import json
import math
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The workers fill the processors.

from cases import make_case
from judge import check, judge
from summary import summarize

KINDS = ("correct", "faulty")


def case_name(text):
    kind, _, index = text.partition(":")
    if kind not in KINDS or not index.isdigit():
        raise argparse.ArgumentTypeError("write correct:INDEX or faulty:INDEX")
    return kind, int(index)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--correct", type=int, default=10000, help="how many correct kernels")
    parser.add_argument("--faulty", type=int, default=1500, help="how many faulty kernels")
    parser.add_argument("--first", type=int, default=0, help="the first index of both kinds")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2, help="worker processes")
    parser.add_argument(
        "--log", type=Path, default=Path(os.devnull), help="gets a line of JSON for each case"
    )
    parser.add_argument("--show", type=case_name, metavar="KIND:INDEX", help="print one case and its report")
    return parser.parse_args()


def judge_named(name):
    try:
        return judge(*name)
    except Exception as error:
        raise RuntimeError(f"in case {name[0]}:{name[2]}") from error


def json_line(record):
    """JSON has no infinity, so an unbounded ratio is null."""
    return json.dumps({name: None if value == math.inf else value for name, value in record.items()})


def main():
    options = arguments()
    if options.show:
        kind, index = options.show
        case = make_case(kind, options.seed, index)
        print(f"{case.description}\n\n{check(case)}")
        return 0
    names = [(kind, options.seed, options.first + i) for kind in KINDS for i in range(getattr(options, kind))]
    records = []
    with options.log.open("w") as log, ProcessPoolExecutor(options.jobs) as pool:
        for record in pool.map(judge_named, names):
            records.append(record)
            print(json_line(record), file=log, flush=True)
    return 1 if summarize(records) else 0


if __name__ == "__main__":
    sys.exit(main())
