#!/usr/bin/env python3
"""Runs cases on an NVIDIA GPU, and packs the bits that it gives into one archive for `lastbit replay`."""

import argparse
import fnmatch
import io
import json
import lzma  # noqa: F401 - Some builds of Python lack it, which must not come out only after the run.
import os
import signal
import sys
import tarfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "import"))  # The importer's writer of recordings.

from cases import CaptureError, Case, read_suite  # noqa: E402
from driver import Device, Gpu  # noqa: E402
from ptx import target_of  # noqa: E402
from supervisor import Outcome, Setup, identify, run_cases  # noqa: E402
from toolchain import build_parts, find_nvcc  # noqa: E402

PARTS = {"kernel": "kernels", "cublaslt": "cublaslt", "cudnn": "cudnn"}


def positive(text: str) -> float:
    if not 0 < float(text) <= 1e6:
        raise ValueError(text)
    return float(text)


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="capture.py",
        description=__doc__,
        epilog="Exit status: 0 success, 1 a case failed or none was recorded, 2 no GPU or bad input.",
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("capture.tar.xz"), help="default: %(default)s")
    add(
        "--suite",
        type=Path,
        default=HERE / "suite.jsonl",
        help="the cases; default: those of `lastbit suite`",
    )
    add("--only", action="append", metavar="PATTERN", help="the cases whose names match, as in 'wgmma.*'")
    add("--credit", default="lastbit capture", help="who made the recordings")
    add("--minutes", type=positive, default=7, help="for the whole run, with the build; default: %(default)s")
    add("--timeout", type=positive, default=90, help="seconds for one case; default: %(default)s")
    add("--build", type=Path, default=HERE.parents[1] / "build-capture", help="the folder to build in")
    return parser.parse_args(words)


def choose(cases: list[Case], patterns: list[str] | None) -> list[Case]:
    for pattern in patterns or ["*"]:
        if not fnmatch.filter((case.name for case in cases), pattern):
            raise CaptureError(f"no case of the suite matches '{pattern}'")
    return [
        case for case in cases if any(fnmatch.fnmatch(case.name, pattern) for pattern in patterns or ["*"])
    ]


def write_archive(path: Path, files: dict[str, bytes]) -> None:
    """They unpack into one folder, named after the archive. An earlier one stays until this one is whole."""
    partial = path.with_name(path.name + ".partial")
    try:
        # A low preset, since it is written after each runner, and the bits are close to noise.
        with tarfile.open(partial, "w:xz", preset=1) as archive:
            for name, data in files.items():
                entry = tarfile.TarInfo(f"{path.name.removesuffix('.tar.xz')}/{name}")
                entry.size, entry.mtime = len(data), int(time.time())
                archive.addfile(entry, io.BytesIO(data))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def pack(path: Path, outcomes: dict[str, Outcome], provenance: dict[str, Any], log: str) -> None:
    cases = [
        {"name": name, "status": outcome.status, "reason": outcome.reason, "details": outcome.details}
        for name, outcome in outcomes.items()
    ]
    manifest = {"schema": "lastbit.capture/1", "provenance": provenance, "cases": cases}
    files = {"manifest.json": json.dumps(manifest, indent=1).encode(), "build.log": log.encode()}
    recordings = {
        f"{name}.lbrec": outcome.recording for name, outcome in outcomes.items() if outcome.recording
    }
    write_archive(path, files | recordings)


def summarise(outcomes: dict[str, Outcome], path: Path) -> None:
    reasons = Counter((outcome.status, outcome.reason) for outcome in outcomes.values() if outcome.reason)
    for (status, reason), count in sorted(reasons.items(), reverse=True):
        print(f"{count:5} {status}: {reason[:300]}")
    counts = Counter(outcome.status for outcome in outcomes.values())
    totals = ", ".join(f"{counts[status]} {status}" for status in ("recorded", "skipped", "failed"))
    print(f"{totals}. Wrote {path}, {path.stat().st_size / 2**20:.1f} MiB")


def require_new_archive(path: Path) -> None:
    if not path.name.endswith(".tar.xz") or path.name.startswith("."):
        raise CaptureError(f"{path}: name the output NAME.tar.xz")
    if path.exists():
        raise CaptureError(f"{path} exists; choose another name, or remove it")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise CaptureError(f"cannot write into {path.parent}; choose another folder")


def capture(arguments: argparse.Namespace, open_device: Callable[[], Device]) -> int:
    deadline = time.monotonic() + 60 * arguments.minutes
    cases = choose(read_suite(arguments.suite), arguments.only)
    require_new_archive(arguments.output)
    sm, device = identify(open_device, arguments.timeout)
    if not find_nvcc():
        print("nvcc was not found, so only PyTorch and Triton can run; put it on PATH, or set CUDA_HOME")
    print(f"{device['device']} (sm{sm}): building", flush=True)
    parts = sorted({PARTS[case.fields["runner"]] for case in cases if case.fields["runner"] in PARTS})
    build = build_parts(arguments.build, [target_of(sm)], ["inputs", *parts])
    for part, log in build.failures.items():
        print(f"The part '{part}' was not built:\n{log[-1500:]}", flush=True)

    provenance = {"source": arguments.credit, "method": "tools/capture", "date": time.strftime("%Y-%m-%d")}
    outcomes = {case.name: Outcome("failed", "the run was interrupted") for case in cases}
    setup = Setup(open_device, build, provenance)

    def save() -> None:
        pack(arguments.output, outcomes, provenance | device, build.log)

    try:
        for case, outcome in run_cases(cases, sm, setup, deadline, arguments.timeout, save):
            outcomes[case.name] = outcome
            if outcome.status == "failed":
                print(f"failed: {case.name}: {outcome.reason[:200]}", flush=True)
    except KeyboardInterrupt:
        print("Interrupted; packing what there is", flush=True)
    finally:
        save()
    summarise(outcomes, arguments.output)
    statuses = {outcome.status for outcome in outcomes.values()}
    return 0 if "recorded" in statuses and "failed" not in statuses else 1


def main(words: list[str], open_device: Callable[[], Device] = Gpu) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return capture(parse_arguments(words), open_device)
    except (CaptureError, OSError) as error:
        print(f"capture.py: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        print("capture.py: interrupted; an archive holds only the runners that had finished", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
