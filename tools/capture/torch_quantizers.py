"""Libraries' recipes for e4m3, in PyTorch's operators. Each gives the scale of each row, and the elements.

Whether a divisor is a Python number or a tensor changes the bits on CUDA, so each is as its library has it.
"""

from collections.abc import Callable
from typing import Any

LARGEST = 448.0


def row_maxima(x: Any) -> Any:
    return x.abs().amax(dim=1, keepdim=True)


def deepgemm(x: Any) -> tuple[Any, Any]:
    scales = row_maxima(x).float().clamp(min=1e-4) / LARGEST
    return scales, x.float() * scales.reciprocal()


def vllm(x: Any) -> tuple[Any, Any]:
    """Its kernel is CUDA C++, whose divisions are those by a tensor."""
    maxima = row_maxima(x).float().clamp(min=1e-10)
    scales = maxima / maxima.new_full(maxima.shape, LARGEST)
    return scales, x.float() / scales


def torchao_primitives(x: Any) -> tuple[Any, Any]:
    scales = (row_maxima(x) / LARGEST).float()
    return scales, x.float() / scales


def torchao_float8(x: Any) -> tuple[Any, Any]:
    multipliers = (LARGEST / row_maxima(x).double().clamp(min=1e-12)).float()
    return multipliers.reciprocal(), x.float() * multipliers


RECIPES: dict[str, Callable[[Any], tuple[Any, Any]]] = {
    "deepgemm": deepgemm,
    "vllm": vllm,
    "torchao-primitives": torchao_primitives,
    "torchao-float8": torchao_float8,
}
