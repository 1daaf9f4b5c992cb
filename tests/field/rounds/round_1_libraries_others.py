"""Convolutions, quantisers, casts and operations of compilers and libraries."""

import lastbit
import numpy as np
from corpus import call, fault
from rounds.round_1_libraries import normal, wide


@fault("stale-terms")
def filter_gradient_not_zeroed(rng, faulty):
    """Each image's share of the filter gradient was added by atomics to an output that was never zeroed."""
    x, dy = normal(rng, (4, 16, 14, 14), "f32"), normal(rng, (4, 32, 14, 14), "f32", 0.01)
    old = normal(rng, (32, 16, 3, 3), "f32", 0.05)
    common = {"arch": "mi300x", "instruction": "fma", "direction": "wgrad", "pad": 1}
    got = old if faulty else np.zeros_like(old)
    for image in rng.permutation(4):
        got = got + lastbit.conv(x[image : image + 1], dy[image : image + 1], **common)
    return call("conv", x, dy, got, **common)


@fault("wrong-padding")
def uneven_padding_made_even(rng, faulty):
    """The library took one padding for each axis, so padding only at the far edges was put on both sides."""
    x, w = normal(rng, (2, 16, 20, 20), "f16"), normal(rng, (32, 16, 3, 3), "f16", 0.1)
    pad = (0, 0, 1, 1)
    got = lastbit.conv(x, w, arch="a100", stride=2, pad=1 if faulty else pad, out_format="f16", k_order="crs")
    return call("conv", x, w, got, arch="a100", stride=2, pad=pad)


@fault("permuted-operand", "transposed")
def grouped_filters_in_other_order(rng, faulty):
    """Grouped filters were stored as [K, R, S, C / groups], and read as [K / groups, R, S, C], with the
    group on the channel axis."""
    x, w = normal(rng, (1, 12, 12, 32), "f16"), normal(rng, (32, 3, 3, 8), "f16", 0.1)
    read = w.reshape(8, 3, 3, 4, 8).transpose(3, 0, 1, 2, 4).reshape(w.shape) if faulty else w
    common = {"arch": "a100", "layout": "nhwc", "groups": 4, "pad": 1}
    return call("conv", x, w, lastbit.conv(x, read, out_format="f16", **common), **common)


@fault("rounded-scales")
def scale_exponent_to_nearest(rng, faulty):
    """The logarithm of a block's scale was rounded to nearest instead of up, so many blocks saturated."""
    x = normal(rng, (64, 256), "bf16", 0.03)
    blocks = wide(x).reshape(64, 8, 32)
    exponents = np.log2(abs(blocks).max(-1).astype(np.float64) / 448)
    scales = wide(2 ** (np.rint(exponents) if faulty else np.ceil(exponents)))
    elements = lastbit.cast((blocks / scales[..., None]).reshape(x.shape), "e4m3", overflow="saturate")
    got = lastbit.Quantized("mxfp8", elements, lastbit.cast(scales, "e8m0"))
    return call("quantize", x, got, "mxfp8", scale_rule="rceil")


@fault("rounded-scales", "scale-index")
def maximum_over_two_blocks(rng, faulty):
    """The halves of a group of 32 lanes were told apart by the thread's global index, so in every group
    but the first, two blocks of 16 shared one maximum."""
    x = normal(rng, (64, 256), "bf16")
    blocks = wide(x).reshape(-1, 2, 16)
    largest = abs(blocks).max(-1)
    if faulty:
        largest[1:] = largest[1:].max(-1, keepdims=True)
    scales = lastbit.cast(largest / np.float32(6), "ue4m3")
    elements = lastbit.cast((blocks * (1 / wide(scales))[..., None]).reshape(x.shape), "e2m1")
    got = lastbit.Quantized("nvfp4", elements, scales.reshape(64, 16), tensor_scale=1.0)
    return call("quantize", x, got, "nvfp4", tensor_scale=1.0)


@fault("output-rounding")
def half_added_then_byte_taken(rng, faulty):
    """A software cast added half a unit to the f16 bits and kept the high byte, so ties went away from 0."""
    x = normal(rng, 8192, "f16", 8)
    bits = x.view(np.uint16)
    got = ((bits + (0x80 if faulty else 0x7F + (bits >> 8 & 1))) >> 8).astype(np.uint8)
    return call("cast", x, got, "e5m2")


@fault("output-rounding")
def integer_to_bf16_chopped(rng, faulty):
    """Integers became bf16 by dropping the bits beyond the significand."""
    x = rng.integers(-40000, 40000, 4096, np.int32)
    return call("cast", x, lastbit.cast(x, "bf16", round="rz" if faulty else "rne"), "bf16")


@fault("wrong-format")
def float_pair_reinterpreted(rng, faulty):
    """A vectorised update of a zeroed f16 output took the first four bytes of each pair of f32 values as
    two f16 values, instead of converting them."""
    x = normal(rng, (64, 64), "f32")
    got = x[:, ::2].copy().view(np.float16) if faulty else lastbit.cast(x, "f16")
    return call("cast", x, lastbit.op("add", np.zeros_like(got), got), "f16")


@fault("flushed-subnormals")
def power_of_two_flushes(rng, faulty):
    """The compiled power function flushed subnormal results, so 2 to a power below -126 gave zero."""
    exponents = wide(rng.integers(-152, 128, 2048))
    twos = np.full_like(exponents, 2)
    return call("op", "pow", twos, exponents, lastbit.op("pow", twos, exponents, ftz=faulty))
