"""Assertions that take the place of `torch.testing.assert_close`, and whose message is the diagnosis.

Each takes the arguments of the check of the same name, and returns its report. `accept="plausible"` also
lets through an output that another order of summation, or a vendor's error bound, explains.
"""

from typing import Any

from typing_extensions import Unpack

from ._attention import check_attention
from ._elementwise import check_cast, check_op
from ._errors import InputError
from ._matrix import check_conv, check_gemm
from ._norms import check_layer_norm, check_rms_norm, check_softmax
from ._quantize import Quantized, check_quantize
from ._report import Report, compare
from ._scaled_mm import check_scaled_mm
from ._types import (
    Accept,
    ArrayLike,
    CastOptions,
    CheckAttentionOptions,
    CheckConvOptions,
    CheckGemmOptions,
    CheckLayerNormOptions,
    CheckOpOptions,
    CheckQuantizeOptions,
    CheckRmsNormOptions,
    CheckScaledMmOptions,
    CheckSoftmaxOptions,
    FormatLike,
)

__all__ = [
    "MismatchError",
    "assert_attention",
    "assert_cast",
    "assert_conv",
    "assert_gemm",
    "assert_layer_norm",
    "assert_op",
    "assert_quantize",
    "assert_rms_norm",
    "assert_same_bits",
    "assert_scaled_mm",
    "assert_softmax",
]

__tracebackhide__ = True  # pytest then points at the caller's line.


class MismatchError(AssertionError):
    """An output was not accepted."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        advice = '\nPass accept="plausible" to allow this.' if self.report.verdict == "plausible" else ""
        return f"{self.report}{advice}"


def _require(report: Report, accept: Accept) -> Report:
    if accept not in ("exact", "plausible"):
        raise InputError(f"cannot accept {accept!r}; choose exact or plausible")
    if report.verdict not in ("exact", accept):
        raise MismatchError(report)
    return report


def assert_gemm(
    a: "ArrayLike | Quantized[Any]",
    b: "ArrayLike | Quantized[Any]",
    got: ArrayLike,
    *,
    accept: Accept = "exact",
    **options: Unpack[CheckGemmOptions],
) -> Report:
    """Asserts that `got` is A times B as `arch` computes it."""
    return _require(check_gemm(a, b, got, **options), accept)


def assert_conv(
    x: ArrayLike,
    w: ArrayLike,
    got: ArrayLike,
    *,
    accept: Accept = "exact",
    **options: Unpack[CheckConvOptions],
) -> Report:
    """Asserts that `got` is the convolution of X and W as `arch` computes it."""
    return _require(check_conv(x, w, got, **options), accept)


def assert_attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    got: ArrayLike,
    *,
    accept: Accept = "exact",
    **options: Unpack[CheckAttentionOptions],
) -> Report:
    """Asserts that `got` is attention as a known kernel computes it on `arch`."""
    return _require(check_attention(q, k, v, got, **options), accept)


def assert_op(
    name: str, *operands_and_got: ArrayLike, accept: Accept = "exact", **options: Unpack[CheckOpOptions]
) -> Report:
    """Asserts that the last array is the operation's result on the others: `assert_op("add", a, b, got)`."""
    return _require(check_op(name, *operands_and_got, **options), accept)


def assert_cast(
    x: ArrayLike, got: ArrayLike, to: FormatLike, *, accept: Accept = "exact", **options: Unpack[CastOptions]
) -> Report:
    """Asserts that `got` is `x` rounded to the format `to`."""
    return _require(check_cast(x, got, to, **options), accept)


def assert_quantize(
    x: ArrayLike,
    quantized: "Quantized[Any] | ArrayLike",
    scheme: str | None = None,
    *,
    accept: Accept = "exact",
    **options: Unpack[CheckQuantizeOptions],
) -> Report:
    """Asserts that `quantized` is `x` under a legal recipe for the scheme, or under the stated one."""
    return _require(check_quantize(x, quantized, scheme, **options), accept)


def assert_scaled_mm(
    input: ArrayLike,
    mat2: ArrayLike,
    scale_a: ArrayLike,
    scale_b: ArrayLike,
    got: ArrayLike,
    bias: "ArrayLike | None" = None,
    scale_result: "ArrayLike | None" = None,
    out_dtype: "FormatLike | None" = None,
    use_fast_accum: bool = False,
    *,
    accept: Accept = "exact",
    **options: Unpack[CheckScaledMmOptions],
) -> Report:
    """Asserts that `got` is what `torch._scaled_mm` gives on `arch` for the other arguments."""
    report = check_scaled_mm(
        input, mat2, scale_a, scale_b, got, bias, scale_result, out_dtype, use_fast_accum, **options
    )
    return _require(report, accept)


def assert_softmax(
    x: ArrayLike, got: ArrayLike, *, accept: Accept = "exact", **options: Unpack[CheckSoftmaxOptions]
) -> Report:
    """Asserts that `got` is the softmax of each row of `x`."""
    return _require(check_softmax(x, got, **options), accept)


def assert_rms_norm(
    x: ArrayLike,
    w: "ArrayLike | None",
    got: ArrayLike,
    *,
    accept: Accept = "exact",
    **options: Unpack[CheckRmsNormOptions],
) -> Report:
    """Asserts that `got` is the RMS norm of each row of `x`, times `w`."""
    return _require(check_rms_norm(x, w, got, **options), accept)


def assert_layer_norm(
    x: ArrayLike,
    w: "ArrayLike | None",
    b: "ArrayLike | None",
    got: ArrayLike,
    *,
    accept: Accept = "exact",
    **options: Unpack[CheckLayerNormOptions],
) -> Report:
    """Asserts that `got` is the layer norm of each row of `x`, times `w`, plus `b`."""
    return _require(check_layer_norm(x, w, b, got, **options), accept)


def assert_same_bits(got: ArrayLike, want: ArrayLike, *, format: "FormatLike | None" = None) -> Report:
    """Asserts that two arrays have the same bits, NaNs and the signs of zeros included."""
    return _require(compare(got, want, format=format), "exact")
