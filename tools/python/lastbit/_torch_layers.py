"""A whole linear or convolution layer as one operation, whatever kernel it called."""

from typing import Any

import torch
from torch.nn.utils.parametrize import is_parametrized

from ._errors import InputError
from ._torch_lowering import Operation

_ATEN = torch.ops.aten


def _operands(layer: Any, args: tuple[Any, ...], output: Any) -> list[Any]:
    if not args or is_parametrized(layer):
        raise InputError("its input came by keyword, or its weight is parametrised")
    tensors = [args[0], layer.weight, layer.bias]
    if any(type(x) not in (torch.Tensor, torch.nn.Parameter) for x in (*tensors[:2], output)):
        raise InputError("its input, weight or output is no plain tensor")
    is_cast = torch.is_autocast_enabled(output.device.type)
    return [x if x is None else x.detach().to(output.dtype if is_cast else x.dtype) for x in tensors]


def _linear(x: Any, w: Any, bias: Any, output: Any) -> tuple[Operation, Any]:
    if w.ndim != 2 or x.shape[-1:] != w.shape[1:] or output.shape != (*x.shape[:-1], len(w)):
        raise InputError("the shapes do not fit")
    factors, flat = (x.reshape(-1, w.shape[1]), w.T), output.reshape(-1, len(w))
    if bias is None:
        return Operation(_ATEN.mm.default, "mm", factors, {}), flat
    return Operation(_ATEN.addmm.default, "addmm", (bias, *factors), {}), flat


def _convolution(layer: Any, x: Any, w: Any, bias: Any, output: Any) -> tuple[Operation, Any]:
    if isinstance(layer.padding, str) or layer.padding_mode != "zeros":
        raise InputError("its padding is not a stated number of zeros")
    if x.ndim < w.ndim:
        x, output = x[None], output[None]
    geometry = layer.stride, layer.padding, layer.dilation, layer.transposed, layer.output_padding
    arguments = x, w, bias, *geometry, layer.groups
    return Operation(_ATEN.convolution.default, "convolution", arguments, {}), output


def as_operation(layer: Any, args: tuple[Any, ...], output: Any) -> Operation:
    """Running it gives the layer's own output. Raises InputError, with the reason, if it has no model."""
    x, w, bias = _operands(layer, args, output)
    if isinstance(layer, torch.nn.Linear):
        operation, got = _linear(x, w, bias, output.detach())
    else:
        operation, got = _convolution(layer, x, w, bias, output.detach())
    operation.run = lambda: got
    return operation
