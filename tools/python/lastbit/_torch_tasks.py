"""A model's operation as a call of `gemm`, `conv` or `attention`, on any GPU. It needs no PyTorch."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from . import _core
from ._arrays import dtype_of
from ._attention import attention
from ._errors import InputError
from ._matrix import conv, gemm, units

Kind: TypeAlias = Literal["gemm", "conv", "attention"]
Keywords: TypeAlias = Mapping[str, Any]

OPERANDS = {"gemm": ("a", "b"), "conv": ("a", "b"), "attention": ("q", "k", "v")}
_RUN: dict[str, Callable[..., Any]] = {"gemm": gemm, "conv": conv, "attention": attention}


@dataclass(frozen=True)
class Task:
    kind: Kind
    #: The operands, and the tensors that go by keyword.
    tensors: dict[str, Any]
    #: The keywords that hold on every GPU.
    options: dict[str, Any] = field(default_factory=dict)
    #: The shortcuts that its kernel may take, such as "tf32". `_torch_leeway` has them all.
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


def compute_capability(arch: str) -> int:
    """It is 0 for AMD."""
    name = architecture(arch)
    return int(name[2:]) if name.startswith("sm") else 0


def has_fused_order(task: Task, arch: str) -> bool:
    return task.format in ("f16", "bf16") and compute_capability(arch) >= 80


def uses_tf32(task: Task, arch: str) -> bool:
    return task.format == "f32" and "tf32" in task.allows and _has_matrix_unit(arch, "tf32")


def plain_keywords(task: Task, arch: str) -> dict[str, Any]:
    """Those of the GPU's usual unit, with nothing that PyTorch's settings merely allow."""
    keywords = {"arch": arch, **task.options}
    if not compute_capability(arch):
        keywords.pop("kernel", None)  # The presets are NVIDIA's.
    # Every GPU here has a unit for f16. If that is not modelled, a missing unit says nothing about the GPU.
    lacks_unit = _has_matrix_unit(arch, "f16") and not _has_matrix_unit(arch, task.format)
    if task.kind != "attention" and task.format in ("bf16", "f32", "f64") and lacks_unit:
        keywords["instruction"] = "fma"
    return keywords


def keywords_of(task: Task, arch: str, stated: Keywords) -> dict[str, Any]:
    """The keywords that give the task's bits on that GPU."""
    sm = compute_capability(arch)
    keywords = plain_keywords(task, arch) | {name: v for name, v in stated.items() if name != "tf32"}
    if task.kind == "attention":
        efficient = "mask" in task.tensors or task.tensors["q"].shape[-1] > 256
        keywords.setdefault("kernel", "torch-efficient" if efficient else "torch-flash")
    elif uses_tf32(task, arch):
        # As the presets cutlass3 and cutlass2 convert. AMD's unit takes the words as they are.
        rounding = "rne" if sm >= 90 else "rna" if sm else "truncate"
        keywords |= {"tf32": stated.get("tf32", rounding), "instruction": stated.get("instruction")}
    elif "f16-accumulator" in task.allows and sm:
        keywords.setdefault("acc_format", "f16")
    return {name: value for name, value in keywords.items() if value is not None}


def run(task: Task, keywords: Keywords) -> Any:
    return task.call(_RUN[task.kind], **keywords)
