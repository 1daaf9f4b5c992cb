"""Matrix products and convolutions."""

from dataclasses import dataclass
from typing import Literal

from typing_extensions import Unpack

from . import _core
from ._arrays import result_like
from ._report import Report
from ._types import ArrayLike, ArrayT, CheckGemmOptions, GemmOptions, Numbers


def gemm(a: "ArrayT | Numbers", b: "ArrayT | Numbers", **options: Unpack[GemmOptions]) -> ArrayT:
    """A [M,K] times B [K,N], each with an optional leading batch axis, with the bits that `arch` gives.

    The result has the accumulator's format unless `out_format` names another.
    """
    result: ArrayT = result_like(a, b)(_core.gemm(a, b, options))
    return result


def check_gemm(a: ArrayLike, b: ArrayLike, got: ArrayLike, **options: Unpack[CheckGemmOptions]) -> Report:
    """Judges `got` as the result of `gemm(a, b, ...)`. The output format defaults to that of `got`."""
    return Report(_core.check_gemm(a, b, got, options))


@dataclass(frozen=True)
class Unit:
    """One instruction of one architecture, for one choice of formats, and how its model is known."""

    name: str
    arch: str
    instruction: str
    a_format: str
    b_format: str
    acc_format: str
    shapes: tuple[str, ...]
    arithmetic: str
    evidence: Literal["recorded", "published", "assumed"]
    source: str


def units(arch: str = "") -> list[Unit]:
    """The matrix units of one GPU or architecture, or of all."""
    return [Unit(**fields) for fields in _core.units(arch)]
