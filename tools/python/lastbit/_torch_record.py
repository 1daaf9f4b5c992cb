"""Copies a running model's calls into a trace."""

from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from ._errors import InputError
from ._torch_calls import Emulation, Patterns, selects
from ._torch_emulate import Emulator
from ._torch_layers import as_operation
from ._torch_leeway import kernel_allows
from ._torch_lowering import Operation
from ._torch_store import Store
from ._torch_tasks import Task, architecture
from ._torch_trace import RecordedCall, Trace
from ._torch_watch import Watcher

#: Each emulation that is running, with how many calls it has listed.
_Lengths: TypeAlias = list[tuple[Emulation, int]]


def _lengths() -> _Lengths:
    accounts = (mode.account for mode in _get_current_dispatch_mode_stack() if isinstance(mode, Emulator))
    return [(account, len(account.calls)) for account in accounts]


def _device(operation: Operation) -> str:
    device = next((x.device for x in operation.tensors if not x.is_cpu), torch.device("cpu"))
    return f"cuda: {torch.cuda.get_device_name(device)}" if device.type == "cuda" else str(device.type)


def _run_on_device(operation: Operation, starts: _Lengths) -> tuple[Any, str]:
    """The output, and what computed it. An emulator may leave a call to the CPU."""
    output = operation.run()
    archs = [
        account.arch for account, first in starts if any(call.emulated for call in account.calls[first:])
    ]
    return output, f"emulated {architecture(archs[-1])}" if archs else _device(operation)


def _unexpanded(tensor: Any) -> Any:
    """One copy of what a view repeats."""
    return tensor[tuple(slice(0, 1) if stride == 0 else slice(None) for stride in tensor.stride())]


class Recorder(Watcher):
    def __init__(
        self,
        model: Any,
        chosen: Patterns,
        layers: Patterns,
        kinds: Collection[str],
        every: int,
        step: Callable[[], object],
    ) -> None:
        super().__init__(model)
        self._store = Store()
        self.trace = Trace(self._store)
        self._chosen, self._kinds, self._every, self._step = chosen, kinds, every, step
        self._layers = layers or ()
        self._layer_starts: _Lengths = []
        self._seen = 0

    def _add(self, op: str, device: str, **details: Any) -> None:
        module, backward = self.modules.current()
        self.trace.calls.append(
            RecordedCall(op=op, module=module, backward=backward, device=device, **details)
        )

    def _is_chosen(self) -> bool:
        is_chosen = selects(self._chosen, self.modules.current()[0])
        self.trace.left_out += not is_chosen
        return is_chosen

    def unseen(self, op: str, reason: str) -> None:
        if self._is_chosen():
            self._add(op, "unknown", note=reason)

    def layer_begins(self) -> None:
        self._layer_starts = _lengths()

    def layer(self, module: Any, args: tuple[Any, ...], output: Any) -> None:
        if not selects(self._layers, self.modules.current()[0]):
            super().layer(module, args, output)
            return
        try:
            operation = as_operation(module, args, output)
        except InputError as refusal:
            self.unseen(type(module).__name__, refusal.args[0])
            return
        if all(x.numel() > 0 for x in operation.tensors):
            self._record(type(module).__name__, operation, self._layer_starts)

    def product(self, operation: Operation) -> Any:
        return self._record(operation.name, operation, _lengths())

    def _record(self, op: str, operation: Operation, starts: _Lengths) -> Any:
        if not self._is_chosen():
            return operation.run()
        try:
            lowering = operation.lower()
        except InputError as refusal:
            output, device = _run_on_device(operation, starts)
            self._add(op, device, note=refusal.args[0])
            return output
        # The inputs are copied first, since the operator may overwrite one.
        inputs = [self._copy_inputs(task) for task in lowering.tasks]
        output, device = _run_on_device(operation, starts)
        for task, copied, got in zip(lowering.tasks, inputs, lowering.parts(output), strict=True):
            if copied is None:
                self.trace.left_out += 1
                continue
            try:
                allows = kernel_allows(task, operation.name, operation.given, device)
            except InputError as refusal:
                self._add(op, device, note=refusal.args[0])
                continue
            number, references = copied
            references["got"] = self._store.put(f"{number}.got", got)
            self._add(
                op,
                device,
                kind=task.kind,
                options=task.options,
                allows=[*task.allows, *allows],
                references=references,
            )
            self._step()
        return output

    def _copy_inputs(self, task: Task) -> tuple[int, dict[str, Any]] | None:
        if task.kind not in self._kinds:
            return None
        number, self._seen = self._seen, self._seen + 1
        if number % self._every != 0:
            return None
        return number, {
            name: self._store.put(
                f"{number}.{name}", _unexpanded(x) if name in ("mask", "c") else x, shared=True
            )
            for name, x in task.tensors.items()
        }
