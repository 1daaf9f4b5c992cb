"""The few calls of the CUDA driver API that the runner needs, each checked."""

import contextlib
import ctypes
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Any, Protocol

DevicePointer = c_uint64
Argument = Any  # A ctypes value, laid out as the kernel's parameter.

# As in cuda.h, which a test holds them against.
SIGNATURES: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuDriverGetVersion": [POINTER(c_int)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetName": [c_char_p, c_int, c_int],
    "cuDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuCtxSynchronize": [],
    "cuMemAlloc_v2": [POINTER(DevicePointer), c_size_t],
    "cuMemFree_v2": [DevicePointer],
    "cuMemcpyHtoD_v2": [DevicePointer, c_void_p, c_size_t],
    "cuMemcpyDtoH_v2": [c_void_p, DevicePointer, c_size_t],
    "cuModuleLoadData": [POINTER(c_void_p), c_void_p],
    "cuModuleGetFunction": [POINTER(c_void_p), c_void_p, c_char_p],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), POINTER(c_void_p)],
}
ATTRIBUTES = {"MULTIPROCESSOR_COUNT": 16, "COMPUTE_CAPABILITY_MAJOR": 75, "COMPUTE_CAPABILITY_MINOR": 76}


class CudaError(Exception):
    pass


class Device(Protocol):
    """What the runners ask of a GPU. Tests stand in for it, and then say so in `provenance`."""

    sm: int
    provenance: dict[str, Any]

    def allocate(self, size: int) -> int: ...
    def free(self, pointer: int) -> None: ...
    def upload(self, pointer: int, data: bytes) -> None: ...
    def download(self, pointer: int, size: int) -> bytes: ...
    def load(self, image: bytes, name: str) -> Any: ...
    def launch(self, function: Any, blocks: int, threads: int, arguments: Sequence[Argument]) -> None: ...
    def synchronize(self) -> None: ...


class Gpu:
    """The first visible GPU, in its primary context, which cuBLASLt, cuDNN and PyTorch use too."""

    def __init__(self, library: str = "libcuda.so.1") -> None:
        try:
            self.library = ctypes.CDLL(library)
        except OSError as error:
            raise CudaError(f"the NVIDIA driver is not installed ({error})") from None
        for name, types in SIGNATURES.items():
            getattr(self.library, name).argtypes = types
        device, version, context = c_int(), c_int(), c_void_p()
        name_buffer = ctypes.create_string_buffer(256)
        self.call("cuInit", 0)
        self.call("cuDriverGetVersion", byref(version))
        self.call("cuDeviceGet", byref(device), 0)
        self.call("cuDeviceGetName", name_buffer, len(name_buffer), device)
        self.call("cuDevicePrimaryCtxRetain", byref(context), device)
        self.call("cuCtxSetCurrent", context)

        def attribute(key: str) -> int:
            value = c_int()
            self.call("cuDeviceGetAttribute", byref(value), ATTRIBUTES[key], device)
            return value.value

        self.sm = 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")
        self.provenance: dict[str, Any] = {
            "origin": "gpu",
            "device": name_buffer.value.decode(),
            "multiprocessors": attribute("MULTIPROCESSOR_COUNT"),
            "driver": f"CUDA {version.value // 1000}.{version.value % 1000 // 10}",
        }
        with contextlib.suppress(OSError, IndexError):
            self.provenance["driver"] += (
                ", " + Path("/proc/driver/nvidia/version").read_text().splitlines()[0]
            )

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, name)(*arguments):
            text = c_char_p()
            self.library.cuGetErrorName(status, byref(text))
            raise CudaError(f"{name} gave {text.value.decode() if text.value else f'error {status}'}")

    def allocate(self, size: int) -> int:
        pointer = DevicePointer()
        self.call("cuMemAlloc_v2", byref(pointer), size)
        return pointer.value

    def free(self, pointer: int) -> None:
        self.call("cuMemFree_v2", pointer)

    def upload(self, pointer: int, data: bytes) -> None:
        self.call("cuMemcpyHtoD_v2", pointer, data, len(data))

    def download(self, pointer: int, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        self.call("cuMemcpyDtoH_v2", buffer, pointer, size)
        return buffer.raw

    def load(self, image: bytes, name: str) -> c_void_p:
        module, function = c_void_p(), c_void_p()
        self.call("cuModuleLoadData", byref(module), image)
        self.call("cuModuleGetFunction", byref(function), module, name.encode())
        return function

    def launch(self, function: c_void_p, blocks: int, threads: int, arguments: Sequence[Argument]) -> None:
        addresses = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        self.call("cuLaunchKernel", function, blocks, 1, 1, threads, 1, 1, 0, None, addresses, None)

    def synchronize(self) -> None:
        self.call("cuCtxSynchronize")
