"""Judges one task, allowing for the shortcuts that its kernel was free to take. It needs no PyTorch."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ._attention import check_attention
from ._errors import InputError
from ._matrix import check_conv, check_gemm
from ._report import Report, merge
from ._torch_tasks import (
    OPERANDS,
    Keywords,
    Task,
    compute_capability,
    keywords_of,
    plain_keywords,
    run,
    uses_tf32,
)

_LARGE_OUTPUT = 1 << 24
_FEW_PRODUCTS = 1 << 25
_CHUNK = 1 << 16
_CHECK: dict[str, Callable[..., Report]] = {
    "gemm": check_gemm,
    "conv": check_conv,
    "attention": check_attention,
}
# A shortcut looks like a cause whose id starts so. Any other that gives every bit is a fault.
_LIKE_SHORTCUTS = ("narrow-", "other-", "wrong-format", "rounded-scales")
_MOST_SLICES = 16


class _Reading(NamedTuple):
    task: Task
    keywords: dict[str, Any]
    #: The shortcut, if a reader would not expect it.
    note: str = ""


def _running_sums(task: Task) -> int:
    """PyTorch's own convolutions add to the output once for each tap of the filter, or for each image."""
    if task.options["direction"] == "dgrad":
        return math.prod(task.tensors["b"].shape[2:])
    return len(task.tensors["a"])


def _readings(task: Task, arch: str) -> Iterator[_Reading]:
    """A kernel may take a shortcut, and need not. The likeliest reading is first."""
    plain = plain_keywords(task, arch)
    plain.pop("epilogue", None)
    narrow = plain | {"split_k_format": task.format}
    serial = narrow | {"split_k_merge": "serial"}
    tf32 = {name: value for name, value in plain.items() if name != "instruction"} | {"format": "tf32"}
    # A check without a search would only truncate.
    rounded_tf32 = [tf32 | {"tf32": mode} for mode in ("rne", "rna") if task.kind != "attention"]
    if "sums-in-output" in task.allows and task.kind == "conv" and _running_sums(task) > 1:
        note = f"PyTorch's own convolution keeps a running sum in {task.format}"
        yield _Reading(
            task, serial | {"split_k": _running_sums(task), "k_tile": 1, "instruction": "fma"}, note
        )
    if "f16-accumulator" in task.allows and compute_capability(arch):
        yield _Reading(task, plain | {"acc_format": "f16"})
    if uses_tf32(task, arch) and task.kind != "attention":
        yield _Reading(task, tf32)
    yield _Reading(task, plain)
    if uses_tf32(task, arch):
        yield from (_Reading(task, each) for each in ([tf32] if task.kind == "attention" else rounded_tf32))
    if "narrow-partials" in task.allows:
        note = f"PyTorch's settings let cuBLAS keep partial sums in {task.format}"
        for keywords in (narrow, serial, serial | {"split_k": _MOST_SLICES}):
            yield _Reading(task, keywords, note)
    if "narrow-factors" in task.allows:
        dtype = task.tensors["a"].dtype.type
        factors = {name: float(dtype(plain[name])) for name in ("alpha", "beta") if name in plain}
        yield _Reading(task, plain | factors, f"PyTorch rounds alpha and beta to {task.format}")
    if "tf32-inputs" in task.allows and uses_tf32(dataclasses.replace(task, allows=("tf32",)), arch):
        for keywords in (tf32, *rounded_tf32):
            yield _Reading(task, keywords, "PyTorch's settings let the CPU round f32 operands to tf32")
    if "bf16-inputs" in task.allows:
        rounded = {name: task.tensors[name].astype(ml_dtypes.bfloat16) for name in OPERANDS[task.kind]}
        coarse = dataclasses.replace(task, tensors=task.tensors | rounded)
        keywords = plain_keywords(coarse, arch)
        keywords.pop("epilogue", None)
        yield _Reading(coarse, keywords, "PyTorch's settings let the CPU round f32 operands to bf16")


def _check(task: Task, got: Any, keywords: Keywords) -> Report:
    """A check holds two more copies of the output, so a large call that is mostly output goes in halves."""
    inputs = sum(x.nbytes for x in task.tensors.values())
    is_whole = not (keywords.get("sample") or keywords.get("window")) and keywords.get("groups", 1) == 1
    if not (is_whole and got.nbytes > max(_LARGE_OUTPUT, 4 * inputs)):
        report: Report = task.call(_CHECK[task.kind], got, **keywords)
        return report
    axis, middle = got.shape.index(max(got.shape)), max(got.shape) // 2
    windows = [
        tuple(half if each == axis else slice(None) for each in range(got.ndim))
        for half in (slice(0, middle), slice(middle, None))
    ]
    return merge(task.call(_CHECK[task.kind], got, **{**keywords, "window": window}) for window in windows)


def _without_flushing(task: Task, got: Any, arch: str) -> Any:
    """The output, but right wherever flushing could explain its error. None if it explains none."""
    a, b = task.tensors["a"], task.tensors["b"]
    with np.errstate(invalid="ignore", over="ignore"):
        largest = max(1.0, *(abs(float(end)) for x in (a, b) for end in (x.min(), x.max())))
        reach = 2.0**-124 * min(a.size, b.size) * largest * max(1, abs(task.options.get("alpha", 1)))
        mended, is_changed = np.array(run(task, keywords_of(task, arch, {})), order="C", ndmin=1), False
        for start in range(0, got.size, _CHUNK):
            ours, theirs = mended.reshape(-1)[start : start + _CHUNK], got.flat[start : start + _CHUNK]
            apart = np.abs(ours.astype(np.float64) - theirs.astype(np.float64))
            is_flushed = (apart > 0) & (apart <= min(reach, 2.0**-64))
            ours[~is_flushed] = theirs[~is_flushed]
            is_changed = is_changed or bool(is_flushed.any())
    return mended.reshape(got.shape) if is_changed else None


def _first_passing(task: Task, got: Any, arch: str, stated: Keywords) -> tuple[Report, str]:
    failures = []
    for reading in _readings(task, arch):
        own = {name: v for name, v in stated.items() if name != "tf32" or "format" in reading.keywords}
        report = _check(reading.task, got, reading.keywords | own)
        if report.verdict != "wrong":
            return report, reading.note
        if any(cause.confirmed and not cause.id.startswith(_LIKE_SHORTCUTS) for cause in report.causes):
            return report, ""
        failures.append(report)
    return max(failures, key=lambda report: any(cause.confirmed for cause in report.causes)), ""


def judge(task: Task, got: Any, arch: str, stated: Keywords) -> tuple[Report, str]:
    """The first reading that passes, with its note, or else the one that explains the most."""
    # Each thread holds megabytes of its own, and saves little time in a small call.
    products = math.sqrt(got.size * math.prod(task.tensors[name].size for name in OPERANDS[task.kind][:2]))
    if products < _FEW_PRODUCTS and stated.get("threads") is None:
        stated = {**stated, "threads": 1}
    report, note = _first_passing(task, got, arch, stated)
    if report.verdict == "wrong" and "flushing" in task.allows and task.kind != "attention":
        mended = _without_flushing(task, got, arch)
        if mended is not None and _first_passing(task, mended, arch, stated)[0].verdict != "wrong":
            raise InputError("it has subnormal numbers, which this CPU's kernel flushes to zero")
    return report, note
