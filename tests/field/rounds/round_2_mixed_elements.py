"""Casts, quantisers and elementwise operations."""

import lastbit
import numpy as np
from corpus import call, fault
from rounds.round_2_mixed import BF16, F32, normal


def fp8(x, **options):
    return lastbit.cast(x, "e4m3", overflow="saturate", **options)


@fault("double-rounding")
def paired_cast_goes_through_bf16(rng, faulty):
    """The conversion of a pair of f32 values to e4m3 rounded them to bf16 first."""
    x = normal(rng, (32, 512), F32, 40)
    return call("cast", x, fp8(x.astype(BF16) if faulty else x), "e4m3", overflow="saturate")


@fault("overflow-policy", "output-rounding")
def top_binade_taken_for_overflow(rng, faulty):
    """A hand-written conversion took the largest exponent for an overflow, so all from 256 up became 448.
    It also rounded ties away from zero."""
    x = np.clip(normal(rng, (64, 256), F32, 150), -448, 448).astype(BF16).astype(F32)
    got = fp8(np.where(abs(x) >= 256, np.copysign(F32(448), x), x), round="rna") if faulty else fp8(x)
    return call("cast", x, got, "e4m3", overflow="saturate")


@fault("flushed-subnormals")
def software_e5m2_cannot_reach_lowest_code(rng, faulty):
    """A software conversion gave zero for everything under 2^-15, and rounded ties away from zero."""
    x = normal(rng, (64, 256), F32, 3e-4)
    used = np.where(abs(x) < 2.0**-15, 0 * x, x) if faulty else x
    got = lastbit.cast(used, "e5m2", round="rna" if faulty else "rne", overflow="saturate")
    return call("cast", x, got, "e5m2", overflow="saturate")


@fault("shift-count")
def denormalising_shift_wraps_at_64(rng, faulty):
    """The significand of a tiny input was shifted right by 64 or more, and the count wrapped. Inputs near
    2^-80 became subnormal codes instead of zeros."""
    x = (rng.standard_normal(8192) * np.exp2(rng.uniform(-100, 4, 8192))).astype(F32)
    count = -14 - (np.frexp(x)[1] - 1)
    used = np.where(count >= 64, x * F32(2.0**64), x) if faulty else x
    return call("cast", x, lastbit.cast(used, "e5m2", overflow="saturate"), "e5m2", overflow="saturate")


@fault("reciprocal-multiply")
def remainder_from_a_reciprocal_quotient(rng, faulty):
    """The remainder was x - y * trunc(x * (1 / y)). Some exact multiples gave the divisor instead of zero."""
    y = rng.integers(1, 128, 4096).astype(F32)
    x = np.where(rng.random(4096) < 0.5, y * rng.integers(1, 5, 4096), rng.integers(1, 512, 4096)).astype(F32)
    return call("op", "rem", x, y, x - y * np.trunc(x * (1 / y)) if faulty else np.fmod(x, y))


@fault("nan-policy")
def modulo_by_infinity_gives_nan(rng, faulty):
    """The formula for a floored remainder did arithmetic on the divisor, so an infinite one gave NaN where
    the dividend was due."""
    x, y = rng.integers(0, 200, 2048).astype(F32), rng.integers(1, 20, 2048).astype(F32)
    y[rng.random(2048) < 0.05] = np.inf
    with np.errstate(invalid="ignore"):
        got = x - np.floor(x / y) * y if faulty else np.mod(x, y)
    return call("op", "floormod", x, y, got)


@fault("rounded-scales")
def tensor_maximum_comes_from_first_tile(rng, faulty):
    """The second round of a reduction had every thread load the same element, so the tensor's scale came
    from its first 8192 values and larger ones saturated."""
    x = (rng.standard_t(6, (128, 512))).astype(F32).astype(BF16)
    values = x.astype(F32)
    s = abs(values.ravel()[: 8192 if faulty else None]).max() / F32(448)
    shape = lastbit.quantize(x, "fp8-tensor").scales.shape
    got = lastbit.Quantized("fp8-tensor", fp8(values * (1 / s)), np.full(shape, s, F32))
    return call("quantize", x, got, "fp8-tensor")


@fault("rounded-scales", "nan-policy")
def row_of_zeros_divides_by_its_scale(rng, faulty):
    """The scale had no lower limit. Rows of padding got a scale of zero, and zero times its reciprocal made
    all their elements NaN."""
    x = normal(rng, (32, 384), BF16)
    x[27:] = 0
    values = x.astype(F32)
    s = np.maximum(abs(values).max(axis=1, keepdims=True), F32(0 if faulty else 1e-4)) / F32(448)
    with np.errstate(all="ignore"):
        got = lastbit.Quantized("fp8-row", fp8(values * (1 / s)), s)
    return call("quantize", x, got, "fp8-row")


@fault("reciprocal-multiply")
def row_quantiser_multiplies_by_inverse_scale(rng, faulty):
    """A port had to match a kernel that divides by m / 448, but multiplied by 448 / m. Values on a rounding
    boundary got the other code."""
    x = normal(rng, (128, 1024), BF16)
    values = x.astype(F32)
    m = abs(values).max(axis=1, keepdims=True)
    scaled, s = (values * (448 / m), 1 / (448 / m)) if faulty else (values / (m / 448), m / 448)
    return call("quantize", x, lastbit.Quantized("fp8-row", fp8(scaled), s), "fp8-row", recipe="vllm")


@fault("rounded-scales")
def paired_maximum_skips_two_of_twenty(rng, faulty):
    """Each thread held 20 values, and a loop that took them in pairs visited only 18. Rows whose largest
    value was skipped got too small a scale."""
    x = normal(rng, (96, 640), BF16)
    values = x.astype(F32)
    first = np.arange(0, 20, 2) % 5 * 4 + np.arange(0, 20, 2) // 5
    visited = np.minimum(np.concatenate([first, first + 1]), 19) if faulty else np.arange(20)
    held = values.reshape(96, 5, 32, 4).transpose(0, 2, 1, 3).reshape(96, 32, 20)
    s = abs(held[..., visited]).max(axis=(1, 2))[:, None] / F32(448)
    return call("quantize", x, lastbit.Quantized("fp8-row", fp8(values * (1 / s)), s), "fp8-row")
