"""Faults of convolutions, casts, quantisers and elementwise kernels in compilers and libraries."""

import lastbit
import numpy as np
from corpus import call, fault
from rounds.round_7_libraries7 import BF16, E4M3, F16, F32, normal


@fault("wrong-padding")
def transposed_conv_indices_in_half(rng, faulty):
    """A transposed convolution computed its input positions in f16, which skips integers above 2048."""
    dy, w = normal(rng, (1, 16, 1500), F16), normal(rng, (16, 8, 4), F16, 0.2)
    index = F16 if faulty else F32
    total = np.zeros((8, 3000), F32)
    for tap in range(4):
        at = ((np.arange(3000) - 2).astype(index) + index(tap)) / index(2)
        valid = (at >= 0) & (at < 1500) & (at == np.floor(at))
        read = dy[0][:, np.where(valid, at, 0).astype(int)].astype(F32) * valid
        total += w[:, :, 3 - tap].T.astype(F32) @ read
    got = total[None].astype(F16)
    return call("conv", dy, w, got, arch="a100", direction="dgrad", stride=2, pad=1, size=3000)


@fault("wrong-padding")
def same_padding_head_recomputed(rng, faulty):
    """With a stride of 2, the leading padding was computed a second time and came out one too large."""
    x, w = normal(rng, (1, 16, 28, 28), F32), normal(rng, (24, 16, 3, 3), F32, 0.1)
    options = dict(arch="a100", instruction="fma", stride=2)
    got = lastbit.conv(x, w, pad=(1, 1, 0, 0) if faulty else (0, 0, 1, 1), **options)
    return call("conv", x, w, got, pad=(0, 0, 1, 1), **options)


@fault("bad-region")
def grouped_conv_launched_for_one_group(rng, faulty):
    """The grid and the flags left out the groups, so only the first group's channels were written."""
    x, w = normal(rng, (2, 64, 16, 16), F16), normal(rng, (64, 16, 3, 3), F16, 0.1)
    old = normal(rng, (2, 64, 16, 16), F16)
    options = dict(arch="mi300x", out_format="f16", pad=1, groups=4)
    got = np.array(lastbit.conv(x, w, k_order="crs", **options))
    if faulty:
        got[:, 16:] = old[:, 16:]
    return call("conv", x, w, got, **options)


@fault("stale-terms")
def weight_gradient_added_to_old_buffer(rng, faulty):
    """The weight gradient was summed by atomics into a buffer that still held an earlier gradient."""
    x, dy = normal(rng, (1, 32, 34, 34), F32), normal(rng, (1, 3, 32, 32), F32)
    old = normal(rng, (3, 32, 3, 3), F32, 32)
    options = dict(arch="mi300x", instruction="fma", direction="wgrad")
    got = lastbit.conv(x, dy, split_k=4, **options)
    return call("conv", x, dy, got + old if faulty else got, **options)


@fault("narrow-accumulator")
def direct_convolution_sums_in_half(rng, faulty):
    """A direct convolution summed all channels and taps in f16."""
    x, w = normal(rng, (1, 160, 12, 12), F16), normal(rng, (32, 160, 3, 3), F16, 0.03)
    padded = np.pad(x[0].astype(float), ((0, 0), (1, 1), (1, 1)))
    total = np.zeros((32, 12, 12))
    for c, r, s in np.ndindex(160, 3, 3):
        term = w[:, c, r, s, None, None].astype(float) * padded[c, r : r + 12, s : s + 12]
        total = (total + term).astype(F16 if faulty else F32)
    return call("conv", x, w, total[None].astype(F16), arch="a100", pad=1)


@fault("other", "nan-policy")
def fp8_decoder_always_adds_leading_one(rng, faulty):
    """The decoder treated every e4m3 code as a normal number. Zeros and subnormals got a leading one,
    and NaNs became 480."""
    codes = rng.permutation(np.arange(4096) % 256).astype(np.uint8)
    wide = codes.astype(np.uint16)
    bits = (wide >> 7 << 15) | (((wide & 127) << 7) + (8 << 10))
    x = codes.view(E4M3)
    return call("cast", x, bits.view(F16) if faulty else lastbit.cast(x, "f16"), "f16")


@fault("other")
def negative_byte_floods_packed_lanes(rng, faulty):
    """A negative int8 constant was packed four to a word with no mask, so its sign bits turned three
    of the four lanes into -1."""
    a = rng.integers(-100, 101, (64, 128)).astype(np.int8)
    value = int(rng.integers(-20, -2))
    word = 0
    for lane in range(4):
        word |= (value if faulty else value & 255) << 8 * lane
    filled = np.full((64, 32), word & 0xFFFFFFFF, np.uint32).view(np.int8)
    return call("op", "add", a, np.full_like(a, value), a + filled)


@fault("double-rounding", "output-rounding")
def quotient_narrowed_before_floor(rng, faulty):
    """Floor division rounded the quotient to bf16 first, so one just below an integer reached it."""
    a, b = rng.uniform(1, 100, 8192).astype(BF16), rng.uniform(1, 30, 8192).astype(BF16)
    quotient = (a.astype(F32) / b.astype(F32)).astype(BF16 if faulty else F32)
    return call("op", "floordiv", a, b, np.floor(quotient).astype(BF16))


@fault("rounded-scales")
def mx_scale_with_headroom_of_other_fp8(rng, faulty):
    """The block's largest magnitude was rounded to the nearest power of two and divided by 128, a
    constant meant for the fp8 format with the smaller range."""
    x = normal(rng, (64, 512), BF16)
    blocks = x.astype(F32).reshape(64, 16, 32)
    largest = abs(blocks).max(-1)
    if faulty:
        exponent = ((largest.view(np.int32) + (1 << 22)) >> 23) - 127 - 7
    else:
        exponent = ((largest * F32(1 / 448)).view(np.int32) + (1 << 23) - 1 >> 23) - 127
    elements = np.clip(np.ldexp(blocks, -exponent[..., None]), -448, 448).astype(E4M3).reshape(64, 512)
    got = lastbit.Quantized("mxfp8", elements, (exponent + 127).astype(np.uint8))
    return call("quantize", x, got, "mxfp8", scale_rule="rceil")
