"""Lets a script that names "cuda" keep its tensors on the CPU."""

import contextlib
import os
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

from ._triton_device import Device, Event


def _on_cpu(value: Any) -> Any:
    names_cuda = isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"
    return "cpu" if names_cuda else value


def _is_for_cuda_alone(operator: Any) -> bool:
    """Whether it is a library's operator, which launches its Triton kernel from its CUDA implementation."""
    if not isinstance(operator, torch._ops.OpOverload) or operator.namespace == "aten":
        return False
    has = operator.has_kernel_for_dispatch_key
    return bool(has(torch.DispatchKey.CUDA) and not has(torch.DispatchKey.CPU))


class _CpuAsCuda(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in (torch.Tensor.cuda, torch.Tensor.pin_memory):
            # A copy, as the move to a GPU makes.
            return args[0].clone()
        if function is torch.Tensor.to and len(args) > 1 and type(args[1]) is int:
            args = [args[0], "cpu", *args[2:]]
        args = [*map(_on_cpu, args)]
        kwargs = {name: value for name, value in (kwargs or {}).items() if name != "pin_memory"}
        if "device" in kwargs:
            kwargs["device"] = "cpu" if type(kwargs["device"]) is int else _on_cpu(kwargs["device"])
        operator: Any = getattr(function, "default", function)
        if _is_for_cuda_alone(operator):
            return operator._op_dk(torch.DispatchKey.CUDA, *args, **kwargs)
        return function(*args, **kwargs)


class _Stream:
    """Launches run one after another, so there is nothing to wait for."""

    cuda_stream = 0

    def __init__(self, device: Any = None, priority: int = 0) -> None: ...
    def synchronize(self) -> None: ...
    def wait_event(self, event: Any) -> None: ...
    def wait_stream(self, stream: Any) -> None: ...


_REAL_GENERATOR: Any = torch.Generator


class _AnyGenerator(type):
    def __call__(cls, device: Any = "cpu") -> Any:
        return _REAL_GENERATOR(_on_cpu(device))

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, _REAL_GENERATOR)


def _answers(gpu: Device) -> dict[str, Any]:
    """What libraries ask `torch.cuda` before they launch a kernel."""
    major, minor = divmod(gpu.capability, 10)
    properties = SimpleNamespace(
        name=f"lastbit {gpu.arch}",
        major=major,
        minor=minor,
        multi_processor_count=gpu.multiprocessors,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=gpu.shared_bytes,
        total_memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        warp_size=32,
    )
    return {
        "Event": Event,
        "Stream": _Stream,
        "_exchange_device": lambda device: -1,
        "_get_device_index": lambda device, optional=False, allow_cpu=False: 0,
        "_maybe_exchange_device": lambda device: -1,
        "current_device": lambda: 0,
        "current_stream": _Stream,
        "default_stream": _Stream,
        "device_count": lambda: 1,
        "get_device_capability": lambda device=None: (major, minor),
        "get_device_name": lambda device=None: properties.name,
        "get_device_properties": lambda device=None: properties,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "is_available": lambda: True,
        "is_current_stream_capturing": lambda: False,
        "reset_peak_memory_stats": lambda device=None: None,
        "set_device": lambda device: None,
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
        "stream": contextlib.nullcontext,
        "synchronize": lambda device=None: None,
    }


@contextlib.contextmanager
def cpu_as_cuda(gpu: Device) -> Iterator[None]:
    real_device, first = torch._C.TensorBase.device.__get__, torch.device("cpu", 0)
    with (
        mock.patch.multiple(torch.cuda, **_answers(gpu)),
        mock.patch.object(torch, "Generator", _AnyGenerator("Generator", (), {})),
        # A mode is off during a backward pass and inside an operator, so these two cannot be left to it.
        mock.patch.multiple(
            torch.Tensor,
            is_cuda=property(lambda tensor: tensor.is_cpu),
            # Libraries index their tables by the device's number, which the plain "cpu" lacks.
            device=property(lambda tensor: first if tensor.is_cpu else real_device(tensor)),
        ),
        # torch.compile would believe all this, and load the driver.
        mock.patch.dict(os.environ, TORCHDYNAMO_DISABLE="1"),
        _CpuAsCuda(),
    ):
        yield
