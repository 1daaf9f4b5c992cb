"""The recorded calls of a model, and their file."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ._errors import InputError
from ._torch_calls import Site, counted
from ._torch_store import Store, oriented
from ._torch_tasks import OPERANDS, Task

_VERSION = 1

# A file may say what was computed, but not how it is judged.
_OPTIONS: dict[str, dict[str, type]] = {
    "gemm": dict.fromkeys(("a_format", "out_format", "instruction", "kernel"), str)
    | dict.fromkeys(("alpha", "beta", "out_scale"), float),
    "conv": dict.fromkeys(("out_format", "direction", "epilogue"), str)
    | dict.fromkeys(("stride", "pad", "dilation", "size"), list)
    | {"groups": int},
    "attention": {"softmax_scale": float, "causal": str},
}
_OPTIONAL_TENSORS = {"gemm": {"bias", "c", "scale_a", "scale_b"}, "conv": {"bias"}, "attention": {"mask"}}


@dataclass(frozen=True, kw_only=True)
class RecordedCall(Site):
    device: str  #: Such as "cpu", "cuda: NVIDIA H100", or "emulated sm90".
    options: dict[str, Any] = field(default_factory=dict)
    allows: list[str] = field(default_factory=list)
    references: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)


class Trace:
    """Copies of the inputs and outputs of a model's calls. They lie in a file, and are read when needed."""

    __module__ = "lastbit.torch"

    def __init__(self, store: Store) -> None:
        self._store = store
        self.calls: list[RecordedCall] = []
        #: How many calls the filters left out.
        self.left_out = 0
        #: What the model returned. It is not saved.
        self.output: Any = None

    def __len__(self) -> int:
        return len(self.calls)

    def __repr__(self) -> str:
        return f"<Trace of {counted(len(self), 'call')}>"

    def tensors(self, index: int) -> dict[str, NDArray[Any]]:
        """A call's operands, its tensors that go by keyword, and its output as "got"."""
        references = self.calls[index].references.items()
        return {name: oriented(self._store.read(each), each) for name, each in references}

    def nbytes(self, index: int) -> int:
        return sum(map(self._store.size_of, self.calls[index].references.values()))

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Writes safetensors. A file that exists is replaced whole, or left as it was."""
        calls = json.dumps([vars(call) for call in self.calls], separators=(",", ":"))
        metadata = {"schema": f"lastbit.trace/{_VERSION}", "calls": calls, "left_out": str(self.left_out)}
        self._store.save(Path(path), metadata)


def stored_tensors(trace: Trace, index: int) -> dict[str, NDArray[Any]]:
    """Contiguous words. Pickling keeps their strides, so a worker sees what this process would."""
    return {name: trace._store.read(each) for name, each in trace.calls[index].references.items()}


def task_of(call: RecordedCall, stored: dict[str, NDArray[Any]]) -> tuple[Task, NDArray[Any]]:
    tensors = {name: oriented(words, call.references[name]) for name, words in stored.items()}
    got = tensors.pop("got")
    assert call.kind is not None
    return Task(call.kind, tensors, call.options, tuple(call.allows)), got


def _is_of(wanted: type | None, value: object) -> bool:
    if isinstance(value, list):
        return wanted is list and all(_is_of(int, each) for each in value)
    return wanted in (int, float) and abs(value) < 1 << 63 if type(value) is int else type(value) is wanted


def _verified(call: RecordedCall, store: Store) -> RecordedCall:
    texts = call.op, call.module, call.note, call.device, *call.allows
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("a name is not text")
    needed = {*OPERANDS[call.kind], "got"} if call.kind is not None else set()
    if not needed <= call.references.keys() <= needed | _OPTIONAL_TENSORS.get(call.kind or "", set()):
        raise ValueError(f"{call.label} has the wrong tensors")
    types = _OPTIONS.get(call.kind or "", {})
    if not all(_is_of(types.get(name), value) for name, value in call.options.items()):
        raise ValueError(f"{call.label} has an unknown option, or one of the wrong type")
    if call.kind == "conv" and "direction" not in call.options:
        raise ValueError(f"{call.label} lacks its direction")
    for reference in call.references.values():
        store.verify(reference)
    return call


def load(path: "str | os.PathLike[str]") -> Trace:
    """Opens a saved trace. The file holds only numbers and JSON, so no code from it runs."""
    store = Store.open(Path(path))
    schema = re.fullmatch(r"lastbit\.trace/([0-9]{1,9})", str(store.metadata.get("schema")))
    if schema is None:
        raise InputError(f"{path} holds tensors but is not a trace; `lastbit.torch.record` makes one")
    if int(schema[1]) != _VERSION:
        raise InputError(
            f"{path} is a trace of version {schema[1]}, and this lastbit reads {_VERSION}; upgrade it"
        )
    trace = Trace(store)
    try:
        trace.calls = [_verified(RecordedCall(**each), store) for each in json.loads(store.metadata["calls"])]
        trace.left_out = int(store.metadata["left_out"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error!r}); copy or record it again") from None
    return trace
