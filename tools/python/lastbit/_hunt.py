"""Searching for inputs on which a function disagrees with the model, and shrinking them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, overload

from typing_extensions import Unpack

from . import _core
from ._attention import as_flags
from ._callee import Callee
from ._probe import ProbeResult, probe_result
from ._report import Report
from ._types import (
    HuntAttentionOptions,
    HuntCastOptions,
    HuntConvOptions,
    HuntGemmOptions,
    HuntNormOptions,
    HuntOpOptions,
    Norm,
)


@dataclass(frozen=True, eq=False)
class Counterexample:
    """The smallest disagreement that a hunt found. `function(*inputs)` gives `got` again."""

    inputs: tuple[Any, ...]
    got: Any
    report: Report  #: The check of `got`.
    terms: int  #: The most elements that are not +0 in any one input, scales aside.
    pattern: str  #: Of the inputs before they shrank.


@dataclass(frozen=True, eq=False)
class HuntResult:
    """`print` gives what is left of the inputs, what probing showed, and the report."""

    trials: int
    calls: int  #: Of the function, shrinking and probing included.
    counterexample: Counterexample | None
    text: str = field(repr=False)
    probe: ProbeResult | None = None  #: What the function sums for each output, if a product failed.
    not_probed: str = ""  #: Why not, if it could not be probed.

    def __bool__(self) -> bool:
        """True if nothing was found, so that `assert hunt(...)` can fail."""
        return self.counterexample is None

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<HuntResult: {self.text.splitlines()[0]}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.text)


@overload
def hunt(
    function: Callable[..., object], op: Literal["gemm"] = "gemm", **options: Unpack[HuntGemmOptions]
) -> HuntResult: ...
@overload
def hunt(
    function: Callable[..., object], op: Literal["attention"], **options: Unpack[HuntAttentionOptions]
) -> HuntResult: ...
@overload
def hunt(
    function: Callable[..., object], op: Literal["conv"], **options: Unpack[HuntConvOptions]
) -> HuntResult: ...
@overload
def hunt(
    function: Callable[..., object], op: Literal["cast"], **options: Unpack[HuntCastOptions]
) -> HuntResult: ...
@overload
def hunt(function: Callable[..., object], op: Norm, **options: Unpack[HuntNormOptions]) -> HuntResult: ...
@overload
def hunt(function: Callable[..., object], op: str, **options: Unpack[HuntOpOptions]) -> HuntResult: ...
def hunt(function: Callable[..., object], op: str = "gemm", **options: Any) -> HuntResult:
    """Holds `function` against the model on hard inputs in `format`, and shrinks a failure.

    `op` is "gemm", "conv", "cast" (with `to`) or an elementwise operation, whose keywords state the model.
    For "softmax", "rms-norm" and "layer-norm" the function takes x, then any weight and bias, and a
    plausible output is accepted by default.
    With `scale_block` and `scale_format`, a GEMM's function also takes the block scales of A and of B.
    For "attention" it takes q, k and v, and with `masked=True` a mask of zeros and ones.
    It gets NumPy arrays, or PyTorch tensors if `device` is given or a format is a dtype of PyTorch.
    """
    if not callable(function):
        raise TypeError('the function comes first, as in hunt(my_add, "add", format="f16")')
    if op == "attention":
        options = as_flags(options)
    callee = Callee(function, op, options)
    trials, calls, text, found, probed, not_probed = _core.hunt(callee, op, options)
    counterexample = None
    if found is not None:
        inputs, got, report, terms, pattern = found
        counterexample = Counterexample(
            callee.arrays(inputs), callee.array(got), Report(report), terms, pattern
        )
    probe = None if probed is None else probe_result(probed)
    return HuntResult(trials, calls, counterexample, text.rstrip("\n"), probe, not_probed)
