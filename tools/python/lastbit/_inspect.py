"""Looking into one element of a product, and at how a product differs between GPUs."""

from dataclasses import dataclass, field
from typing import Any, Literal, overload

from typing_extensions import Unpack

from . import _core
from ._errors import InputError
from ._quantize import Quantized
from ._report import Report
from ._types import (
    ArrayLike,
    CompareArchsOptions,
    ExplainConvOptions,
    ExplainGemmOptions,
    ExplainNormOptions,
    Norm,
)


@dataclass(frozen=True)
class Explanation:
    """One element of a golden output. `print` gives the steps, as the command does."""

    at: tuple[int, ...]
    format: str
    bits: int
    value: float
    true_value: float  #: The result in real numbers, to the nearest double.
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.text)


@overload
def explain(
    a: "ArrayLike | Quantized[Any]",
    b: "ArrayLike | Quantized[Any]",
    op: Literal["gemm"] = "gemm",
    **options: Unpack[ExplainGemmOptions],
) -> Explanation: ...
@overload
def explain(
    a: ArrayLike, b: ArrayLike, op: Literal["conv"], **options: Unpack[ExplainConvOptions]
) -> Explanation: ...
@overload
def explain(
    a: ArrayLike, b: "ArrayLike | None", op: Norm, **options: Unpack[ExplainNormOptions]
) -> Explanation: ...
def explain(a: Any, b: Any, op: str = "gemm", **options: Any) -> Explanation:
    """How the element `at` of `gemm(a, b, ...)` or `conv(a, b, ...)` is computed, step by step.

    The instructions that take any of the slice `terms` are shown bit by bit.
    For "softmax", "rms-norm" and "layer-norm", `a` is x and `b` is the weight or None, and `at` may be a row.
    """
    if not isinstance(op, str) or isinstance(a, str):
        raise TypeError('the operands come first, as in explain(x, w, "conv", at=...)')
    if op.replace("_", "-") in ("softmax", "rms-norm", "layer-norm"):
        if op == "softmax" and b is not None:
            raise TypeError('a softmax has no weight; write explain(x, None, "softmax", at=...)')
        bias = options.pop("bias", None) if op.startswith("layer") else None
        at, format, bits, value, true_value, text = _core.explain_norm(op, (a, b, bias), options)
        return Explanation(tuple(at), format, bits, value, true_value, text.rstrip("\n"))
    if op not in ("gemm", "conv"):
        raise InputError(f"cannot explain {op!r}; choose gemm or conv, or softmax, rms-norm or layer-norm")
    at, format, bits, value, true_value, text = _core.explain(a, b, op == "conv", options)
    return Explanation(tuple(at), format, bits, value, true_value, text.rstrip("\n"))


def compare_archs(
    a: "ArrayLike | Quantized[Any]", b: "ArrayLike | Quantized[Any]", **options: Unpack[CompareArchsOptions]
) -> Report:
    """How `gemm(a, b, ...)` on the GPU `against` differs from that on `arch`. It is never "wrong"."""
    return Report(_core.compare_archs(a, b, options))
