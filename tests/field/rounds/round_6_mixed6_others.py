"""Faults in convolutions, quantisers, casts and elementwise operations."""

from dataclasses import replace

import lastbit
import numpy as np
from corpus import call, fault
from rounds.round_6_mixed6 import f32, normal, uniform


def to_e4m3(x):
    return lastbit.cast(f32(x), "e4m3", overflow="saturate")


@fault("wrong-stride")
def dense_copy_of_the_filter_unused(rng, faulty):
    """The filter was a slice of channels. A dense copy was made, but the view's own buffer was read."""
    x, parent = normal(rng, (2, 16, 80), "f32"), normal(rng, (24, 32, 3), "f32", 0.2)
    w = parent[:, 8:24]
    seen = parent.ravel()[24 : 24 + w.size].reshape(w.shape) if faulty else w
    how = {"arch": "a100", "instruction": "fma", "pad": 1}
    return call("conv", x, w, lastbit.conv(x, seen, k_order="crs", **how), **how)


@fault("wrong-padding")
def unfolding_pads_as_if_undilated(rng, faulty):
    """The image was unfolded with a padding of 1 for 2, and the product read that smaller matrix in full."""
    x, w = normal(rng, (1, 8, 20, 20), "f32"), normal(rng, (16, 8, 3, 3), "f32", 0.2)
    pad = 1 if faulty else 2
    image, size = np.pad(x[0], ((0, 0), (pad, pad), (pad, pad))), 16 + 2 * pad
    taps = [image[c, r : r + size, s : s + size] for c in range(8) for r in (0, 2, 4) for s in (0, 2, 4)]
    workspace = np.zeros(72 * 400, np.float32)
    workspace[: 72 * size * size] = np.ravel(taps)
    how = {"arch": "sm75", "instruction": "fma"}
    got = lastbit.gemm(w.reshape(16, 72), workspace.reshape(72, 400), **how).reshape(1, 16, 20, 20)
    return call("conv", x, w, got, pad=2, dilation=2, **how)


@fault("extra-terms")
def padded_filter_channels_left_unfilled(rng, faulty):
    """A repacking missed the lanes that pad 4 channels to 16, so old data weighted other groups' channels."""
    x, w = normal(rng, (1, 32, 14, 14), "f16"), normal(rng, (128, 4, 3, 3), "f16", 0.2)
    old = normal(rng, (128, 12, 3, 3), "f16", 0.2)
    wide_w = np.concatenate([w, old if faulty else np.zeros_like(old)], axis=1)
    lanes = (np.arange(8)[:, None] * 4 + np.arange(16)).ravel()
    wide_x = np.pad(x, ((0, 0), (0, 12), (0, 0), (0, 0)))[:, lanes]
    how = {"arch": "a100", "pad": 1, "groups": 8, "out_format": "f16"}
    return call("conv", x, w, lastbit.conv(wide_x, wide_w, **how), **how)


@fault("wrong-epilogue")
def transposed_convolution_forgets_its_bias(rng, faulty):
    """The shader of a transposed convolution never added the bias."""
    y, w, bias = (
        normal(rng, (1, 16, 9, 9), "f32"),
        normal(rng, (16, 8, 4, 4), "f32", 0.1),
        normal(rng, 8, "f32"),
    )
    how = {"arch": "sm86", "instruction": "fma", "direction": "dgrad", "stride": 2, "pad": 1}
    got = lastbit.conv(y, w, bias=None if faulty else bias, k_order="crs", **how)
    return call("conv", y, w, got, bias=bias, **how)


@fault("transposed")
def codes_stored_with_the_inputs_strides(rng, faulty):
    """The input was column major, and its strides were used to store into a row-major output."""
    x = normal(rng, (192, 64), "bf16").T
    q = lastbit.quantize(x, "fp8-row")
    if faulty:
        q = replace(q, elements=np.ascontiguousarray(q.elements.T).reshape(x.shape))
    return call("quantize", x, q, "fp8-row")


@fault("rounded-scales")
def group_wider_than_its_shuffle(rng, faulty):
    """A group took 64 lanes and the shuffle reached 32, so each half had its own scale. One was stored."""
    x = normal(rng, (7, 4096), "bf16")
    blocks = f32(x).reshape(7, -1, 256 if faulty else 512)
    scales = abs(blocks).max(-1) / np.float32(448)
    elements = to_e4m3(blocks / scales[..., None]).reshape(x.shape)
    stored = np.ascontiguousarray(scales[:, ::2]) if faulty else scales
    return call("quantize", x, lastbit.Quantized("fp8-1x512", elements, stored), "fp8-1x512")


@fault("double-rounding")
def inverse_scale_overflows_in_f16(rng, faulty):
    """The inverse of a power-of-two scale was kept in f16, and became infinite for quiet groups."""
    x = lastbit.cast(f32(rng.standard_normal((32, 512)) * 10 ** uniform(rng, (32, 1), -3.5, 0.5)), "f16")
    q = lastbit.quantize(x, "fp8-1x128", power_of_two=True)
    if faulty:
        inverse = lastbit.cast(1 / f32(q.scales), "f16").repeat(128, 1)
        with np.errstate(all="ignore"):
            q = replace(q, elements=to_e4m3(x * inverse))
    return call("quantize", x, q, "fp8-1x128", power_of_two=True)


@fault("bad-region")
def block_scales_never_stored(rng, faulty):
    """A fused quantiser wrote its fp4 elements but not their scales, which stayed zero."""
    x = normal(rng, (32, 256), "bf16")
    q = lastbit.quantize(x, "nvfp4")
    return call("quantize", x, replace(q, scales=np.zeros_like(q.scales)) if faulty else q, "nvfp4")


@fault("rounded-scales")
def elements_made_before_the_scale_is_rounded(rng, faulty):
    """Elements were divided by the exact scale, and its next power of two was stored."""
    x = normal(rng, (48, 128), "f16")
    q = lastbit.quantize(x, "mxfp4", scale_rule="rceil")
    if faulty:
        exact = abs(f32(x)).reshape(48, 4, 32).max(-1) / np.float32(6)
        q = replace(q, elements=lastbit.cast(f32(x) * (1 / exact).repeat(32, 1), "e2m1"))
    return call("quantize", x, q, "mxfp4")


@fault("output-rounding")
def int8_store_truncates(rng, faulty):
    """The scaled values were clamped and stored as int8 without rounding, which truncates."""
    x = normal(rng, (96, 128), "bf16")
    q = lastbit.quantize(x, "int8-row")
    if faulty:
        scaled = f32(x) * (1 / f32(q.scales).reshape(96, 1))
        q = replace(q, elements=np.clip(scaled, -128, 127).astype(np.int8))
    return call("quantize", x, q, "int8-row")


@fault("double-rounding")
def software_fp8_cast_stops_at_f16(rng, faulty):
    """A software cast of f32 to e4m3 rounded to f16 on the way."""
    x = f32(rng.standard_normal(16384) * 10 ** rng.uniform(-3, 1.5, 16384))
    got = to_e4m3(lastbit.cast(x, "f16") if faulty else x)
    return call("cast", x, got, "e4m3", overflow="saturate")


@fault("wrong-format")
def fnuz_widened_by_an_ocp_instruction(rng, faulty):
    """The fnuz bytes were widened by an instruction that reads OCP's format on this GPU."""
    x = normal(rng, 4096, "e4m3fnuz", 20)
    got = lastbit.cast(x.view(np.uint8), "f16", format="e4m3" if faulty else "e4m3fnuz")
    return call("cast", x, got, "f16")


@fault("other")
def tanh_from_an_overflowing_exponential(rng, faulty):
    """For large x, exp(2x) lost its reciprocal and then overflowed, so tanh gave 0 and then NaN."""
    x = normal(rng, 4096, "f32", 20)
    got = lastbit.op("tanh", x)
    if faulty:
        with np.errstate(all="ignore"):
            power = np.exp(2 * x)
            inverse = 1 / (power + 1)
            inverse[inverse < 2.0**-126] = 0
            got = np.where(x > 10, (power - 1) * inverse, got)
    return call("op", "tanh", x, got, bound="opencl")


@fault("other", "nan-policy")
def hypot_squares_without_scaling(rng, faulty):
    """The root of the plain sum of squares overflowed and underflowed, and an infinity lost to a NaN."""
    size = 10 ** rng.uniform(-30, 30, 2048)
    a, b = f32(rng.standard_normal(2048) * size), f32(rng.standard_normal(2048) * size)
    a[:4], b[:4] = [np.inf, np.nan, -np.inf, 1], [np.nan, np.inf, 2, np.nan]
    with np.errstate(all="ignore"):
        got = np.sqrt(a * a + b * b) if faulty else lastbit.op("hypot", a, b)
    return call("op", "hypot", a, b, got, bound="opencl")
