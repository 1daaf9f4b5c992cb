"""A model's operation as a call of `gemm`, `conv` or `attention`, on any GPU. It needs no PyTorch."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from . import _core
from ._arrays import dtype_of
from ._attention import attention, check_attention
from ._errors import InputError
from ._matrix import check_conv, check_gemm, conv, gemm, units
from ._report import Report, merge

Kind: TypeAlias = Literal["gemm", "conv", "attention"]
Keywords: TypeAlias = Mapping[str, Any]

_LARGE_OUTPUT = 1 << 24

OPERANDS = {"gemm": ("a", "b"), "conv": ("a", "b"), "attention": ("q", "k", "v")}
_RUN: dict[str, Callable[..., Any]] = {"gemm": gemm, "conv": conv, "attention": attention}
_CHECK: dict[str, Callable[..., Report]] = {
    "gemm": check_gemm,
    "conv": check_conv,
    "attention": check_attention,
}


@dataclass(frozen=True)
class Task:
    kind: Kind
    #: The operands, and the tensors that go by keyword.
    tensors: dict[str, Any]
    #: The keywords that hold on every GPU.
    options: dict[str, Any] = field(default_factory=dict)
    #: What PyTorch's settings let a GPU do: "tf32", "f16-accumulator", "narrow-partials".
    allows: tuple[str, ...] = ()

    @property
    def format(self) -> str:
        return _core.parse_format(dtype_of(self.tensors[OPERANDS[self.kind][0]])).name

    def call(self, function: Callable[..., Any], *after: Any, **keywords: Any) -> Any:
        tensors = dict(self.tensors)
        operands = [tensors.pop(name) for name in OPERANDS[self.kind]]
        return function(*operands, *after, **tensors, **keywords)


@functools.cache
def architecture(arch: str) -> str:
    found = units(arch) if arch else []
    if not found:
        raise InputError(f'arch is "{arch}", which has no modelled unit; name a GPU such as "h100"')
    return found[0].arch


@functools.cache
def _has_matrix_unit(arch: str, format: str) -> bool:
    return any(unit.a_format == format and unit.instruction != "fma" for unit in units(arch))


def _sm(arch: str) -> int:
    """The compute capability, or 0 for AMD."""
    name = architecture(arch)
    return int(name[2:]) if name.startswith("sm") else 0


def has_fused_order(task: Task, arch: str) -> bool:
    return task.format in ("f16", "bf16") and _sm(arch) >= 80


def _uses_tf32(task: Task, arch: str) -> bool:
    return task.format == "f32" and "tf32" in task.allows and _has_matrix_unit(arch, "tf32")


def _plain_keywords(task: Task, arch: str) -> dict[str, Any]:
    """Those of the GPU's usual unit, with nothing that PyTorch's settings merely allow."""
    keywords = {"arch": arch, **task.options}
    if not _sm(arch):
        keywords.pop("kernel", None)  # The presets are NVIDIA's.
    # Every GPU here has a unit for f16. If that is not modelled, a missing unit says nothing about the GPU.
    lacks_unit = _has_matrix_unit(arch, "f16") and not _has_matrix_unit(arch, task.format)
    if task.kind != "attention" and task.format in ("bf16", "f32", "f64") and lacks_unit:
        keywords["instruction"] = "fma"
    return keywords


def keywords_of(task: Task, arch: str, stated: Keywords) -> dict[str, Any]:
    """The keywords that give the task's bits on that GPU."""
    keywords = _plain_keywords(task, arch) | {name: v for name, v in stated.items() if name != "tf32"}
    if task.kind == "attention":
        efficient = "mask" in task.tensors or task.tensors["q"].shape[-1] > 256
        keywords.setdefault("kernel", "torch-efficient" if efficient else "torch-flash")
    elif _uses_tf32(task, arch):
        # As the presets cutlass3 and cutlass2 convert. AMD's unit takes the words as they are.
        rounding = "rne" if _sm(arch) >= 90 else "rna" if _sm(arch) else "truncate"
        keywords |= {"tf32": stated.get("tf32", rounding), "instruction": stated.get("instruction")}
    elif "f16-accumulator" in task.allows and _sm(arch):
        keywords.setdefault("acc_format", "f16")
    return {name: value for name, value in keywords.items() if value is not None}


def run(task: Task, keywords: Keywords) -> Any:
    return task.call(_RUN[task.kind], **keywords)


def _legal_readings(task: Task, arch: str) -> list[dict[str, Any]]:
    """A setting allows a library to lose precision, and does not oblige it to. The likeliest is first."""
    plain = _plain_keywords(task, arch)
    plain.pop("epilogue", None)
    readings = [plain]
    if _uses_tf32(task, arch):
        tf32 = {name: value for name, value in plain.items() if name != "instruction"} | {"format": "tf32"}
        readings.insert(1 if task.kind == "attention" else 0, tf32)
    if "f16-accumulator" in task.allows and _sm(arch):
        readings.insert(0, plain | {"acc_format": "f16"})
    if "narrow-partials" in task.allows:
        narrow = plain | {"split_k_format": task.format}
        readings += [narrow, narrow | {"split_k_merge": "serial"}]
    return readings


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


def judge(task: Task, got: Any, arch: str, stated: Keywords) -> Report:
    """The first reading that passes, or else the one that explains the most."""
    failures = []
    for reading in _legal_readings(task, arch):
        keywords = reading | {name: v for name, v in stated.items() if name != "tf32" or "format" in reading}
        report = _check(task, got, keywords)
        if report.verdict != "wrong":
            return report
        failures.append(report)
    return max(failures, key=lambda report: any(cause.confirmed for cause in report.causes))
