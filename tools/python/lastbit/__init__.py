"""The exact bits that a GPU gives, on any CPU.

Functions take and return arrays of NumPy, ml_dtypes or PyTorch, and their keywords are the flags of the
`lastbit` command. `lastbit.testing` has assertions, and `lastbit.strategies` inputs for Hypothesis.
"""

from . import _core, testing
from ._elementwise import (
    Quantized,
    cast,
    check_cast,
    check_op,
    dequantize,
    op,
    quantize,
    swizzle_scales,
    unswizzle_scales,
)
from ._errors import InputError
from ._files import load, save
from ._matrix import Unit, check_gemm, gemm, units
from ._report import Report, compare

__version__: str = _core.version

__all__ = [
    "InputError",
    "Quantized",
    "Report",
    "Unit",
    "cast",
    "check_cast",
    "check_gemm",
    "check_op",
    "compare",
    "dequantize",
    "gemm",
    "load",
    "op",
    "quantize",
    "save",
    "swizzle_scales",
    "testing",
    "units",
    "unswizzle_scales",
]
