"""Whole PyTorch models: a GPU's bits on the CPU, and the first layer that went wrong. See docs/models.md.

Loading and checking a trace need no PyTorch.
"""

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Executor
from typing import Any

from typing_extensions import Unpack

from ._errors import InputError
from ._torch_calls import Call, Emulation, Patterns, Progress, counting
from ._torch_check import ModelReport, check_trace
from ._torch_difference import Comparison, compare_trace
from ._torch_tasks import OPERANDS, Keywords, Kind, architecture
from ._torch_trace import RecordedCall, Trace, load
from ._types import CheckTraceOptions

__all__ = [
    "Call",
    "Comparison",
    "Emulation",
    "ModelReport",
    "RecordedCall",
    "Trace",
    "check",
    "compare_archs",
    "emulate",
    "load",
    "record",
]


def _require_torch() -> None:
    if importlib.util.find_spec("torch") is None:
        raise ModuleNotFoundError("this needs PyTorch; run: pip install 'lastbit[torch]'", name="torch")


def _by_kind(*stated: Keywords | None, **shared: Any) -> dict[str, Keywords]:
    return {kind: {**shared, **(keywords or {})} for kind, keywords in zip(OPERANDS, stated, strict=True)}


@contextlib.contextmanager
def emulate(
    arch: str,
    *,
    model: Any = None,
    modules: Patterns = None,
    gemm: Keywords | None = None,
    conv: Keywords | None = None,
    attention: Keywords | None = None,
    threads: int | None = None,
) -> Iterator[Emulation]:
    """Within the block, matrix products, convolutions and attention give that GPU's bits on CPU tensors.

    Modules are named from `model`, or else from the outermost one that is called. `modules` limits the
    emulation to those that match a shell pattern. `gemm`, `conv` and `attention` hold further keywords for
    those functions.
    """
    _require_torch()
    architecture(arch)
    from ._torch_emulate import Emulator

    account = Emulation(arch)
    with Emulator(account, model, modules, _by_kind(gemm, conv, attention), threads).watching():
        yield account


def record(
    model: Callable[..., Any],
    /,
    *args: Any,
    modules: Patterns = None,
    whole_layers: Patterns = None,
    kinds: Collection[Kind] = ("gemm", "conv", "attention"),
    every: int = 1,
    progress: bool = False,
    **kwargs: Any,
) -> Trace:
    """Calls `model(*args, **kwargs)` on any device, and copies the inputs and outputs of those operations.

    `model` may be any function, such as one that also runs the backward pass. Of the calls in `modules` that
    have one of `kinds`, the first of each `every` is kept. A linear or convolution layer in `whole_layers` is
    also recorded by its own input, weight and output, whatever kernel it calls.
    """
    _require_torch()
    kinds = [kinds] if isinstance(kinds, str) else kinds  # type: ignore[list-item]
    if every < 1 or not {*kinds} <= OPERANDS.keys():
        raise InputError(f"every must be at least 1, and kinds must be among {', '.join(OPERANDS)}")
    from ._torch_record import Recorder

    with counting(progress, "recording", None) as step:
        recorder = Recorder(model, modules, whole_layers, kinds, every, step)
        with recorder.watching():
            recorder.trace.output = model(*args, **kwargs)
    return recorder.trace


def check(
    trace: Trace,
    arch: str,
    *,
    modules: Patterns = None,
    executor: Executor | None = None,
    pending: int = 16,
    progress: Progress = False,
    gemm: Keywords | None = None,
    conv: Keywords | None = None,
    attention: Keywords | None = None,
    **options: Unpack[CheckTraceOptions],
) -> ModelReport:
    """Judges each call on its own recorded inputs, and gives a list of `(module, report)` in call order.

    An `executor` is handed at most `pending` calls at a time. `options` go to every check, and `gemm`, `conv`
    and `attention` hold further keywords for the checks of one kind.
    """
    if not isinstance(trace, Trace):
        raise TypeError(f"check takes what record or load gives, not {type(trace).__name__}")
    return check_trace(
        trace, arch, modules, _by_kind(gemm, conv, attention, **options), executor, pending, progress
    )


def compare_archs(
    model: "Callable[..., Any] | Trace",
    /,
    *args: Any,
    arch: str,
    against: str,
    modules: Patterns = None,
    progress: Progress = False,
    threads: int | None = None,
    **kwargs: Any,
) -> Comparison:
    """Emulates `model(*args, **kwargs)` as two GPUs, and compares the output of each call and of the model.

    Given a trace, it runs each call on its recorded inputs instead.
    """
    architecture(arch), architecture(against)  # Refuses either before the work starts.
    if isinstance(model, Trace):
        if args or kwargs:
            raise TypeError("a trace holds its own inputs, and takes no others")
        return compare_trace(model, (arch, against), modules, threads, progress)
    _require_torch()
    from ._torch_compare import compare_model

    return compare_model(model, (args, kwargs), (arch, against), modules, threads, progress)


if __name__ == "__main__":
    from ._torch_command import main

    sys.exit(main())
