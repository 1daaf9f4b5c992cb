"""`python -m lastbit.torch`, the command for a saved trace."""

import argparse
import contextlib
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from ._errors import InputError
from ._torch_check import ModelReport
from ._torch_difference import Comparison
from .torch import check, compare_archs, load


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("trace", type=Path, help="a file that lastbit.torch.record(...).save wrote")
    common.add_argument("--arch", required=True, help="the GPU, such as h100 or sm90")
    common.add_argument(
        "--modules", action="append", metavar="PATTERN", help="only these modules, and those in them"
    )
    common.add_argument("--html", type=Path, metavar="FILE", help="write a page with a plot")
    common.add_argument("--json", type=Path, metavar="FILE", help="write every figure, or print them with -")
    common.add_argument("--threads", type=_positive, metavar="N", help="threads for each call")
    common.add_argument(
        "--progress", action=argparse.BooleanOptionalAction, help="show a bar; a terminal has one anyway"
    )
    parser = argparse.ArgumentParser(
        prog="python -m lastbit.torch", description="Works on a model's saved trace."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    judge = commands.add_parser("check", parents=[common], help="find the first layer that is wrong")
    judge.add_argument(
        "--accept", choices=["exact", "plausible"], default="exact", help="the worst verdict that exits 0"
    )
    judge.add_argument("--jobs", type=_positive, default=1, metavar="N", help="check in N processes")
    judge.add_argument("--sample", type=_positive, metavar="N", help="judge about N elements of each call")
    judge.add_argument("--no-search", action="store_true", help="look for no other schedule")
    judge.add_argument("--no-diagnosis", action="store_true", help="look for no cause")
    compare = commands.add_parser(
        "compare-archs", parents=[common], help="show how two GPUs differ in each call"
    )
    compare.add_argument("--against", required=True, help="the other GPU")
    return parser


def _run(given: argparse.Namespace) -> tuple[ModelReport | Comparison, bool]:
    trace = load(given.trace)
    progress = sys.stderr.isatty() if given.progress is None else given.progress
    shared = {"arch": given.arch, "modules": given.modules, "progress": progress}
    if given.command == "compare-archs":
        comparison = compare_archs(trace, against=given.against, threads=given.threads, **shared)
        return comparison, comparison.first is None
    with ProcessPoolExecutor(given.jobs) if given.jobs > 1 else contextlib.nullcontext() as executor:
        result = check(
            trace,
            executor=executor,
            pending=2 * given.jobs,
            threads=given.threads or (1 if executor else None),
            sample=given.sample,
            search=not given.no_search,
            diagnose=not given.no_diagnosis,
            **shared,
        )
    return result, result.verdict in ("exact", given.accept)


def main() -> int:
    given = _parser().parse_args()
    prints_json = given.json == Path("-")
    outputs = {"to_html": given.html, "to_json": None if prints_json else given.json}
    try:
        with contextlib.ExitStack() as stack:
            # Making the drafts first finds a bad path before the work, and leaves no file half written.
            drafts = []
            for method, path in outputs.items():
                if path is None:
                    continue
                if path.is_dir() or not path.parent.is_dir() or path.resolve() == given.trace.resolve():
                    raise InputError(
                        f"cannot write {path}: it is a folder or the trace, or its folder is missing"
                    )
                folder = stack.enter_context(tempfile.TemporaryDirectory(dir=path.parent, prefix=".lastbit-"))
                drafts.append((method, Path(folder, "draft"), path))
            result, passed = _run(given)
            for method, draft, _ in drafts:
                draft.write_text(getattr(result, method)(), encoding="utf-8")
            for _, draft, path in drafts:
                draft.replace(path)
    except (InputError, OSError) as error:
        print(f"lastbit: {error}", file=sys.stderr)
        return 2
    print(result.to_json().rstrip() if prints_json else result)
    return 0 if passed else 1
