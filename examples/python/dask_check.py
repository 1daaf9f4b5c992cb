"""Checks a large GEMM on a Dask cluster: each task judges a band of rows, and the reports merge into one.

python dask_check.py a.npy b.npy d.npy --arch h100 [--format bf16] [--scheduler tcp://HOST:8786]
"""

import argparse
import sys
from typing import Any

import lastbit
import numpy as np
from distributed import Client
from numpy.typing import NDArray


def check_on_cluster(client: Any, case: lastbit.Case, got: NDArray[Any], rows: int) -> lastbit.Report:
    everywhere = client.scatter(case, broadcast=True)
    parts = []
    for first in range(0, len(got), rows):
        window = np.s_[first : min(first + rows, len(got)), :]
        band = client.scatter(got[window], hash=False)
        # Dask already runs a task on each core.
        parts.append(client.submit(lastbit.Case.check, everywhere, band, window=window, threads=1))
    return lastbit.merge(client.gather(parts))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("a", "b", "got"):
        parser.add_argument(name)
    parser.add_argument("--arch", required=True)
    parser.add_argument("--format", help="of A and B")
    parser.add_argument("--out-format")
    parser.add_argument("--rows", type=int, default=1024, help="for each task")
    parser.add_argument("--scheduler", help="its address; by default, two workers start on this machine")
    arguments = parser.parse_args()

    a, b = (lastbit.load(path, format=arguments.format) for path in (arguments.a, arguments.b))
    got = lastbit.load(arguments.got, format=arguments.out_format)
    if got.shape != (len(a), b.shape[-1]):
        parser.error(f"the output has shape {got.shape}, which {a.shape} times {b.shape} does not give")
    case = lastbit.Case("gemm", a, b, arch=arguments.arch, format=arguments.format)
    local: dict[str, Any] = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(arguments.scheduler, **({} if arguments.scheduler else local)) as client:  # type: ignore[no-untyped-call]
        report = check_on_cluster(client, case, got, arguments.rows)
    print(report)
    return 0 if report.verdict == "exact" else 1


if __name__ == "__main__":
    sys.exit(main())
