"""Convolutions, quantisers, casts and operations."""

from dataclasses import replace

import lastbit
import ml_dtypes
import numpy as np
from corpus import call, fault
from rounds.round_3_mixed3 import BF16, F16, F32, normal


@fault("bad-region", "missing-terms")
def strided_gradient_runs_one_phase(rng, faulty):
    """A data gradient with stride 2 is four products on interleaved pixels, and only the first was run."""
    dy, w = normal(rng, (2, 8, 8, 32), F16), normal(rng, (32, 3, 3, 16), F16, 0.1)
    options = dict(arch="mi300x", layout="nhwc", direction="dgrad", stride=2, pad=1, size=16)
    got = lastbit.conv(dy, w, out_format="f16", **options)
    if faulty:  # The first phase holds the pixels that the filter's first tap reaches.
        got[:, ::2], got[:, :, ::2] = 0, 0
    return call("conv", dy, w, got, **options)


@fault("extra-terms")
def grouped_gradient_sent_to_a_dense_kernel(rng, faulty):
    """A strided data gradient lost its groups, so it summed all channels and ran on through the filters."""
    dy, w = normal(rng, (2, 7, 7, 16), F16), normal(rng, (16, 3, 3, 4), F16, 0.2)
    options = dict(arch="a100", layout="nhwc", direction="dgrad", stride=2, pad=1, size=14)
    if faulty:
        turned = w.reshape(4, 4, 3, 3, 4).transpose(0, 4, 2, 3, 1)[:, :, ::-1, ::-1]
        flat = np.concatenate([turned.ravel(), np.zeros(16, F16)])
        read = flat[np.arange(16 * 9).reshape(16, 3, 3, 1) * 4 + np.arange(16)]
        got = lastbit.conv(dy, read[:, ::-1, ::-1].transpose(3, 1, 2, 0), out_format="f16", **options)
    else:
        got = lastbit.conv(dy, w, groups=4, out_format="f16", **options)
    return call("conv", dy, w, got, groups=4, **options)


@fault("narrow-partials", "narrow-accumulator")
def images_added_into_a_bf16_gradient(rng, faulty):
    """One product for each image added its share straight to the bf16 gradient of the weights."""
    x, dy = normal(rng, (16, 8, 10, 10), BF16), normal(rng, (16, 16, 10, 10), BF16)
    options = dict(arch="mi300x", direction="wgrad", pad=1, size=3)
    total = np.zeros((16, 8, 3, 3), F32)
    for i in range(16):
        total += lastbit.conv(x[i : i + 1], dy[i : i + 1], **options)
        total = total.astype(BF16 if faulty else F32).astype(F32)
    return call("conv", x, dy, total.astype(BF16), **options)


@fault("wrong-stride")
def dense_copy_of_the_filter_goes_unused(rng, faulty):
    """The filter was a slice of a wider one's channels, and its storage was read as if it were dense."""
    x, whole = normal(rng, (2, 16, 12, 12), F16), normal(rng, (24, 32, 1, 1), F16, 0.2)
    w = whole[:, 8:24]
    read = whole.ravel()[8 : 8 + w.size].reshape(w.shape) if faulty else w
    got = lastbit.conv(x, read, arch="sm89", out_format="f16")
    return call("conv", x, w, got, arch="sm89")


@fault("output-rounding")
def int8_store_truncates_the_quotient(rng, faulty):
    """The scaled values were converted by the store, which rounds toward zero."""
    x = normal(rng, (16, 512), BF16)
    q = lastbit.quantize(x, "int8-row")
    scaled = x.astype(F32) / q.scales
    elements = (np.trunc(scaled) if faulty else np.rint(scaled)).astype(np.int8)
    return call("quantize", x, replace(q, elements=elements), "int8-row")


@fault("bad-region")
def threads_bounded_by_the_count_of_scales(rng, faulty):
    """Each thread took 8 elements, but there were only as many as blocks of 16: half of each row was left."""
    x = normal(rng, (32, 256), BF16)
    q = lastbit.quantize(x, "nvfp4")
    elements, scales = q.elements.copy(), q.scales.copy()
    if faulty:
        elements[:, 128:] = rng.integers(0, 16, (32, 128), np.uint8).view(elements.dtype)
        scales[:, 8:] = rng.integers(0, 127, (32, 8), np.uint8).view(scales.dtype)
    return call("quantize", x, replace(q, elements=elements, scales=scales), "nvfp4")


@fault("rounded-scales")
def short_last_block_measures_foreign_data(rng, faulty):
    """The last block was partly filled, and the memory after the tensor entered its largest magnitude."""
    x, beyond = normal(rng, (1, 1000), F16, 0.05), normal(rng, (1, 24), F16)
    q = lastbit.quantize(np.hstack([x, beyond if faulty else 0 * beyond]), "int4-g64")
    return call("quantize", x, replace(q, elements=q.elements[:, :1000]), "int4-g64")


@fault("other")
def odd_subnormals_rounded_from_a_wrong_register(rng, faulty):
    """A software cast rounds subnormal results by adding a constant. Odd elements added it to another one."""
    x = normal(rng, 4096, scale=0.03)
    got = lastbit.cast(x, "e4m3")
    if faulty:
        magic = F32(2.0**14)
        codes = ((np.abs(np.roll(x, 1)) + magic).view(np.uint32) - magic.view(np.uint32)).astype(np.uint8)
        codes |= np.signbit(x).astype(np.uint8) << 7
        hit = (np.abs(x) < 2.0**-6) & (np.arange(x.size) % 2 == 1)
        got[hit] = codes.view(got.dtype)[hit]
    return call("cast", x, got, "e4m3")


@fault("output-rounding")
def half_added_before_the_top_byte_is_taken(rng, faulty):
    """A software cast from f16 to e5m2 added half a place and kept the top byte, so ties went outward."""
    x = normal(rng, 8192, F16, 4)
    bits = x.view(np.uint16)
    got = (bits + (0x80 if faulty else 0x7F + (bits >> 8 & 1))) >> 8
    return call("cast", x, got.astype(np.uint8).view(ml_dtypes.float8_e5m2), "e5m2")


@fault("wrong-format")
def unsigned_bytes_widened_with_a_sign(rng, faulty):
    """Unsigned bytes were sign-extended on their way to f32, so those from 128 up turned negative."""
    x = rng.integers(0, 256, 2048, np.uint8)
    return call("cast", x, (x.view(np.int8) if faulty else x).astype(F32), "f32", format="u8")


@fault("other")
def subnormal_codes_rebiased_like_normal_ones(rng, faulty):
    """A widening cast moved the fields and adjusted the bias, so subnormals gained a leading one."""
    x = normal(rng, 4096, ml_dtypes.float8_e5m2, 3e-4)
    got = x.astype(F32).astype(BF16)
    if faulty:
        bits = x.view(np.uint8).astype(np.uint16)
        magnitude = np.where(bits & 0x7F, ((bits & 0x7F) << 5) + (112 << 7), 0)
        got = (magnitude | (bits & 0x80) << 8).astype(np.uint16).view(BF16)
    return call("cast", x, got, "bf16")


@fault("wrong-stride")
def unary_kernel_forgets_where_a_slice_starts(rng, faulty):
    """The input was a slice that began two elements into its storage, and that offset was dropped."""
    stored = rng.uniform(-0.95, 0.95, 1026).astype(F32)
    x = stored[2:]
    return call("op", "atanh", x, lastbit.op("atanh", stored[:-2] if faulty else x))
