"""Seeded hard inputs, the same on every machine."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from typing_extensions import Unpack

from . import _core
from ._arrays import to_numpy
from ._types import FormatLike, GenerateOptions


def generate(
    format: FormatLike, shape: int | Sequence[int], **options: Unpack[GenerateOptions]
) -> NDArray[Any]:
    """An array whose elements are each hard by themselves, for casts and elementwise operations."""
    return to_numpy(_core.generate({"format": format, "shape": shape, **options}))


def generate_gemm(
    format: FormatLike,
    shape: tuple[int, int, int],
    *,
    b_format: "FormatLike | None" = None,
    **options: Unpack[GenerateOptions],
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A [M,K] and B [K,N] whose sums tie, cancel or overflow. `shape` is (M, N, K)."""
    a, b = _core.generate_gemm({"format": format, "b_format": b_format, "shape": shape, **options})
    return to_numpy(a), to_numpy(b)


def patterns() -> list[str]:
    """The names that the keyword `pattern` takes."""
    return _core.patterns()
