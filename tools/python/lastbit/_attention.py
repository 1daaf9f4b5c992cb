"""Attention, its check, and hard inputs for it."""

from collections.abc import Mapping
from typing import Any, Literal, overload

from numpy.typing import NDArray
from typing_extensions import Unpack

from . import _core
from ._arrays import result_like, to_numpy
from ._inspect import Explanation
from ._report import Report
from ._types import (
    ArrayLike,
    ArrayT,
    AttentionOptions,
    CheckAttentionOptions,
    ExplainAttentionOptions,
    FormatLike,
    GenerateOptions,
    Numbers,
)


def as_flags(options: Mapping[str, Any]) -> dict[str, Any]:
    """Lengths may be arrays, and `causal="top-left"` is short for `causal=True, align="top-left"`."""
    flags = dict(options)
    for name in ("q_lengths", "kv_lengths"):
        if hasattr(flags.get(name), "tolist"):
            flags[name] = flags[name].tolist()
    if isinstance(causal := flags.get("causal"), str):
        if flags.get("align") not in (None, causal):
            raise TypeError("causal names one alignment and align another; give causal=True")
        flags |= {"causal": True, "align": causal}
    return flags


@overload
def attention(
    q: "ArrayT | Numbers",
    k: "ArrayT | Numbers",
    v: "ArrayT | Numbers",
    *,
    return_lse: Literal[False] = False,
    **options: Unpack[AttentionOptions],
) -> ArrayT: ...
@overload
def attention(
    q: "ArrayT | Numbers",
    k: "ArrayT | Numbers",
    v: "ArrayT | Numbers",
    *,
    return_lse: Literal[True],
    **options: Unpack[AttentionOptions],
) -> tuple[ArrayT, ArrayT]: ...
def attention(q: Any, k: Any, v: Any, *, return_lse: bool = False, **options: Any) -> Any:
    """softmax(scale * Q K^T) V, with the bits that `kernel` gives on `arch`.

    Q is [B,H,S,D], and K and V are [B,Hkv,T,D]. With `return_lse`, the f32 [B,H,S] LSE follows the output.
    """
    output, lse = _core.attention(q, k, v, as_flags(options))
    like = result_like(q, k, v)
    return (like(output), like(lse)) if return_lse else like(output)


def check_attention(
    q: ArrayLike, k: ArrayLike, v: ArrayLike, got: ArrayLike, **options: Unpack[CheckAttentionOptions]
) -> Report:
    """Judges `got` as the result of `attention(q, k, v, ...)`, and the keyword `lse` too if it is given."""
    return Report(_core.check_attention(q, k, v, got, as_flags(options)))


def explain_attention(
    q: ArrayLike, k: ArrayLike, v: ArrayLike, **options: Unpack[ExplainAttentionOptions]
) -> Explanation:
    """How the element `at` of `attention(q, k, v, ...)` is computed, block by block."""
    at, format, bits, value, true_value, text = _core.explain_attention(q, k, v, as_flags(options))
    return Explanation(tuple(at), format, bits, value, true_value, text.rstrip("\n"))


def generate_attention(
    format: FormatLike, shape: tuple[int, int, int, int, int, int], **options: Unpack[GenerateOptions]
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Q, K, V and a mask, with late maxima, large scores and masked rows. `shape` is (B, H, Hkv, S, T, D)."""
    q, k, v, mask = map(to_numpy, _core.generate_attention({"format": format, "shape": shape, **options}))
    return q, k, v, mask.astype(bool)
