"""Inputs whose outputs show which elements a kernel multiplies into which result."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray
from typing_extensions import Unpack

from . import _core
from ._arrays import to_numpy
from ._callee import Callee
from ._types import FormatLike, ProbeConvOptions, ProbeGemmOptions, ProbeOptions


@dataclass(frozen=True)
class Finding:
    """One way in which a kernel's map from terms to outputs differs from the right one."""

    id: str
    message: str


@dataclass(frozen=True, eq=False)
class ProbeResult:
    """True if every probe gave the right output. `print` says how the kernel differs."""

    calls: int
    causes: list[Finding]
    warnings: list[str]  #: What these probes could not have shown.
    #: The terms that were seen, one in each row: flat indices into the two operands and the output. For a
    #: cast or an operation: which operand, the flat index into it, and that into the output.
    terms: NDArray[Any] = field(repr=False)
    text: str = field(repr=False)

    def __bool__(self) -> bool:
        return not self.causes

    def __str__(self) -> str:
        return self.text

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.text)


def probe_result(parts: tuple[str, str, _core.Tensor]) -> ProbeResult:
    text, stored, terms = parts
    fields = json.loads(stored)
    causes = [Finding(cause["id"], cause["message"]) for cause in fields["causes"]]
    return ProbeResult(fields["calls"], causes, fields["warnings"], to_numpy(terms), text.rstrip("\n"))


def _probe(function: Callable[..., object], op: str, options: Mapping[str, Any]) -> ProbeResult:
    if not callable(function):
        raise TypeError('the function comes first, as in probe_gemm(my_gemm, (64, 64, 512), format="f16")')
    return probe_result(_core.probe(Callee(function, op, options), op, options))


def probe_gemm(
    function: Callable[..., object], shape: tuple[int, int, int], **options: Unpack[ProbeGemmOptions]
) -> ProbeResult:
    """Finds out what `function(a, b)` sums for each output. `shape` is (M, N, K).

    With `scale_block` and `scale_format`, the function also takes the block scales of A and of B. It gets
    NumPy arrays, or PyTorch tensors if `device` is given or a format is a dtype of PyTorch.
    """
    return _probe(function, "gemm", {"shape": shape, **options})


def probe_conv(
    function: Callable[..., object],
    shape: Sequence[int],
    w_shape: Sequence[int],
    **options: Unpack[ProbeConvOptions],
) -> ProbeResult:
    """The same for `function(x, w)`. The shapes are those of the operands that the direction names."""
    return _probe(function, "conv", {"shape": shape, "w_shape": w_shape, **options})


def probe_cast(
    function: Callable[..., object],
    shape: int | Sequence[int],
    to: FormatLike,
    **options: Unpack[ProbeOptions],
) -> ProbeResult:
    """Finds out which element `function(x)` converts for each output."""
    return _probe(function, "cast", {"shape": shape, "to": to, **options})


def probe_op(
    function: Callable[..., object], name: str, shape: int | Sequence[int], **options: Unpack[ProbeOptions]
) -> ProbeResult:
    """Finds out which element of each operand an elementwise operation reads for each output."""
    return _probe(function, name, {"shape": shape, **options})


def write_probes(
    folder: "str | os.PathLike[str]", op: str = "gemm", *, raw: bool = False, **options: Any
) -> int:
    """Writes the inputs for a kernel that runs elsewhere, and returns the number of calls.

    The keywords are those of `probe_gemm`, `probe_conv`, `probe_cast` or `probe_op`.
    """
    return _core.write_probes(os.fspath(folder), op, raw, options)


def read_probes(folder: "str | os.PathLike[str]") -> ProbeResult:
    """Reads the outputs that the kernel has left beside those inputs."""
    return probe_result(_core.read_probes(os.fspath(folder)))
