"""Hypothesis strategies that aim at the corners of narrow formats, and shrink toward a few zeros."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

try:
    from hypothesis import strategies as st
    from hypothesis.extra import numpy as st_numpy
except ImportError as error:
    raise ImportError("lastbit.strategies needs Hypothesis: pip install hypothesis") from error

from . import _core
from ._arrays import typed
from ._case import Case
from ._elementwise import cast
from ._generate import generate_gemm, patterns
from ._types import FormatLike

__all__ = ["arrays", "gemm_cases", "op_cases"]

Extent: TypeAlias = int | st.SearchStrategy[int]
Shape: TypeAlias = int | Sequence[int] | st.SearchStrategy[tuple[int, ...]]

_SHAPES = st_numpy.array_shapes(max_dims=2, max_side=8)
_SIDES = st.integers(1, 8)
_DEPTHS = st.integers(1, 200)


@cache
def _codes(name: str) -> st.SearchStrategy[int]:
    format = _core.parse_format(name)
    width = format.bits - format.padding_bits
    magnitudes = 2 ** (width - format.is_signed)
    step = 2**format.fraction_bits
    if format.is_float:
        one = int(cast(1.0, format.name).view(f"u{format.bytes}")) >> format.padding_bits
        edges = [0, one, 1, step - 1, step, one - 1, one + 1]
        edges += [magnitudes - below for below in (step + 1, step, 2, 1)]  # The largest, infinity and NaN.
        near_one = st.integers(-8 * step, 8 * step).map(lambda steps: one + steps)
    else:
        edges, near_one = [0, 1, magnitudes // 2, magnitudes - 1], st.integers(-64, 64)
    anywhere = near_one | st.integers(0, magnitudes - 1)
    # How many low bits a narrower format drops: the common ones, or any.
    common = [format.fraction_bits - kept for kept in (23, 10, 7, 3, 2, 1) if kept < format.fraction_bits]
    dropped = st.sampled_from(common or [1]) | st.integers(1, width)
    near_a_tie = st.builds(
        lambda code, low, nudge: (code >> low << low) + 2 ** (low - 1) + nudge,
        anywhere,
        dropped,
        st.sampled_from([0, 1, -1]),
    )
    magnitude = st.sampled_from(edges) | anywhere | near_a_tie
    return st.builds(
        lambda code, sign: (code % magnitudes + sign * magnitudes) << format.padding_bits,
        magnitude,
        st.integers(0, int(format.is_signed)),
    )


def _finite(array: NDArray[Any], format: _core.Format) -> NDArray[Any]:
    words = array.view(f"u{format.bytes}").copy()
    words[~np.isfinite(cast(array, "f64", format=format.name))] = 0
    return typed(words, format)


def arrays(
    format: FormatLike, shape: Shape = _SHAPES, *, finite: bool = False
) -> st.SearchStrategy[NDArray[Any]]:
    """Arrays with any code, but most often zeros, subnormals, the limits, ties and values near 1."""
    parsed = _core.parse_format(format)
    shapes = tuple(shape) if isinstance(shape, Sequence) else shape
    words = st_numpy.arrays(np.dtype(f"u{parsed.bytes}"), shapes, elements=_codes(parsed.name))
    drawn = words.map(lambda codes: typed(codes, parsed))
    return drawn.map(lambda array: _finite(array, parsed)) if finite else drawn


@st.composite
def gemm_cases(
    draw: st.DrawFn,
    /,
    format: FormatLike,
    *,
    m: Extent = _SIDES,
    n: Extent = _SIDES,
    k: Extent = _DEPTHS,
    finite: bool = False,
    **options: Any,
) -> Case:
    """Products, with the keywords of `gemm`, of which `arch` is required.

    Some are drawn element by element, which shrinks well, and some by `generate_gemm`, whose sums are hard.
    """
    formats = [_core.parse_format(options.pop(key, None) or format) for key in ("a_format", "b_format")]
    a_format, b_format = (parsed.name for parsed in formats)
    rows, columns, depth = (draw(size) if isinstance(size, st.SearchStrategy) else size for size in (m, n, k))
    pattern = draw(st.none() | st.sampled_from(patterns()))
    if pattern is None:
        a, b = draw(arrays(a_format, (rows, depth))), draw(arrays(b_format, (depth, columns)))
    else:
        seed = draw(st.integers(0, 2**32 - 1))
        a, b = generate_gemm(a_format, (rows, columns, depth), b_format=b_format, pattern=pattern, seed=seed)
    if finite:
        a, b = _finite(a, formats[0]), _finite(b, formats[1])
    a, b = (a.T if options.get("transpose_a") else a), (b.T if options.get("transpose_b") else b)
    named = {"format": a_format} if a_format == b_format else {"a_format": a_format, "b_format": b_format}
    return Case("gemm", a, b, **named, **options)


@st.composite
def op_cases(
    draw: st.DrawFn,
    /,
    name: str,
    format: FormatLike,
    shape: Shape = _SHAPES,
    *,
    finite: bool = False,
    **options: Any,
) -> Case:
    """Operands of one shape for an elementwise operation, or for "cast" with the keyword `to`."""
    extents = draw(shape) if isinstance(shape, st.SearchStrategy) else shape
    count = 1 if name == "cast" else _core.arity(name)
    operands = [draw(arrays(format, extents, finite=finite)) for _ in range(count)]
    return Case(name, *operands, format=_core.parse_format(format).name, **options)
