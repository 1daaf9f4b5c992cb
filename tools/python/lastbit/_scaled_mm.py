"""`torch._scaled_mm`, as a chosen GPU computes it."""

from typing import Any

import numpy as np
from typing_extensions import Unpack

from . import _core
from ._arrays import dtype_of, is_torch, result_like, to_numpy, typed, words_and_format
from ._errors import InputError
from ._report import Report
from ._types import ArrayLike, ArrayT, CheckScaledMmOptions, FormatLike, ScaledMmOptions

_BLOCK_OF_SCALE = {"e8m0": 32, "e4m3": 16}


def _matrix(array: ArrayLike, name: str) -> Any:
    words, format = words_and_format(array, name)
    if words.ndim != 2:
        raise InputError(f"{name} must be a matrix, but has shape {list(words.shape)}")
    return typed(words, format)


def _scales(scale: ArrayLike, name: str, lines: int, k: int, transposed: bool) -> Any:
    """PyTorch takes scales of one byte in cuBLAS's swizzled layout, with k along the rows of both."""
    block = _BLOCK_OF_SCALE.get(words_and_format(scale, name)[1].name)
    if block is None:
        return scale
    plain = to_numpy(_core.unswizzle_scales(scale, (lines, -(-k // block))))
    return plain.T if transposed else plain


def _out_scale(scale_result: "ArrayLike | None", out_format: _core.Format) -> float | None:
    if scale_result is None:
        return None
    scale = typed(*words_and_format(scale_result, "scale_result"))
    if scale.size != 1:
        raise InputError(f"scale_result must be one number, but has shape {list(scale.shape)}")
    return (
        float(scale.astype(np.float32).item()) if out_format.bits == 8 else None
    )  # cuBLASLt scales only fp8.


def as_gemm(
    input: ArrayLike,
    mat2: ArrayLike,
    scale_a: ArrayLike,
    scale_b: ArrayLike,
    bias: "ArrayLike | None",
    scale_result: "ArrayLike | None",
    out_dtype: object,
    use_fast_accum: bool,
) -> tuple[Any, Any, dict[str, Any]]:
    a, b = _matrix(input, "input"), _matrix(mat2, "mat2")
    out_format = _core.parse_format(out_dtype)
    keywords = {
        "kernel": "scaled-mm-fast" if use_fast_accum else "scaled-mm",
        "scale_a": _scales(scale_a, "scale_a", a.shape[0], a.shape[1], transposed=False),
        "scale_b": _scales(scale_b, "scale_b", b.shape[1], b.shape[0], transposed=True),
        "bias": bias,
        "out_scale": _out_scale(scale_result, out_format),
        "out_format": out_format,
    }
    return a, b, keywords


def scaled_mm(
    input: ArrayT,
    mat2: ArrayT,
    scale_a: ArrayLike,
    scale_b: ArrayLike,
    bias: "ArrayLike | None" = None,
    scale_result: "ArrayLike | None" = None,
    out_dtype: "FormatLike | None" = None,
    use_fast_accum: bool = False,
    *,
    out: ArrayT | None = None,
    **options: Unpack[ScaledMmOptions],
) -> ArrayT:
    """Takes the arguments of `torch._scaled_mm`, and `arch`. It also takes NumPy arrays, of any layout.

    cuBLASLt may split K where the output is small, which nothing here predicts: state it with `split_k`.
    Scales by row are applied as in PyTorch's own kernel, in an order that depends on the shape. Older
    releases take the other order, and on Hopper with cuBLAS 12.9 or later it is unknown: see `scale_order`.
    """
    out_format = out_dtype or dtype_of(input if out is None else out)
    a, b, keywords = as_gemm(input, mat2, scale_a, scale_b, bias, scale_result, out_format, use_fast_accum)
    result: Any = result_like(input, mat2, out)(_core.gemm(a, b, {**keywords, **options}))
    if out is not None:
        if is_torch(out) != is_torch(result) or (out.shape, out.dtype) != (result.shape, result.dtype):
            raise InputError(f"out must have shape {list(result.shape)} and dtype {result.dtype}")
        out[...] = result
    chosen: ArrayT = result if out is None else out
    return chosen


def check_scaled_mm(
    input: ArrayLike,
    mat2: ArrayLike,
    scale_a: ArrayLike,
    scale_b: ArrayLike,
    got: ArrayLike,
    bias: "ArrayLike | None" = None,
    scale_result: "ArrayLike | None" = None,
    out_dtype: "FormatLike | None" = None,
    use_fast_accum: bool = False,
    **options: Unpack[CheckScaledMmOptions],
) -> Report:
    """Judges `got` as the result of `torch._scaled_mm` on the others. `out_dtype` defaults to its own."""
    out_format = out_dtype or words_and_format(got, "got")[1]
    a, b, keywords = as_gemm(input, mat2, scale_a, scale_b, bias, scale_result, out_format, use_fast_accum)
    return Report(_core.check_gemm(a, b, got, {**keywords, **options}))
