"""Softmax, RMS norm and layer norm over the last axis."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from typing_extensions import Unpack

from . import _core
from ._arrays import to_numpy
from ._report import Report
from ._types import (
    ArrayLike,
    CheckLayerNormOptions,
    CheckRmsNormOptions,
    CheckSoftmaxOptions,
    FormatLike,
    GenerateRowsOptions,
)


def check_softmax(x: ArrayLike, got: ArrayLike, **options: Unpack[CheckSoftmaxOptions]) -> Report:
    """Judges `got` as the softmax of each row of `x`. A score of -inf is masked."""
    return Report(_core.check_norm("softmax", (x,), got, options))


def check_rms_norm(
    x: ArrayLike, w: "ArrayLike | None", got: ArrayLike, **options: Unpack[CheckRmsNormOptions]
) -> Report:
    """Judges `got` as `x / sqrt(mean(x * x) + eps) * w`, row by row."""
    return Report(_core.check_norm("rms-norm", (x, w), got, options))


def check_layer_norm(
    x: ArrayLike,
    w: "ArrayLike | None",
    b: "ArrayLike | None",
    got: ArrayLike,
    **options: Unpack[CheckLayerNormOptions],
) -> Report:
    """Judges `got` as `(x - mean) / sqrt(variance + eps) * w + b`, row by row."""
    return Report(_core.check_norm("layer-norm", (x, w, b), got, options))


def generate_softmax(
    format: FormatLike, shape: int | Sequence[int], **options: Unpack[GenerateRowsOptions]
) -> NDArray[Any]:
    """Rows of scores that are masked, large, or have a late maximum."""
    return to_numpy(_core.generate_rows(True, {"format": format, "shape": shape, **options}))


def generate_norm(
    format: FormatLike, shape: int | Sequence[int], **options: Unpack[GenerateRowsOptions]
) -> NDArray[Any]:
    """Rows that are so small that eps shows, or are constant, or have a large mean or an outlier."""
    return to_numpy(_core.generate_rows(False, {"format": format, "shape": shape, **options}))
