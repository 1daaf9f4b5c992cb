"""Runs PyTorch's products, convolutions and attention with a GPU's bits."""

import math
from typing import Any

import torch

from ._arrays import is_torch, to_torch, words_and_format
from ._errors import InputError
from ._torch_calls import Call, Emulation, selects
from ._torch_lowering import Lowering, Operation
from ._torch_tasks import Keywords, Task, has_fused_order, keywords_of, run
from ._torch_watch import Watcher

_MATH = "_scaled_dot_product_attention_math"
_MATH_NOTE = "no fused order is known, so this is a product of the math back end, around the CPU's softmax"


class Emulator(Watcher):
    def __init__(
        self, account: Emulation, model: Any, chosen: Any, stated: dict[str, Keywords], threads: int | None
    ) -> None:
        super().__init__(model)
        self.account = account
        self._chosen, self._stated, self._threads = chosen, stated, threads

    def arithmetic(self, name: str) -> None:
        self.account.others[name] += 1

    def unseen(self, op: str, reason: str) -> None:
        self._list(op, False, note=reason)

    def product(self, operation: Operation) -> Any:
        try:
            if not selects(self._chosen, self.modules.current()[0]):
                raise InputError("`modules` leaves it out")
            if not all(x.is_cpu for x in operation.tensors):
                raise InputError("a tensor is not on the CPU")
            if operation.name.removesuffix("_") == "addbmm":
                return self._addbmm(operation)
            lowering = operation.lower()
        except InputError as refusal:
            return self._pass_on(operation, refusal)
        listed = len(self.account.calls)
        try:
            return self._store(operation, self._compute(operation.name, lowering))
        except InputError as refusal:
            del self.account.calls[listed:]
            if any(self._stated.get(task.kind) for task in lowering.tasks):
                raise  # The user's own keywords may be at fault.
            return self._pass_on(operation, refusal)

    def _list(self, op: str, emulated: bool, **details: Any) -> None:
        module, backward = self.modules.current()
        self.account.calls.append(Call(op=op, module=module, emulated=emulated, backward=backward, **details))

    def _pass_on(self, operation: Operation, refusal: InputError) -> Any:
        try:
            result = operation.run()
        except NotImplementedError as error:
            raise InputError(
                f"{operation.name} is not emulated, since {refusal}, and PyTorch lacks it"
            ) from error
        self._list(operation.name, False, note=refusal.args[0])
        return result

    def _run(self, op: str, task: Task, note: str = "", **more: Any) -> Any:
        keywords = keywords_of(task, self.account.arch, self._stated.get(task.kind, {}))
        result = run(task, {"threads": self._threads, **keywords, **more})
        self._list(op, True, kind=task.kind, keywords=keywords, note=note)
        return result

    def _compute(self, op: str, lowering: Lowering) -> Any:
        if lowering.tasks and lowering.tasks[0].kind == "attention":
            results = self._attend(op, lowering.tasks[0])
            output = parts = lowering.allocate()
        else:
            results = [self._run(op, task) for task in lowering.tasks]
            output = lowering.allocate()
            parts = lowering.parts(output)
        for part, result in zip(parts, results, strict=True):
            part.copy_(result if is_torch(result) else to_torch(*words_and_format(result)))
        return output

    @staticmethod
    def _store(operation: Operation, output: Any) -> Any:
        target = operation.target
        if target is None:
            return output
        if target.dtype != output.dtype or (operation.name.endswith("_") and target.shape != output.shape):
            raise InputError("the output tensor has another dtype or shape")
        return (target if target.shape == output.shape else target.resize_(output.shape)).copy_(output)

    def _attend(self, op: str, task: Task) -> Any:
        """The output and the LSE, which PyTorch's backward pass reads."""
        if has_fused_order(task, self.account.arch):
            return self._run(op, task, return_lse=True)
        # The steps of PyTorch's math back end.
        wide = torch.promote_types(task.tensors["q"].dtype, torch.float32)
        q, k, v = (task.tensors[name].to(wide) for name in "qkv")
        k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
        scale = task.options.get("softmax_scale", 1 / math.sqrt(q.shape[-1]))
        root = math.sqrt(abs(scale))
        scores = self._math_product(q * math.copysign(root, scale), k.mT * root)
        if "causal" in task.options:
            scores.masked_fill_(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -math.inf)
        if "mask" in task.tensors:
            scores += task.tensors["mask"]
        self.arithmetic("_safe_softmax")
        output = self._math_product(torch._safe_softmax(scores, -1), v)
        return output, scores.logsumexp(-1).nan_to_num(math.nan, math.inf, 0.0)

    def _math_product(self, a: Any, b: Any) -> Any:
        operation = Operation(torch.ops.aten.bmm.default, "bmm", (a.flatten(0, 1), b.flatten(0, 1)), {})
        return self._run(_MATH, operation.lower().tasks[0], _MATH_NOTE).unflatten(0, a.shape[:2])

    def _addbmm(self, operation: Operation) -> Any:
        """PyTorch adds one product after another to the output."""
        given = operation.given
        if given["batch1"].ndim != 3 or given["batch1"].shape[:-2] != given["batch2"].shape[:-2]:
            raise InputError("the shapes do not fit")
        output, factors = given["self"], {"alpha": given["alpha"], "beta": given["beta"]}
        for a, b in zip(given["batch1"], given["batch2"], strict=True):
            step = Operation(torch.ops.aten.addmm.default, "addmm", (output, a, b), factors)
            output, factors = self._compute(operation.name, step.lower()), factors | {"beta": 1}
        return self._store(operation, output)
