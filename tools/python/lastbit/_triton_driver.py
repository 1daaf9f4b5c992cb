"""A driver for Triton that hands the PTX of each launch to the executor."""

import contextlib
import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia import driver as nvidia
from triton.runtime import _allocation
from triton.runtime.cache import get_cache_manager

from . import _core, ptx
from ._elementwise import cast
from ._errors import InputError
from ._triton_device import Device, Event, Launch
from ._triton_tables import storages_named_by

_FLOATS = {"fp16": "f16", "bf16": "bf16", "fp32": "f32", "f32": "f32", "fp64": "f64"}


@functools.lru_cache(maxsize=256)
def _module(key: str, name: str, arch: str) -> ptx.Module:
    files = get_cache_manager(key).get_group(f"{name[:150]}.json") or {}
    for file, path in files.items():
        if file.endswith(".ptx"):
            return ptx.Module(Path(path).read_text(encoding="utf-8"), arch=arch)
    raise InputError(
        f"Triton's cache has no PTX for {name}; unset TRITON_STORE_BINARY_ONLY, and empty that cache"
    )


def _pointer(value: Any, name: str) -> Any:
    if value is None or isinstance(value, int):
        return value
    # triton.reinterpret wraps a tensor.
    tensor = value if hasattr(value, "untyped_storage") else getattr(value, "base", None)
    if tensor is None or not hasattr(tensor, "untyped_storage") or tensor.device.type != "cpu":
        raise InputError(f"{name} is no PyTorch tensor on the CPU; pass one")
    storage = tensor.untyped_storage()
    return ptx.Pointer(storage, value.data_ptr() - storage.data_ptr() if tensor.numel() else 0, name)


class _Arguments:
    """The parameters of the PTX entry, from the arguments of the Python function."""

    def __init__(self, metadata: Any) -> None:
        self.values: list[Any] = []
        self.buffers: list[Any] = []
        self.wide: list[Any] = []  # The 64-bit integers and tensors of them, which may hold addresses.
        self._maps = iter(getattr(metadata, "tensordesc_meta", None) or ())

    def add(self, name: str, kind: Any, value: Any) -> None:
        if kind in ("i64", "u64", "*i64", "*u64") or (isinstance(value, int) and str(kind).startswith("*")):
            self.wide.append(value)
        if isinstance(kind, tuple):
            for i, item in enumerate(kind):
                self.add(f"{name}[{i}]", item, value[i])
        elif kind.startswith("tensordesc"):
            self._add_descriptor(name, value)
        elif kind.startswith("*"):
            self.values.append(_pointer(value, name))
        elif kind in _FLOATS:
            self.values.append(cast(np.array([float(value)]), _FLOATS[kind]).tobytes())
        elif kind != "constexpr":
            self.values.append(int(value))

    def _add_descriptor(self, name: str, descriptor: Any) -> None:
        base = _pointer(descriptor.base, name)
        ignored = [None] * (len(inspect.signature(nvidia.make_tensordesc_arg).parameters) - 2)
        first, *numbers = nvidia.make_tensordesc_arg(descriptor, next(self._maps, None), *ignored)
        if isinstance(first, bytes):
            self.buffers.append(base)
        self.values += [first if isinstance(first, bytes) else base, *map(int, numbers)]


class _Launcher:
    """Triton keeps one with each compiled kernel, beyond the block that compiled it."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self.source, self.metadata = source, metadata

    def _scratch(self, kind: str, allocator: Any, blocks: int) -> Any:
        size = getattr(self.metadata, f"{kind}_scratch_size", 0)
        if not size:
            return None
        memory = allocator.get()(blocks * size, getattr(self.metadata, f"{kind}_scratch_align"), 0)
        return _pointer(memory, f"{kind} scratch")

    def __call__(self, x: int, y: int, z: int, *rest: Any) -> None:
        _stream, _function, _packed, hook_data, enter_hook, exit_hook, *given = rest
        driver, metadata = triton.runtime.driver.active, self.metadata
        if not isinstance(driver, _Driver) or driver.get_current_target() != metadata.target:
            raise InputError(
                f"{metadata.name} was compiled for another device; call it by its @triton.jit function"
            )
        if x * y * z == 0:
            return
        arguments = _Arguments(metadata)
        for (name, kind), value in zip(self.source.signature.items(), given, strict=True):
            arguments.add(str(name), kind, value)
        cluster = tuple(getattr(metadata, "cluster_dims", None) or (metadata.num_ctas, 1, 1))
        grid = (int(x) * cluster[0], int(y) * cluster[1], int(z) * cluster[2])
        blocks = grid[0] * grid[1] * grid[2]
        arguments.values.append(self._scratch("global", _allocation._allocator, blocks))
        arguments.values.append(self._scratch("profile", _allocation._profile_allocator, blocks))
        gpu = driver.gpu
        tables = storages_named_by(arguments.wide)
        if enter_hook is not None:
            enter_hook(hook_data)
        run = _module(metadata.hash, self.source.name, gpu.arch).launch(
            metadata.name,
            grid,
            32 * metadata.num_warps,
            arguments.values,
            metadata.shared,
            cluster=None if cluster == (1, 1, 1) else cluster,
            buffers=[*arguments.buffers, *gpu.buffers, *tables],
            fuse=bool(metadata.enable_fp_fusion),
            **driver.options,
        )
        sys.stdout.write(run.output)
        gpu.launches.append(Launch(metadata.name, (x, y, z), run))
        if exit_hook is not None:
            exit_hook(hook_data)


def _tensor_map(
    address: int, swizzle: int, element_bytes: int, data_type: int,
    box: Sequence[int], shape: Sequence[int], strides: Sequence[int], fill: int,
) -> bytes:  # fmt: skip
    in_bytes = [element_bytes * stride for stride in strides[-2::-1]]
    return _core.encode_tensor_map(
        data_type, address, list(shape[::-1]), in_bytes, list(box[::-1]), swizzle, fill
    )


def _refuse_im2col(*arguments: Any) -> bytes:
    raise InputError("the im2col mode of tensor maps is not modelled; use a tiled descriptor")


class _Driver:
    launcher_cls = _Launcher
    map_python_to_cpp_type = staticmethod(nvidia.ty_to_cpp)

    def __init__(self, gpu: Device, options: dict[str, Any]) -> None:
        self.gpu, self.options = gpu, options
        properties = {
            "max_shared_mem": gpu.shared_bytes,
            "multiprocessor_count": gpu.multiprocessors,
            "max_num_regs": 65536,
            "warpSize": 32,
        }
        self.utils = SimpleNamespace(
            get_device_properties=lambda device: dict(properties),
            # Without a module, Triton unloads nothing later. Scripts divide by the count of registers.
            load_binary=lambda *binary: (None, 0, 64, 0, 1024),
            fill_tma_descriptor=_tensor_map,
            fill_tma_descriptor_tiled=_tensor_map,
            fill_tma_descriptor_im2col=_refuse_im2col,
            set_printf_fifo_size=lambda size: None,
        )

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self.gpu.capability, 32)

    def get_current_device(self) -> int:
        """Triton keeps compiled kernels by this number, so each architecture has one that no real GPU has."""
        return 1000 + self.gpu.capability

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        return divmod(self.gpu.capability, 10)

    def get_current_stream(self, device: Any = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").empty(0, device="cpu").device

    def get_device_interface(self) -> Any:
        return SimpleNamespace(Event=Event, synchronize=lambda device=None: None)

    def get_benchmarker(self) -> Callable[..., Any]:
        do_bench: Callable[..., Any] = importlib.import_module("triton.testing").do_bench
        return do_bench

    def get_empty_cache_for_benchmark(self) -> None:
        return None

    def clear_cache(self, cache: None) -> None:
        return None


@contextlib.contextmanager
def active_driver(gpu: Device, options: dict[str, Any]) -> Iterator[None]:
    config = triton.runtime.driver
    # The public way back, reset_active, raises where there is no GPU.
    before = config._active
    config.set_active(_Driver(gpu, options))
    try:
        yield
    finally:
        config.set_active(before)
