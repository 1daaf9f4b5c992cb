"""Faults of inference kernels: convolutions, casts, quantisers and elementwise operations."""

from dataclasses import replace

import lastbit
import numpy as np
from corpus import call, fault
from rounds.round_7_serving7 import BF16, F16, F32, normal


@fault("wrong-padding")
def unfolded_padding_never_written(rng, faulty):
    """The unfolding kernel skipped the taps that fall on padding, so the product read old data there."""
    x, w = normal(rng, (1, 80, 200), F16), normal(rng, (64, 80, 3), F16, 0.06)
    old = normal(rng, (1, 80, 202), F16)
    padded = old if faulty else np.zeros_like(old)
    padded[:, :, 1:-1] = x
    got = lastbit.conv(padded, w, arch="a100", k_order="crs", out_format="f32")
    return call("conv", x, w, got, arch="a100", pad=1, out_format="f32")


@fault("wrong-stride")
def cast_walks_a_view_flatly(rng, faulty):
    """The input was a slice of longer rows, and the cast read it with a flat index."""
    memory = normal(rng, (48, 384), BF16, 2)
    x = memory[:, :256].copy()
    seen = memory.ravel()[: x.size].reshape(x.shape) if faulty else x
    return call("cast", x, lastbit.cast(seen, "e4m3"), "e4m3")


@fault("double-rounding")
def fp4_rounding_narrows_to_bf16(rng, faulty):
    """Values in f32 were rounded to bf16 first, so those just beside a tie of e2m1 became ties."""
    x = np.clip(normal(rng, (64, 256), F32, 2.5), -6, 6)
    return call("cast", x, lastbit.cast(x.astype(BF16) if faulty else x, "e2m1"), "e2m1")


@fault("reciprocal-multiply")
def scaling_uses_fast_division(rng, faulty):
    """Weights were divided by their scales with the fast division, which multiplies by a reciprocal."""
    x = normal(rng, (64, 256), F32, 0.03)
    scales = np.abs(x).max(1, keepdims=True) / F32(127)
    return call("op", "div", x, scales, x * (1 / scales) if faulty else x / scales)


@fault("output-rounding")
def integer_codes_cast_without_rounding(rng, faulty):
    """The scaled values were clipped and cast straight to int8, which cuts them toward zero."""
    x = normal(rng, (48, 512), BF16, 0.04)
    q = lastbit.quantize(x, "int8-row")
    scaled = np.clip(x.astype(F32) / q.scales.reshape(-1, 1), -128, 127)
    elements = (scaled if faulty else np.rint(scaled)).astype(np.int8)
    return call("quantize", x, replace(q, elements=elements), "int8-row")


@fault("rounded-scales")
def block_exponent_ignores_element_range(rng, faulty):
    """A block's scale was the exponent of its largest value alone, so the elements stayed below 2 and small
    ones vanished."""
    gate, up = normal(rng, (2, 32, 512), F32, 2)
    x = (gate / (1 + np.exp(-1.702 * gate)) * (up + 1)).astype(BF16)
    q = lastbit.quantize(x, "mxfp8", scale_rule="rceil")
    if faulty:
        blocks = x.astype(F32).reshape(32, 16, 32)
        exponents = np.floor(np.log2(np.abs(blocks).max(-1)))
        elements = lastbit.cast((blocks / np.exp2(exponents)[..., None]).reshape(x.shape), "e4m3")
        q = replace(q, elements=elements, scales=(exponents + 127).astype(np.uint8).view(q.scales.dtype))
    return call("quantize", x, q, "mxfp8", scale_rule="rceil")


@fault("other")
def tanh_from_overflowing_exponentials(rng, faulty):
    """tanh was a quotient of exponentials with no clamp on its argument, so large inputs gave NaN."""
    x = normal(rng, (64, 128), F16, 40)
    y = np.clip(x.astype(F32), -np.inf if faulty else -15, np.inf if faulty else 15)
    with np.errstate(all="ignore"):
        got = (np.sinh(y) / np.cosh(y)).astype(F16)
    return call("op", "tanh", x, got)


@fault("other")
def packed_exponents_keep_fraction_bits(rng, faulty):
    """Four exponents were shifted into one word without masks, so each one's fraction bits were ORed into the
    bytes below it."""
    x = rng.uniform(0.003, 0.012, (64, 32)).astype(F32)
    bits = x.view(np.uint32) if faulty else x.view(np.uint32) & np.uint32(0x7F800000)
    words = bits[:, 0::4] >> 23 | bits[:, 1::4] >> 15 | bits[:, 2::4] >> 7 | bits[:, 3::4] << 1
    got = np.ascontiguousarray(words).view(lastbit.cast(x, "e8m0").dtype)
    return call("cast", x, got, "e8m0", round="rz")


@fault("nibble-order")
def words_packed_in_plain_order(rng, faulty):
    """The quantiser packed eight codes into a word in plain order, while its file declared them to be
    interleaved."""
    x = normal(rng, (64, 512), BF16, 0.03)
    q = lastbit.quantize(x, "uint4-g128")
    words = q.elements.reshape(64, -1, 8)
    packed = words if faulty else words[:, :, [0, 2, 4, 6, 1, 3, 5, 7]]
    elements = packed[:, :, [0, 4, 1, 5, 2, 6, 3, 7]].reshape(x.shape)
    return call("quantize", x, replace(q, elements=elements), "uint4-g128")
