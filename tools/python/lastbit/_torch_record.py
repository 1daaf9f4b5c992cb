"""Copies a running model's calls into a trace."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from ._errors import InputError
from ._torch_calls import Patterns, selects
from ._torch_emulate import Emulator
from ._torch_lowering import Operation
from ._torch_store import Store
from ._torch_tasks import Task, architecture
from ._torch_trace import RecordedCall, Trace
from ._torch_watch import Watcher


def _device(operation: Operation) -> str:
    device = next((x.device for x in operation.tensors if not x.is_cpu), torch.device("cpu"))
    if device.type == "cuda":
        return f"cuda: {torch.cuda.get_device_name(device)}"
    emulators = [mode for mode in _get_current_dispatch_mode_stack() if isinstance(mode, Emulator)]
    if device.type == "cpu" and emulators:
        return f"emulated {architecture(emulators[-1].account.arch)}"
    return str(device.type)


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

    def product(self, operation: Operation) -> Any:
        module, backward = self.modules.current()
        if not selects(self._chosen, module):
            self.trace.left_out += 1
            return operation.run()
        site: dict[str, Any] = {
            "op": operation.name,
            "module": module,
            "backward": backward,
            "device": _device(operation),
        }
        try:
            lowering = operation.lower()
        except InputError as refusal:
            output = operation.run()
            self.trace.calls.append(RecordedCall(**site, note=refusal.args[0]))
            return output
        # The inputs are copied first, since the operator may overwrite one.
        inputs = [self._copy_inputs(task) for task in lowering.tasks]
        output = operation.run()
        for task, copied, got in zip(lowering.tasks, inputs, lowering.parts(output), strict=True):
            if copied is None:
                self.trace.left_out += 1
                continue
            number, references = copied
            references["got"] = self._store.put(f"{number}.got", got)
            self.trace.calls.append(
                RecordedCall(
                    **site,
                    kind=task.kind,
                    options=task.options,
                    allows=list(task.allows),
                    references=references,
                )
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
