"""The shortcuts that a kernel may take, as PyTorch's settings and its choice of back end show them."""

import sys
from typing import Any

import torch

from ._errors import InputError
from ._torch_tasks import Task

_HALVES = (torch.float16, torch.bfloat16)


def cublas_allows(dtype: Any) -> tuple[str, ...]:
    settings = torch.backends.cuda.matmul
    is_f16 = dtype == torch.float16
    allowed = {
        "tf32": dtype == torch.float32 and settings.fp32_precision == "tf32",
        "f16-accumulator": is_f16 and settings.allow_fp16_accumulation,
        "narrow-partials": (is_f16 and settings.allow_fp16_reduced_precision_reduction)
        or (dtype == torch.bfloat16 and settings.allow_bf16_reduced_precision_reduction),
    }
    return tuple(name for name, is_set in allowed.items() if is_set)


def cudnn_allows(dtype: Any) -> tuple[str, ...]:
    if not torch.backends.cudnn.enabled:
        return cublas_allows(dtype)  # PyTorch's own convolutions are matrix products.
    return ("tf32",) if dtype == torch.float32 and torch.backends.cudnn.conv.fp32_precision == "tf32" else ()


def _cpu_allows(task: Task) -> list[str]:
    onednn = torch.backends.mkldnn
    precision = (onednn.conv if task.kind == "conv" else onednn.matmul).fp32_precision
    is_f32 = task.format == "f32"
    allowed = {
        "tf32-inputs": is_f32 and precision == "tf32",
        "bf16-inputs": is_f32 and precision == "bf16",
        # x86's bf16 instructions always flush, and the others do after `torch.set_flush_denormal`.
        "flushing": task.format == "bf16" or (is_f32 and sys.float_info.min / 2 == 0),
    }
    return [name for name, is_set in allowed.items() if is_set]


def _convolution_allows(task: Task, given: dict[str, Any]) -> list[str]:
    geometry = (
        given[key] for key in ("stride", "padding", "dilation", "transposed", "output_padding", "groups")
    )
    backend = torch._C._select_conv_backend(given["input"], given["weight"], None, *geometry).name
    direction = task.options["direction"]
    if backend.startswith(("Nnpack", "Winograd")) and direction == "fprop":
        raise InputError(f"PyTorch's back end {backend} may use Winograd's transform, which is no plain sum")
    in_place = backend.startswith("Slow") and direction != "fprop" and given["input"].dtype in _HALVES
    return ["sums-in-output"] if in_place else []


def kernel_allows(task: Task, op: str, given: dict[str, Any], device: str) -> list[str]:
    """Those of the kernel that ran, beside CUDA's settings. Raises InputError if none can be judged by."""
    if device.startswith("emulated"):
        return []
    if device == "cpu" and task.options.get("out_scale", 1) != 1:
        raise InputError("PyTorch's CPU kernel does not apply scale_result as a GPU's does")
    allows = _cpu_allows(task) if device == "cpu" else []
    if task.kind == "conv":
        allows += _convolution_allows(task, given)
    if op.startswith("addmv") and given["mat"].dtype in _HALVES:
        allows.append("narrow-factors")
    return allows
