"""Puts cases to the checks, and prints the figures. Each part returns the targets that it missed."""

import time
from collections import Counter

import lastbit
import numpy as np
from numerics import error_ratio, f64
from summary import CLEAR_RATIO, correct_kernels, is_wrong, list_case, print_times, share

from .cases import OPS, make_case, split_kind

LEAST_FOUND_PERCENT = 95
LEAST_NAMED_PERCENT = 90


def share_of_bound(case):
    """The largest error, over the specification's first-order bound as computed here in f64."""
    truth = case.trial.truth
    shares = np.nan_to_num(abs(case.got.astype(f64) - truth) / case.trial.bound, nan=np.inf, posinf=np.inf)
    return float(shares[~np.isnan(truth)].max(initial=0))


@np.errstate(all="ignore")
def facts(case):
    plan = case.trial.plan
    record = {"description": case.description, "format": plan.format, "out": plan.out, "data": plan.data}
    record |= {"elements": case.got.size, "of_bound": share_of_bound(case)}
    if case.fault:
        ratio = error_ratio(case.got, case.fault_free, case.trial.truth, plan.out)
        record |= {"fault": case.fault.name, "accepted": case.fault.causes, "ratio": ratio}
    return record


def judge(kind, seed, index, checked=True):
    case = make_case(kind, seed, index)
    op, group = split_kind(kind)
    record = {"kind": kind, "index": index, "op": op, "group": group} | facts(case)
    if not checked:
        return record
    began = time.process_time()
    try:
        report = case.trial.check(case.got)
    except lastbit.InputError as error:
        return record | {"verdict": "refused", "reason": str(error)}
    return record | {
        "seconds": time.process_time() - began,
        "verdict": str(report.verdict),
        "reason": report.reason,
        "causes": [cause.id for cause in report.causes],
        "confirmed": [cause.id for cause in report.causes if cause.confirmed],
    }


def is_clear(record):
    return record["group"] == "faulty" and record["ratio"] >= CLEAR_RATIO


def first_cause(record):
    return record["causes"][0] if record["causes"] else "no cause"


def is_named(record):
    return is_wrong(record) and first_cause(record) in record["accepted"]


def rates(records):
    wrong, named = (sum(map(test, records)) for test in (is_wrong, is_named))
    return f"{share(wrong, len(records))} are wrong, and {share(named, wrong)} have a right first cause"


def print_misses(records):
    for op, fault in sorted({(record["op"], record["fault"]) for record in records if not is_named(record)}):
        own = [record for record in records if (record["op"], record["fault"]) == (op, fault)]
        misses = [record for record in own if not is_named(record)]
        said = Counter(first_cause(record) if is_wrong(record) else record["verdict"] for record in misses)
        print(
            f"  {op} {fault} ({' or '.join(own[0]['accepted'])}): {len(misses)} of {len(own)} missed, as",
            ", ".join(f"{word} {count}" for word, count in said.most_common()) + ";",
            *(f"{record['kind']}:{record['index']}" for record in misses[:3]),
        )


def faulty_kernels(records):
    clear = list(filter(is_clear, records))
    print(f"Faults with a ratio of {CLEAR_RATIO} or more: {rates(clear)}")
    for op in OPS:
        if own := [record for record in clear if record["op"] == op]:
            print(f"  {op}: {rates(own)}")
    print("Misses by fault:")
    print_misses(clear)
    rest = [record for record in records if not is_clear(record)]
    print(f"Smaller faults, which have no target: {rates(rest)}")
    misnamed = [record for record in records if set(record["confirmed"][:1]) - set(record["accepted"])]
    print(f"Faults whose first confirmed cause is not accepted: {share(len(misnamed), len(records))}")
    wrong, named = (sum(map(test, clear)) for test in (is_wrong, is_named))
    targets = {
        f"{LEAST_FOUND_PERCENT}% of faults are wrong": 100 * wrong >= LEAST_FOUND_PERCENT * len(clear),
        f"{LEAST_NAMED_PERCENT}% of those have a right first cause": 100 * named
        >= LEAST_NAMED_PERCENT * wrong,
    }
    return [target for target, met in targets.items() if not met]


def summarize(records):
    refused = [record for record in records if record["verdict"] == "refused"]
    for record in refused:
        list_case(record, f"refused ({record['reason']})")
    missed = ["no case is refused"] if refused else []
    records = [record for record in records if record["verdict"] != "refused"]
    correct = [record for record in records if record["group"] != "faulty"]
    faulty = [record for record in records if record["group"] == "faulty"]
    if correct:
        missed += correct_kernels(correct)
        print(f"  of PyTorch: {sum(record['group'] == 'torch' for record in correct)}")
    if faulty:
        missed += faulty_kernels(faulty)
    print_times(correct, faulty)
    return missed


def summarize_unchecked(records):
    """Judges the study itself, against f64."""
    beyond = [record for record in records if record["group"] != "faulty" and record["of_bound"] > 1]
    for kind in dict.fromkeys(record["kind"] for record in records):
        own = [record for record in records if record["kind"] == kind]
        if own[0]["group"] == "faulty":
            clear = list(filter(is_clear, own))
            outside = share(sum(record["of_bound"] > 1 for record in clear), len(clear))
            print(f"{kind}: {len(own)}; with a ratio of {CLEAR_RATIO} or more, {outside} break the bound")
        else:
            most = max(record["of_bound"] for record in own)
            print(f"{kind}: {len(own)}, using up to {most:.2f} of the bound")
    for record in beyond:
        list_case(record, f"{record['of_bound']:.3g} times the bound")
    return ["every correct kernel keeps the specification's bound"] if beyond else []
