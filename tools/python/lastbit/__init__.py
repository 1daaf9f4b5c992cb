"""The exact bits that a GPU gives, on any CPU.

Functions take and return arrays of NumPy, ml_dtypes or PyTorch, and their keywords are the flags of the
`lastbit` command. `lastbit.testing` has assertions, and `lastbit.strategies` inputs for Hypothesis.
"""

import importlib
from typing import TYPE_CHECKING

from . import _core, ptx, testing, warp
from ._attention import attention, check_attention, explain_attention, generate_attention
from ._case import Case
from ._elementwise import cast, check_cast, check_op, op
from ._errors import InputError
from ._files import load, save
from ._generate import generate, generate_gemm, patterns
from ._hunt import Counterexample, HuntResult, hunt
from ._info import FileInfo, TensorInfo, info
from ._inspect import Explanation, compare_archs, explain
from ._matrix import Kernel, Unit, check_conv, check_gemm, conv, gemm, kernels, units
from ._norms import check_layer_norm, check_rms_norm, check_softmax, generate_norm, generate_softmax
from ._peak import Peak, peak_conv, peak_gemm
from ._probe import (
    Finding,
    ProbeResult,
    probe_cast,
    probe_conv,
    probe_gemm,
    probe_op,
    read_probes,
    write_probes,
)
from ._quantize import (
    Quantized,
    check_quantize,
    dequantize,
    load_quantized,
    quantize,
    save_quantized,
    swizzle_scales,
    unpack_awq,
    unpack_gptq,
    unswizzle_scales,
)
from ._report import Cause, Report, compare, merge
from ._scaled_mm import check_scaled_mm, scaled_mm

__version__: str = _core.version

if TYPE_CHECKING:
    from . import torch as torch
    from . import triton as triton
else:

    def __getattr__(name):
        # `python -m` runs these modules too, and warns of one that is already imported.
        if name in ("torch", "triton"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Case",
    "Cause",
    "Counterexample",
    "Explanation",
    "FileInfo",
    "Finding",
    "HuntResult",
    "InputError",
    "Kernel",
    "Peak",
    "ProbeResult",
    "Quantized",
    "Report",
    "TensorInfo",
    "Unit",
    "attention",
    "cast",
    "check_attention",
    "check_cast",
    "check_conv",
    "check_gemm",
    "check_layer_norm",
    "check_op",
    "check_quantize",
    "check_rms_norm",
    "check_scaled_mm",
    "check_softmax",
    "compare",
    "compare_archs",
    "conv",
    "dequantize",
    "explain",
    "explain_attention",
    "gemm",
    "generate",
    "generate_attention",
    "generate_gemm",
    "generate_norm",
    "generate_softmax",
    "hunt",
    "info",
    "kernels",
    "load",
    "load_quantized",
    "merge",
    "op",
    "patterns",
    "peak_conv",
    "peak_gemm",
    "probe_cast",
    "probe_conv",
    "probe_gemm",
    "probe_op",
    "ptx",
    "quantize",
    "read_probes",
    "save",
    "save_quantized",
    "scaled_mm",
    "swizzle_scales",
    "testing",
    "units",
    "unpack_awq",
    "unpack_gptq",
    "unswizzle_scales",
    "warp",
    "write_probes",
]
