"""Convolutions, quantisers, casts and elementwise operations."""

import lastbit
import ml_dtypes
import numpy as np
from corpus import call, fault
from rounds.round_5_mixed5 import BF16, E4M3, E8M0, F16, F32, FNUZ, normal, uniform, view


@fault("transposed")
def channels_last_memory_taken_as_planar(rng, faulty):
    """The input, the filter and the output all lay with channels last, but the kernel looked only at their
    sizes and took each for planar."""
    x, w = normal(rng, (1, 16, 16, 8), F32), normal(rng, (16, 3, 3, 8), F32, 0.1)
    stated = dict(arch="a100", instruction="fma", pad=1)
    if faulty:
        got = lastbit.conv(x.reshape(1, 8, 16, 16), w.reshape(16, 8, 3, 3), **stated).reshape(1, 16, 16, 16)
    else:
        got = lastbit.conv(x, w, layout="nhwc", **stated)
    return call("conv", x, w, got, layout="nhwc", **stated)


@fault("narrow-partials")
def filter_gradient_merged_in_bf16(rng, faulty):
    """Each of 64 slices of a filter gradient was rounded to bf16 and added atomically to the bf16 result."""
    x, dy = normal(rng, (8, 8, 8, 16, 16), BF16), normal(rng, (8, 8, 8, 16, 16), BF16)
    slices = lastbit.gemm(dy.reshape(64, -1, 16).swapaxes(1, 2), x.reshape(64, -1, 16), arch="mi300x")
    kept = BF16 if faulty else F32
    total = np.zeros((16, 16), kept)
    for part in slices[rng.permutation(64)]:
        total = total + part.astype(kept)
    got = total.astype(BF16).reshape(16, 1, 1, 1, 16)
    return call("conv", x, dy, got, arch="mi300x", layout="nhwc", direction="wgrad")


@fault("stale-terms")
def gradient_cleared_by_elements_not_bytes(rng, faulty):
    """The buffer that the slices add to was cleared for as many bytes as it has elements, so its second half
    kept an earlier gradient."""
    x, dy = normal(rng, (4, 12, 12, 16), F16), normal(rng, (4, 12, 12, 32), F16, 0.1)
    start = normal(rng, (32, 3, 3, 16), F32, 2.3)
    start[: 16 if faulty else 32] = 0
    stated = dict(arch="mi300x", layout="nhwc", direction="wgrad", pad=1)
    got = (start.astype(F16) + lastbit.conv(x, dy, split_k=2, **stated)).astype(F16)
    return call("conv", x, dy, got, **stated)


@fault("wrong-stride")
def channel_slice_read_as_dense(rng, faulty):
    """The input was the first half of the channels of a channels-last tensor, and its pixels were read as if
    no other channels lay between them."""
    whole, w = normal(rng, (2, 12, 12, 32), F32), normal(rng, (24, 1, 1, 16), F32, 0.2)
    x = whole[..., :16]
    stated = dict(arch="a100", instruction="fma", layout="nhwc")
    got = lastbit.conv(whole.ravel()[: x.size].reshape(x.shape) if faulty else x, w, **stated)
    return call("conv", x, w, got, **stated)


@fault("rounded-scales")
def block_maximum_mapped_to_one(rng, faulty):
    """The shared exponent was that of the block's largest value, with no allowance for the range of e4m3."""
    x = normal(rng, (64, 512), BF16)
    got = lastbit.quantize(x, "mxfp8", scale_rule="rceil")
    if faulty:
        scales = np.exp2(np.floor(np.log2(abs(x.astype(F32)).reshape(64, -1, 32).max(2))))
        got = lastbit.Quantized(
            "mxfp8", (x.astype(F32) / scales.repeat(32, 1)).astype(E4M3), scales.astype(E8M0)
        )
    return call("quantize", x, got, "mxfp8", scale_rule="rceil")


@fault("rounded-scales")
def scale_rule_not_forwarded(rng, faulty):
    """The wrapper of a quantiser along columns dropped the requested rule, so scales were rounded up."""
    x = normal(rng, (256, 128), BF16)
    got = lastbit.quantize(x, "mxfp8", axis=-2, scale_rule="rceil" if faulty else "floor")
    return call("quantize", x, got, "mxfp8", axis=-2, scale_rule="floor")


@fault("wrong-stride")
def codes_stored_at_row_plus_column(rng, faulty):
    """Both output strides of a quantiser were one, so the rows of codes overwrote each other at the start of
    the buffer. The scales were right."""
    x = normal(rng, (64, 512), BF16)
    right = lastbit.quantize(x, "fp8-1x128")
    buffer = np.zeros(x.size, E4M3)
    for row in rng.permutation(64):
        start = row * (1 if faulty else 512)
        buffer[start : start + 512] = right.elements[row]
    return call(
        "quantize", x, lastbit.Quantized("fp8-1x128", buffer.reshape(x.shape), right.scales), "fp8-1x128"
    )


@fault("nan-policy")
def negative_underflow_gives_the_nan_code(rng, faulty):
    """A software cast kept the sign of a value that underflowed, but this format uses that code for NaN."""
    x = normal(rng, 8192, F32) * np.exp2(uniform(rng, 8192, -6, 5))
    bits = lastbit.cast(x, "e4m3fnuz").view(np.uint8).copy()
    if faulty:
        bits[(bits == 0) & (x < 0)] = 0x80
    return call("cast", x, bits.view(FNUZ), "e4m3fnuz")


@fault("nan-policy")
def rounding_carry_runs_through_nans(rng, faulty):
    """The rounding increment was added to NaNs too, which turned some into zeros or infinities."""
    x = normal(rng, 4096, F32)
    bits = x.view(np.uint32)
    special = np.uint32([0x7FFFFFFF, 0xFFFFFFFF, 0x7FC00000, 0x7F800000, 0xFF800000, 0x7F800001])
    bits[rng.choice(4096, 24, replace=False)] = np.tile(special, 4)
    rounded = ((bits + np.uint32(0x7FFF) + (bits >> 16 & 1)) >> 16).astype(np.uint16)
    if not faulty:
        rounded[np.isnan(x)] = 0x7FFF
    return call("cast", x, rounded.view(BF16), "bf16")


@fault("flushed-subnormals")
def widening_loses_the_subnormals(rng, faulty):
    """A software conversion from e5m2 to bf16 turned subnormal inputs into zeros."""
    x = normal(rng, 4096, ml_dtypes.float8_e5m2, 1e-3)
    wide = x.astype(F32)
    if faulty:
        wide = np.where(abs(wide) < 2**-14, 0 * wide, wide)
    return call("cast", x, wide.astype(BF16), "bf16")


@fault("wrong-stride")
def scalar_path_reads_a_view_flat(rng, faulty):
    """The shortcut for multiplying by one number indexed its input as dense, although it had gaps between
    its rows."""
    whole, factor = normal(rng, (32, 384), F32), uniform(rng, 1, 0.5, 2)
    got = view(whole, (32, 128), (128 if faulty else 384, 1)) * factor
    return call("op", "mul", whole[:, :128], factor, got)


@fault("output-rounding")
def remainder_takes_the_nearest_quotient(rng, faulty):
    """The truncating remainder was mapped to the library function that rounds the quotient to nearest."""
    a, b = rng.normal(0, 20, 4096), rng.uniform(0.5, 4, 4096)
    return call("op", "rem", a, b, lastbit.op("remainder" if faulty else "rem", a, b))


@fault("double-rounding")
def integer_remainder_through_f32(rng, faulty):
    """The remainder of integers was taken in f32, so large dividends were rounded first."""
    a, b = rng.integers(0, 10**9, 4096), rng.integers(2, 100, 4096)
    got = np.fmod(a.astype(F32), b.astype(F32)).astype(np.int64) if faulty else np.fmod(a, b)
    return call("op", "rem", a, b, got)
