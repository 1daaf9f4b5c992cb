"""Copies a running model's calls into a trace."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from ._errors import InputError
from ._torch_calls import Emulation, Patterns, selects
from ._torch_emulate import Emulator
from ._torch_leeway import kernel_allows
from ._torch_lowering import Operation
from ._torch_store import Store
from ._torch_tasks import Task, architecture
from ._torch_trace import RecordedCall, Trace
from ._torch_watch import Watcher


def _emulations() -> list[Emulation]:
    return [mode.account for mode in _get_current_dispatch_mode_stack() if isinstance(mode, Emulator)]


def _device(operation: Operation) -> str:
    device = next((x.device for x in operation.tensors if not x.is_cpu), torch.device("cpu"))
    return f"cuda: {torch.cuda.get_device_name(device)}" if device.type == "cuda" else str(device.type)


def _run_on_device(operation: Operation) -> tuple[Any, str]:
    """The output, and what computed it. An emulator may leave a call to the CPU."""
    listed = [(account, len(account.calls)) for account in _emulations()]
    output = operation.run()
    archs = [
        account.arch for account, first in listed if any(call.emulated for call in account.calls[first:])
    ]
    return output, f"emulated {architecture(archs[-1])}" if archs else _device(operation)


def _unexpanded(tensor: Any) -> Any:
    """One copy of what a view repeats."""
    return tensor[tuple(slice(0, 1) if stride == 0 else slice(None) for stride in tensor.stride())]


class Recorder(Watcher):
    def __init__(
        self, model: Any, chosen: Patterns, kinds: Collection[str], every: int, step: Callable[[], object]
    ) -> None:
        super().__init__(model)
        self._store = Store()
        self.trace = Trace(self._store)
        self._chosen, self._kinds, self._every, self._step = chosen, kinds, every, step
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

    def product(self, operation: Operation) -> Any:
        if not self._is_chosen():
            return operation.run()
        try:
            lowering = operation.lower()
        except InputError as refusal:
            output, device = _run_on_device(operation)
            self._add(operation.name, device, note=refusal.args[0])
            return output
        # The inputs are copied first, since the operator may overwrite one.
        inputs = [self._copy_inputs(task) for task in lowering.tasks]
        output, device = _run_on_device(operation)
        for task, copied, got in zip(lowering.tasks, inputs, lowering.parts(output), strict=True):
            if copied is None:
                self.trace.left_out += 1
                continue
            try:
                allows = kernel_allows(task, operation.name, operation.given, device)
            except InputError as refusal:
                self._add(operation.name, device, note=refusal.args[0])
                continue
            number, references = copied
            references["got"] = self._store.put(f"{number}.got", got)
            self._add(
                operation.name,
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
