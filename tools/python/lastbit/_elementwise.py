"""Casts and elementwise operations."""

from collections.abc import Mapping, Sequence
from typing import Any

from typing_extensions import Unpack

from . import _core
from ._arrays import dtype_of, result_like
from ._quantize import Quantized as Quantized  # Released pickles name this module.
from ._report import Report
from ._types import (
    ArrayLike,
    ArrayT,
    CastOptions,
    CheckOpOptions,
    FormatLike,
    Numbers,
    OpOptions,
)


def cast(x: "ArrayT | Numbers", to: FormatLike, **options: Unpack[CastOptions]) -> ArrayT:
    """Rounds each element once to the format `to`: by default to nearest even, and without saturating."""
    result: ArrayT = result_like(x)(_core.cast(x, to, options))
    return result


def check_cast(x: ArrayLike, got: ArrayLike, to: FormatLike, **options: Unpack[CastOptions]) -> Report:
    """Judges `got` as the result of `cast(x, to, ...)`."""
    return Report(_core.check_cast(x, got, to, options))


def _with_numbers_typed(
    name: str, operands: Sequence[Any], options: Mapping[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """A bare Python number has no format, so it takes that of the first array, unless a rule promotes."""
    typed, keywords = list(operands), dict(options)
    keys = ["a_format", "b_format", "c_format"]
    numbers = [i for i, operand in enumerate(operands[:3]) if type(operand) in (int, float)]
    arrays = [i for i in range(len(operands[:3])) if i not in numbers]
    shared = options.get("format") or _core.named_format(name)
    if shared is None and numbers and arrays and options.get("promote") in (None, "none"):
        first = operands[arrays[0]]
        shared = options.get(keys[arrays[0]]) or dtype_of(first)
    for i in numbers:
        format = keywords[keys[i]] = options.get(keys[i]) or shared
        # Signed integers could also be meant as bit patterns, which the library refuses to guess.
        if format is not None and _core.parse_format(format).is_float and float(typed[i]) == typed[i]:
            typed[i] = float(typed[i])
    return tuple(typed), keywords


def op(name: str, *operands: "ArrayT | Numbers", **options: Unpack[OpOptions]) -> ArrayT:
    """Applies "add", "fma", "exp" or another operation, correctly rounded. Shapes broadcast as in NumPy.

    An instruction such as "ex2.approx.ftz.f32", or an intrinsic such as "__expf", gives the GPU's bits.
    """
    result: ArrayT = result_like(*operands)(_core.op(name, *_with_numbers_typed(name, operands, options)))
    return result


def split_got(name: str, arrays: Sequence[ArrayLike]) -> tuple[Sequence[ArrayLike], ArrayLike]:
    count = _core.arity(name) + 1
    if len(arrays) != count:
        raise TypeError(f"{name} needs {count} arrays, its operands and then the output; got {len(arrays)}")
    return arrays[:-1], arrays[-1]


def check_op(name: str, *operands_and_got: ArrayLike, **options: Unpack[CheckOpOptions]) -> Report:
    """Judges the last array as the result of `op` on the others: `check_op("add", a, b, got)`."""
    operands, got = split_got(name, operands_and_got)
    return Report(_core.check_op(name, got, *_with_numbers_typed(name, operands, options)))
