"""Quantisers, casts and elementwise operations."""

from dataclasses import replace

import lastbit
import ml_dtypes
import numpy as np
from corpus import call, fault
from rounds.round_4_mixed4 import BF16, E4M3, F16, F32, normal

FNUZ = ml_dtypes.float8_e4m3fnuz


@fault("output-rounding")
def fp4_ties_rounded_up(rng, faulty):
    """An MXFP4 quantiser added one below the last kept bit and shifted, so ties went away from zero."""
    x = normal(rng, (64, 256), BF16)
    q = lastbit.quantize(x, "mxfp4", scale_rule="even")
    scaled = x.astype(F32) / np.repeat(q.scales.astype(F32), 32, axis=1)
    elements = lastbit.cast(scaled, "e2m1", round="rna" if faulty else "rne", overflow="saturate")
    return call("quantize", x, replace(q, elements=elements), "mxfp4", scale_rule="even")


@fault("stale-terms")
def packing_byte_not_cleared(rng, faulty):
    """A thread packed two bytes of 4-bit codes in one variable, and ORed the second pair into the first."""
    x = normal(rng, (16, 2048), F16, 0.03)
    q = lastbit.quantize(x, "uint4-g1024-sym")
    codes = q.elements.astype(np.uint8).reshape(-1, 2, 2)
    if faulty:
        codes[:, 1] |= codes[:, 0]
    return call("quantize", x, replace(q, elements=codes.reshape(x.shape).astype(q.elements.dtype)))


@fault("overflow-policy", "rounded-scales")
def zero_block_scale_overflows_to_nan(rng, faulty):
    """A block of zeros got the stand-in scale 1, which overflowed e4m3 to NaN after the global scaling."""
    x = normal(rng, (64, 16, 16), BF16, 0.02)
    empty = rng.random((64, 16)) < 0.01
    empty[rng.integers(64), rng.integers(16)] = True
    x[empty] = 0
    x = x.reshape(64, 256)
    q = lastbit.quantize(x, "nvfp4")
    scales = np.array(q.scales)
    if faulty:
        scales[empty] = (F32(1) / np.full(1, q.tensor_scale, F32)).astype(E4M3)
    return call("quantize", x, replace(q, scales=scales), "nvfp4")


@fault("rounded-scales")
def scale_kept_in_input_format(rng, faulty):
    """The block's maximum lay in a bf16 variable, so the f32 scale made in it was rounded to bf16."""
    x = normal(rng, (48, 512), BF16)
    blocks = x.astype(F32).reshape(48, 4, 128)
    scales = abs(blocks).max(-1) / F32(448)
    if faulty:
        scales = scales.astype(BF16).astype(F32)
    elements = lastbit.cast(blocks * (1 / scales)[..., None], "e4m3", overflow="saturate")
    got = lastbit.Quantized("fp8-1x128", elements.reshape(x.shape), scales)
    return call("quantize", x, got, scale_format="f32")


@fault("nan-policy", "rounded-scales")
def zero_group_divides_zero_by_zero(rng, faulty):
    """The scale of a group of zeros was 0 / 0, and the NaN passed a test for small scales and was stored."""
    x = normal(rng, (64, 256), F16, 0.03)
    x[-5:] = 0
    q = lastbit.quantize(x, "int6-g16", scale_format="f16")
    scales = np.array(q.scales)
    if faulty:
        scales[-5:] = np.nan
    return call("quantize", x, replace(q, scales=scales), scale_format="f16")


@fault("nan-policy")
def fnuz_nan_decoded_as_minus_zero(rng, faulty):
    """A table of subnormals overwrote the NaN that the decoder had chosen for 0x80, which gave -0."""
    codes = rng.permutation(np.tile(np.arange(256, dtype=np.uint8), 8))
    x = codes.view(FNUZ)
    got = np.array(lastbit.cast(x, "f16"))
    if faulty:
        got[codes == 0x80] = -0.0
    return call("cast", x, got, "f16")


@fault("nan-policy")
def small_negatives_encode_as_nan(rng, faulty):
    """The encoder kept the sign of a value that rounded to zero, and in a fnuz format that code is NaN."""
    x = normal(rng, (64, 128), F16, 0.05)
    codes = np.array(lastbit.cast(x, "e4m3fnuz")).view(np.uint8)
    if faulty:
        codes[np.signbit(x) & (codes == 0)] = 0x80
    return call("cast", x, codes.view(FNUZ), "e4m3fnuz")


@fault("output-rounding")
def bf16_product_truncated(rng, faulty):
    """A bf16 multiplication became a dot instruction, which drops the low half of its f32 result."""
    a, b = normal(rng, 8192, BF16), normal(rng, 8192, BF16)
    got = lastbit.cast(a.astype(F32) * b.astype(F32), "bf16", round="rz" if faulty else "rne")
    return call("op", "mul", a, b, got)


@fault("reciprocal-multiply")
def integer_quotient_by_float_reciprocal(rng, faulty):
    """Integers were divided as floor(a * (1 / b)) in f32, so some exact multiples came out one too low."""
    a, b = rng.integers(0, 1000, 16384, dtype=np.int32), rng.integers(1, 128, 16384, dtype=np.int32)
    got = np.floor(a.astype(F32) * (1 / b.astype(F32))).astype(np.int32) if faulty else a // b
    return call("op", "floordiv", a, b, got)


@fault("nan-policy")
def floor_of_quotient_with_infinities(rng, faulty):
    """Floor division was floor(a / b), which keeps an infinite dividend and gives -0 for 1 by -infinity."""
    a, b = normal(rng, 4096, F32, 20), normal(rng, 4096, F32, 3)
    for x in (a, b):
        x[rng.choice(4096, 40, replace=False)] = rng.choice([np.inf, -np.inf], 40)
    with np.errstate(invalid="ignore"):
        got = np.floor(a / b) if faulty else np.floor_divide(a, b)
    return call("op", "floordiv", a, b, got)
