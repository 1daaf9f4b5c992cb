"""A user's kernel, as hunts and probes call it."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _core
from ._arrays import is_torch_dtype, to_numpy, to_torch


def _pair_axes(op: str, options: Mapping[str, Any]) -> dict[int, int]:
    """The operands of a GEMM whose fp4 pairs do not lie along the last axis, since they lie along k."""
    if op != "gemm":
        return {}
    return {0: -2 if options.get("transpose_a") else -1, 1: -1 if options.get("transpose_b") else -2}


class Callee:
    """Gives the function NumPy arrays, or PyTorch tensors if the options name a device or its dtypes."""

    def __init__(self, function: Callable[..., object], op: str, options: Mapping[str, Any]) -> None:
        self._function = function
        self._axes = _pair_axes(op, options)
        self._device = options.get("device")
        if self._device is None and any(is_torch_dtype(value) for value in options.values()):
            self._device = "cpu"
        if self._device is not None:
            importlib.import_module("torch")

    def array(self, tensor: _core.Tensor, axis: int = -1) -> Any:
        if self._device is None:
            return to_numpy(tensor)
        return to_torch(tensor.words(), tensor.format, axis).to(self._device)

    def arrays(self, tensors: Sequence[_core.Tensor]) -> tuple[Any, ...]:
        return tuple(self.array(tensor, self._axes.get(i, -1)) for i, tensor in enumerate(tensors))

    def __call__(self, tensors: Sequence[_core.Tensor]) -> object:
        result = self._function(*self.arrays(tensors))
        if result is None:
            raise TypeError("the function returned None; return its output")
        return result
