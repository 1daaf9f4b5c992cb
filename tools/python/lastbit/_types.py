"""Types of arguments. The keywords are the command's flags, and None stands for the default."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Required, TypeVar

if TYPE_CHECKING:
    import torch

#: Results are PyTorch tensors if an operand is one, and NumPy arrays otherwise.
ArrayT = TypeVar("ArrayT", NDArray[Any], "torch.Tensor", default=NDArray[Any])
Numbers: TypeAlias = "float | np.generic | Sequence[Any]"
ArrayLike: TypeAlias = "NDArray[Any] | torch.Tensor | Numbers"
#: A name such as "bf16", or a dtype of NumPy, ml_dtypes or PyTorch.
FormatLike: TypeAlias = "str | np.dtype[Any] | type[np.generic] | torch.dtype"

Rounding: TypeAlias = Literal["rne", "rna", "rnz", "rz", "ru", "rd", "odd", "stochastic"]
Overflow: TypeAlias = Literal["nonfinite", "saturate", "propagate", "wrap"]
Verdict: TypeAlias = Literal["exact", "plausible", "wrong"]
Accept: TypeAlias = Literal["exact", "plausible"]


class RunOptions(TypedDict, total=False):
    threads: int | None
    path: Literal["tuned", "plain"] | None


class CastOptions(RunOptions, total=False):
    format: "FormatLike | None"
    round: Rounding | None
    overflow: Overflow | None
    nan: Literal["canonical", "keep", "zero", "max", "error"] | None
    flush: Literal["none", "inputs", "outputs", "both"] | None
    clamp: Literal["none", "relu", "sat"] | None
    like: str | None
    stochastic: str | None
    random: "ArrayLike | None"
    random_bits: int | None
    seed: int | None


class OpOptions(RunOptions, total=False):
    format: "FormatLike | None"
    a_format: "FormatLike | None"
    b_format: "FormatLike | None"
    c_format: "FormatLike | None"
    round: Rounding | None
    overflow: Overflow | None
    like: str | None
    promote: Literal["none", "c++", "esimd", "cntk", "hipblaslt", "torch"] | None
    ftz: bool | None
    sat: bool | None
    relu: bool | None


class CheckOpOptions(OpOptions, total=False):
    bound: str | None


class QuantizeOptions(TypedDict, total=False):
    format: "FormatLike | None"
    axis: Literal[-1, -2] | None
    scale_rule: Literal["floor", "even", "rceil", "ceil"] | None
    tensor_scale: float | None
    power_of_two: bool | None


class GemmOptions(RunOptions, total=False):
    arch: Required[str]
    instruction: str | None
    format: "FormatLike | None"
    a_format: "FormatLike | None"
    b_format: "FormatLike | None"
    acc_format: "FormatLike | None"
    out_format: "FormatLike | None"
    out_round: Rounding | None
    out_overflow: Overflow | None
    transpose_a: bool | None
    transpose_b: bool | None
    acc_init: "ArrayLike | None"
    progress: Callable[[float], object] | None


class CheckGemmOptions(GemmOptions, total=False):
    proven_only: bool | None


class LoadOptions(TypedDict, total=False):
    format: "FormatLike | None"
    shape: Sequence[int] | None
    leading_dimension: int | None
