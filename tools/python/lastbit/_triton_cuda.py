"""Lets a script that names "cuda" keep its tensors on the CPU."""

import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

from ._triton_device import Device


def _on_cpu(value: Any) -> Any:
    names_cuda = isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"
    return "cpu" if names_cuda else value


class _CpuAsCuda(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.Tensor.cuda:
            # A copy, as the move to a GPU makes.
            return args[0].clone()
        if getattr(function, "__self__", None) is torch.Tensor.is_cuda:
            return True
        keywords = {
            name: _on_cpu(value) if name == "device" else value for name, value in (kwargs or {}).items()
        }
        return function(*map(_on_cpu, args), **keywords)


@contextlib.contextmanager
def cpu_as_cuda(gpu: Device) -> Iterator[None]:
    major, minor = divmod(gpu.capability, 10)
    properties = SimpleNamespace(
        name=f"lastbit {gpu.arch}",
        major=major,
        minor=minor,
        multi_processor_count=gpu.multiprocessors,
        shared_memory_per_block_optin=gpu.shared_bytes,
        warp_size=32,
    )
    answers = mock.patch.multiple(
        torch.cuda,
        current_device=lambda: 0,
        get_device_capability=lambda device=None: (major, minor),
        get_device_name=lambda device=None: properties.name,
        get_device_properties=lambda device=None: properties,
        set_device=lambda device: None,
        synchronize=lambda device=None: None,
    )
    with answers, _CpuAsCuda():
        yield
