"""Convolutions, quantisers, casts and elementwise operations of inference engines."""

import lastbit
import ml_dtypes
import numpy as np
from corpus import call, fault
from rounds.round_1_serving import BF16, F16, F32, normal

E4M3, E2M1 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn


def saturated(x, to):
    return lastbit.cast(x, to, overflow="saturate")


@fault("wrong-padding", "missing-terms")
def patch_index_split_by_filter_width(rng, faulty):
    """A thread's number was split into a tap's row and column by the filter's width instead of its height.

    Some entries of a patch came from outside the window, and the last ones stayed zero.
    """
    x, w = normal(rng, (1, 16, 20, 20), F16), normal(rng, (32, 16, 5, 3), F16, 0.1)
    padded = np.pad(x[0], ((0, 0), (2, 2), (1, 3)))
    patches = np.zeros((16, 15, 20, 20), F16)
    for tap in range(15):
        s, r = divmod(tap, 3 if faulty else 5)
        patches[:, 3 * r + s] = padded[:, r : r + 20, s : s + 20]
    got = lastbit.gemm(w.reshape(32, -1), patches.reshape(240, -1), arch="sm86", out_format="f32")
    return call("conv", x, w, got.reshape(1, 32, 20, 20), arch="sm86", pad=(2, 1))


@fault("stale-terms", "bad-region")
def patches_built_for_one_sequence(rng, faulty):
    """In one dimension the batch size was read from the wrong axis, as 1.

    The other sequences were computed from old data in the buffer of patches.
    """
    x, w = normal(rng, (3, 24, 100), F16), normal(rng, (32, 24, 3), F16, 0.1)
    patches = normal(rng, (3, 24, 3, 100), F16)
    count = 1 if faulty else 3
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1)))
    for tap in range(3):
        patches[:count, :, tap] = padded[:count, :, tap : tap + 100]
    got = lastbit.gemm(w.reshape(32, 72), patches.reshape(3, 72, 100), arch="sm86", out_format="f32")
    return call("conv", x, w, got, arch="sm86", pad=1)


@fault("permuted-output", "transposed")
def filters_and_images_exchanged_in_the_result(rng, faulty):
    """The product came out with filters outermost, and was relabelled as if images were."""
    x, w = normal(rng, (2, 16, 14, 14), F16), normal(rng, (24, 16, 3, 3), F16, 0.1)
    got = lastbit.conv(x, w, arch="sm86", pad=1, k_order="crs", out_format="f32")
    if faulty:
        got = got.transpose(1, 0, 2, 3).reshape(got.shape)
    return call("conv", x, w, got, arch="sm86", pad=1)


def nvfp4(x, multiplier, decode=lambda scales: scales.astype(F32)):
    """Elements and block scales, from the reciprocal of the tensor's scale."""
    blocks = x.astype(F32).reshape(len(x), -1, 16)
    scales = saturated(abs(blocks).max(axis=2) / F32(6) * multiplier, "e4m3")
    value = decode(scales)
    factor = np.divide(multiplier, value, out=np.zeros_like(value), where=value != 0)
    return saturated((blocks * factor[..., None]).reshape(x.shape), "e2m1"), scales


@fault("wrong-format")
def subnormal_block_scale_given_a_leading_one(rng, faulty):
    """The quantiser decoded its own e4m3 scales as if none were subnormal.

    The elements of small blocks were therefore divided by too much.
    """
    x = (normal(rng, (64, 256)) * rng.lognormal(-2.3, 0.9, (64, 1))).astype(BF16)

    def decode(scales):
        code = scales.view(np.uint8).astype(np.int32)
        by_hand = np.ldexp(1 + (code & 7) / 8, (code >> 3) - 7) * (code != 0)
        return (by_hand if faulty else scales).astype(F32)

    got = lastbit.Quantized("nvfp4", *nvfp4(x, F32(1), decode), tensor_scale=1.0)
    return call("quantize", x, got, "nvfp4", tensor_scale=1.0)


@fault("wrong-format", "rounded-scales")
def two_byte_global_scale_read_as_four(rng, faulty):
    """The tensor's multiplier was passed as bf16 and read as f32, whose upper half was unrelated memory."""
    x = normal(rng, (128, 256), BF16)
    memory = np.array([2688 / abs(x.astype(F32)).max(), rng.uniform(30, 100)]).astype(BF16)
    meant = F32(memory[0])
    scale = float(1 / meant)
    got = lastbit.Quantized("nvfp4", *nvfp4(x, memory.view(F32)[0] if faulty else meant), tensor_scale=scale)
    return call("quantize", x, got, "nvfp4", tensor_scale=scale)


def fp8_groups(x, scales):
    return saturated(x.astype(F32) / scales.repeat(128, axis=1), "e4m3")


def group_maxima(x):
    return abs(x.astype(F32)).reshape(len(x), -1, 128).max(axis=2)


@fault("rounded-scales")
def group_scale_uses_the_other_fp8_limit(rng, faulty):
    """The limit of 224 that suits the fnuz format was also used for e4m3, so every scale was doubled."""
    x = normal(rng, (48, 512), BF16)
    scales = group_maxima(x) / F32(224 if faulty else 448)
    return call("quantize", x, lastbit.Quantized("fp8-1x128", fp8_groups(x, scales), scales), "fp8-1x128")


@fault("rounded-scales")
def scale_raised_after_the_elements_were_made(rng, faulty):
    """The elements were divided by the exact scale, which was only then raised to a power of two."""
    x = (normal(rng, (48, 512)) * rng.lognormal(0, 0.5, (48, 1))).astype(BF16)
    exact = group_maxima(x) / F32(448)
    raised = np.exp2(np.ceil(np.log2(exact.astype(np.float64)))).astype(F32)
    got = lastbit.Quantized("fp8-1x128", fp8_groups(x, exact if faulty else raised), raised)
    return call("quantize", x, got, "fp8-1x128", power_of_two=True)


@fault("output-rounding")
def fp4_thresholds_all_inclusive(rng, faulty):
    """A ladder of comparisons sent every midpoint to the larger fp4 magnitude, and not to the even one."""
    x = normal(rng, (64, 256), BF16)
    right = lastbit.quantize(x, "mxfp4", scale_rule="even")
    scaled = x.astype(F32) / right.scales.astype(F32).repeat(32, axis=1)
    code = np.zeros(x.shape, np.uint8)
    for index, midpoint in enumerate([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5]):
        code += abs(scaled) >= midpoint if faulty or index % 2 else abs(scaled) > midpoint
    elements = (code | np.signbit(scaled).astype(np.uint8) << 3).view(E2M1)
    return call("quantize", x, lastbit.Quantized("mxfp4", elements, right.scales), "mxfp4", scale_rule="even")


@fault("overflow-policy", "output-rounding")
def whole_top_binade_saturates(rng, faulty):
    """A software cast treated the highest exponent as overflow, so all values from 256 up became 448.

    It also rounded ties away from zero.
    """
    x = np.clip(normal(rng, 8192, BF16, 128).astype(F32), -448, 448)
    got = lastbit.cast(x, "e4m3", round="rna" if faulty else "rne").astype(F32)
    if faulty:
        got = np.where(abs(got) >= 256, np.copysign(F32(448), x), got)
    return call("cast", x, got.astype(E4M3), "e4m3", overflow="saturate")


@fault("other")
def tanh_as_a_ratio_of_exponentials(rng, faulty):
    """The formula (t - 1) / (t + 1) with t = exp(2x) gave a NaN wherever t overflowed."""
    x = normal(rng, 4096, spread=25)
    got = lastbit.op("tanh", x)
    if faulty:
        t = lastbit.op("exp", 2 * x)
        with np.errstate(invalid="ignore"):
            got = (t - 1) / (t + 1)
    return call("op", "tanh", x, got)
