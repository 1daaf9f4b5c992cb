"""Other faults of the kinds in shared/field-cases: epilogues, borders and elementwise kernels."""

import lastbit
import numpy as np
from corpus import call, fault
from rounds.round_0_kinds import F32, dense, grouped, integers, narrow, normal, scales, span, weight_only


def uninitialised(rng, fmt, *shape):
    """Old f32 data, seen as a 16-bit format."""
    words = rng.standard_normal(int(np.prod(shape)) // 2).astype(F32)
    return words.view(narrow([0], fmt).dtype).reshape(shape)


def plus_zero_times(got, c):
    return np.where(np.isfinite(c.astype(F32)), got, np.array(np.nan, got.dtype))


@fault("wrong-epilogue")
def batched_beta_zero_reads_old_words(rng, faulty):
    """With beta = 0, C was still multiplied, and it held old f32 data."""
    c = uninitialised(rng, "bf16", 3, 21, 88)
    p = dense(rng, "mi300x", "bf16", "bf16", 21, 88, 320, {"split_k": 2}, (3,), c=c, beta=0.0, alpha=0.3)
    return p.call(plus_zero_times(p.run(), c) if faulty else p.run())


@fault("wrong-epilogue")
def edge_tiles_read_a_poisoned_c(rng, faulty):
    """Only the code for the ragged last columns lacked the test for beta = 0, and C was full of NaNs."""
    c = np.full((5, 150), np.nan, F32)
    p = dense(rng, "sm75", "f16", "f32", 5, 150, 288, c=c, beta=0.0)
    got = p.run()
    if faulty:
        got[:, 128:] += 0 * c[:, 128:]
    return p.call(got)


@fault("wrong-epilogue")
def beta_zero_taken_for_one(rng, faulty):
    """A beta of zero was taken as not given, and became 1."""
    c = normal(rng, "f16", 66, 40)
    p = dense(rng, "sm89", "e4m3", "f16", 66, 40, 512, {"promote_every": 128}, c=c, beta=0.0, alpha=0.5)
    return p.call(p.run(beta=float(faulty)))


@fault("bias")
def every_slice_adds_the_bias(rng, faulty):
    """Each slice of K ran the whole epilogue."""
    bias, count = normal(rng, "bf16", 232), int(rng.choice([3, 4, 6]))
    p = dense(rng, "sm120", "bf16", "bf16", 2, 232, 768, {"split_k": count}, bias=bias)
    return p.call(p.run(bias=bias.astype(F32) * (count if faulty else 1)))


@fault("bias")
def row_bias_starts_the_sum_and_ends_it(rng, faulty):
    """A bias for each row started the accumulator, and the epilogue added it again before the ReLU."""
    bias = normal(rng, "f32", 57, 1)
    p = dense(rng, "gfx90a", "f16", "f16", 57, 94, 208, bias=bias, activation="relu")
    return p.call(p.run(acc_init=np.tile(bias, (1, 94)) * faulty))


@fault("bias")
def experts_bias_added_by_both_ranks(rng, faulty):
    """Two halves of K each added the expert's bias before their f32 sums were merged."""
    bias = normal(rng, "f32", 4, 80)
    p = grouped(rng, "h100", "bf16", "bf16", [5, 30, 30, 47], 80, 512, {"split_k": 2}, bias=bias)
    return p.call(p.run(bias=bias * (1 + faulty)))


@fault("output-rounding")
def cast_before_row_and_column_scales(rng, faulty):
    """The fp8 sum was cast to f16 before its scales, so large sums overflowed."""
    sa, sb = scales(rng, 12, 1), scales(rng, 1, 168)
    p = dense(rng, "sm89", "e4m3", "f16", 12, 168, 512, {"promote_every": 128}, scale_a=sa, scale_b=sb)
    p.a, p.b = normal(rng, "e4m3", 12, 512, sd=40), normal(rng, "e4m3", 512, 168, sd=40)
    sums = p.run(scale_a=None, scale_b=None, out_format="f16" if faulty else "f32")
    return p.call(narrow(sums.astype(F32) * (sa * sb), "f16"))


@fault("output-rounding")
def fp8_cast_before_alpha(rng, faulty):
    """The sum was cast to the e4m3 output before alpha, and was cast again after it."""
    p = dense(rng, "h100", "e4m3", "e4m3", 35, 64, 256, batch=(2,), alpha=0.37)
    sums = p.run(alpha=1.0, out_format="e4m3" if faulty else "f32")
    return p.call(narrow(sums.astype(F32) * F32(0.37), "e4m3"))


@fault("output-rounding")
def integer_sum_cast_to_half_before_alpha(rng, faulty):
    """The s32 sum was converted to f16, where some overflowed, before the factor was applied."""
    p = integers(rng, "sm75", "f16", 70, 52, 448, {"split_k": 2}, alpha=0.0013)
    sums = narrow(p.run(alpha=None, out_format="s32"), "f16" if faulty else "f32")
    return p.call(narrow(sums.astype(F32) * F32(0.0013), "f16"))


@fault("narrow-partials")
def weight_only_slices_merged_by_f16_atomics(rng, faulty):
    """Slices of 256 were added to the f16 output, in another order for each 64 columns."""
    p, s, z = weight_only(rng, "sm86", "f16", 4, 256, 1536, 128)
    fmt, got = "f16" if faulty else "f32", np.zeros((4, 256), F32)
    parts = [
        p.run(
            p.a[:, span(i, 256)],
            p.b[span(i, 256)],
            scale_b=s[span(i, 2)],
            zero_b=z[span(i, 2)],
            out_format=fmt,
        )
        for i in range(6)
    ]
    for j in range(4):
        for i in rng.permutation(6):
            got[:, span(j, 64)] = narrow((got + parts[i].astype(F32))[:, span(j, 64)], fmt)
    return p.call(narrow(got, "f16"))


@fault("narrow-partials")
def interleaved_slices_stored_in_bf16(rng, faulty):
    """Slices took k tiles in turn, and kept their sums in a bf16 workspace under an f32 output."""
    order = {"split_k": int(rng.choice([3, 5, 7])), "split_k_deal": "round-robin"}
    p = dense(rng, "mi300x", "bf16", "f32", 19, 72, 1400, order, batch=(2,))
    return p.call(p.run(split_k_format="bf16" if faulty else "f32"))


@fault("narrow-partials")
def stream_k_pieces_pass_through_the_output(rng, faulty):
    """Workers that shared a tile added their pieces one after another in the f16 output."""
    order = {"stream_k": int(rng.choice([13, 17, 22])), "tile": "64x64", "split_k_merge": "serial"}
    p = dense(rng, "a100", "f16", "f16", 100, 180, 1280, order)
    return p.call(p.run(split_k_format="f16" if faulty else "f32"))


def bordered(x, w, padded, faulty, order=None, **stated):
    """The faulty kernel convolves `padded`, which holds the border that it saw."""
    options = stated | (order or {}) | ({"pad": 0} if faulty else {})
    return call("conv", x, w, lastbit.conv(padded if faulty else x, w, **options), **stated)


@fault("wrong-padding")
def top_border_reads_the_previous_image(rng, faulty):
    """Rows were not checked, so the top and bottom padding read the neighbouring images."""
    x, w = normal(rng, "bf16", 3, 9, 11, 16), normal(rng, "bf16", 24, 5, 5, 16, sd=0.1)
    rows = np.pad(x.reshape(27, 11, 16), ((2, 2), (2, 2), (0, 0)))
    padded = np.stack([rows[9 * i : 9 * i + 13] for i in range(3)])
    return bordered(
        x, w, padded, faulty, {"k_order": "crs"}, arch="h100", out_format="bf16", layout="nhwc", pad=2
    )


@fault("wrong-padding")
def causal_padding_reads_the_previous_channel(rng, faulty):
    """A depthwise causal filter read before its row's start, where the previous channel ends."""
    x, w = normal(rng, "f16", 2, 24, 50), normal(rng, "f16", 24, 1, 4)
    padded = np.pad(x.ravel(), (3, 0))[np.arange(48)[:, None] * 50 + np.arange(53)].reshape(2, 24, 53)
    return bordered(x, w, padded, faulty, arch="sm89", out_format="f16", groups=24, pad=(3, 0))


@fault("wrong-padding")
def dilated_border_is_clamped(rng, faulty):
    """Coordinates were clamped to the image and never masked, so the padding repeated the edge."""
    x, w = normal(rng, "f16", 1, 16, 15, 13), normal(rng, "f16", 20, 16, 3, 3, sd=0.1)
    padded = np.pad(x, ((0, 0), (0, 0), (2, 2), (2, 2)), mode="edge")
    return bordered(x, w, padded, faulty, {"split_k": 2}, arch="mi300x", pad=2, dilation=2, stride=2)


@fault("wrong-padding")
def strided_border_holds_the_zero_point(rng, faulty):
    """The zero point had been taken from X already, but the kernel still padded with it."""
    x, w = normal(rng, "s8", 2, 32, 13, 10, sd=30), normal(rng, "s8", 16, 16, 3, 5, sd=30)
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (2, 2)), constant_values=rng.integers(5, 100))
    return bordered(x, w, padded, faulty, arch="sm75", pad=(1, 2), stride=2, groups=2)


@fault("wrong-padding")
def volume_border_holds_one(rng, faulty):
    """Masked loads of a 3-D convolution gave 1 in place of 0."""
    x, w = normal(rng, "bf16", 1, 5, 6, 7, 16), normal(rng, "bf16", 12, 3, 3, 3, 16, sd=0.1)
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (1, 1), (0, 0)), constant_values=1)
    return bordered(
        x, w, padded, faulty, {"split_k": 3}, arch="b200", out_format="bf16", layout="nhwc", pad=1
    )


@fault("wrong-padding")
def border_holds_each_channels_shift(rng, faulty):
    """A fused normalisation ran after the padding, so the border held each channel's shift."""
    x, w = normal(rng, "f16", 2, 10, 12, 24), normal(rng, "f16", 32, 3, 3, 24, sd=0.1)
    padded = np.tile(normal(rng, "f16", 24, sd=0.5), (2, 12, 14, 1))
    padded[:, 1:-1, 1:-1] = x
    return bordered(x, w, padded, faulty, arch="gfx90a", out_format="f16", layout="nhwc", pad=1)


def cast_through(x, middle, to, faulty, mode="rne", **stated):
    first = lastbit.cast(x, middle, round=mode) if faulty else x
    return call("cast", x, lastbit.cast(first, to, **stated), to, **stated)


@fault("double-rounding")
def e5m2_by_way_of_bf16(rng, faulty):
    """It rounded to bf16, and then to e5m2."""
    return cast_through(normal(rng, "f32", 37, 211, sd=30), "bf16", "e5m2", faulty, overflow="saturate")


@fault("double-rounding")
def fp4_from_the_upper_half_word(rng, faulty):
    """It kept the upper 16 bits of each f32, and rounded those to e2m1."""
    return cast_through(normal(rng, "f32", 9000, sd=2), "bf16", "e2m1", faulty, "rz")


@fault("double-rounding")
def int8_by_way_of_f16(rng, faulty):
    """It rounded to f16, and then to the nearest integer."""
    return cast_through(normal(rng, "f32", 3, 50, 64, sd=35), "f16", "s8", faulty)


def every_code(rng, fmt):
    codes = rng.permutation(np.arange(2048) % 256).astype(np.uint8)
    return codes, codes.view(narrow([0], fmt).dtype)


@fault("nan-policy")
def e4m3_nan_widens_to_480(rng, faulty):
    """Widening by shifts turned e4m3's NaNs into 480 of either sign."""
    codes, x = every_code(rng, "e4m3")
    got = np.array(lastbit.cast(x, "f16"))
    if faulty:
        got[codes == 0x7F], got[codes == 0xFF] = 480, -480
    return call("cast", x, got, "f16")


@fault("nan-policy")
def fnuz_nan_widens_to_minus_zero(rng, faulty):
    """The code 0x80 had no case of its own, and became -0."""
    codes, x = every_code(rng, "e5m2fnuz")
    return call("cast", x, np.where((codes == 0x80) & faulty, F32(-0.0), lastbit.cast(x, "f32")), "f32")


@fault("nan-policy")
def clamp_swallows_nans(rng, faulty):
    """A clamp by fmax and then fmin turned each NaN into the lowest number."""
    x = (rng.standard_normal(4000) * 200).astype(F32)
    x[rng.choice(4000, 30, replace=False)] = np.repeat([np.nan, np.inf, -np.inf], 10)
    got = narrow(np.fmin(np.fmax(x, -448), 448) if faulty else x, "e4m3", overflow="saturate")
    return call("cast", narrow(x, "f32"), got, "e4m3", overflow="saturate")


def quantised_with(x, scheme, fmt, block, rule, faulty, **stated):
    """`rule` gives a faulty kernel's scales from the blocks' largest magnitudes."""
    q = lastbit.quantize(x, scheme, **stated)
    if faulty:
        blocks = x.astype(F32).reshape(len(x), -1, block)
        s = rule(np.abs(blocks).max(-1)).astype(F32)
        elements = narrow(blocks / s[..., None], fmt, overflow="saturate").reshape(x.shape)
        q = lastbit.Quantized(scheme, elements, s.astype(q.scales.dtype).reshape(q.scales.shape))
    return call("quantize", x, q, scheme, **stated)


@fault("rounded-scales")
def mxfp8_exponent_rounded_to_nearest(rng, faulty):
    """The scale's exponent was round(log2(m / 448)), where it should be rounded up."""
    x = normal(rng, "f16", 21, 352, sd=3)
    return quantised_with(
        x, "mxfp8", "e4m3", 32, lambda m: 2 ** np.rint(np.log2(m / 448)), faulty, scale_rule="rceil"
    )


@fault("rounded-scales")
def mxfp6_takes_the_other_formats_exponent(rng, faulty):
    """It subtracted e3m2's largest exponent for e2m3 elements, so every scale was 4 times too small."""
    x = normal(rng, "f32", 8, 512)
    return quantised_with(x, "mxfp6-e2m3", "e2m3", 32, lambda m: 2 ** (np.floor(np.log2(m)) - 4), faulty)


@fault("rounded-scales")
def fp8_groups_scaled_for_240(rng, faulty):
    """The scale was m / 240, although the elements were OCP's e4m3."""
    return quantised_with(normal(rng, "bf16", 13, 640), "fp8-1x128", "e4m3", 128, lambda m: m / 240, faulty)


def divided(name, wrong, a, b, faulty):
    return call("op", name, a, b, lastbit.op(wrong if faulty else name, a, b))


@fault("output-rounding")
def int8_modulo_has_the_dividends_sign(rng, faulty):
    """The remainder came from a truncated quotient, as in C."""
    a, b = normal(rng, "s8", 40, 33, sd=40), rng.choice([-9, -4, 3, 7, 16], 33).astype(np.int8)
    return divided("floormod", "rem", a, b, faulty)


@fault("output-rounding")
def half_floor_division_truncates(rng, faulty):
    """The f16 quotient was computed in f32, and truncated."""
    a, b = (
        normal(rng, "f16", 3000, sd=20),
        narrow(rng.uniform(0.5, 4, 3000) * rng.choice([-1, 1], 3000), "f16"),
    )
    got = narrow(np.trunc(a.astype(F32) / b.astype(F32)), "f16") if faulty else lastbit.op("floordiv", a, b)
    return call("op", "floordiv", a, b, got)


@fault("output-rounding")
def integer_division_by_a_shift_floors(rng, faulty):
    """A signed division by a power of two became a shift, which rounds down and not toward zero."""
    a, b = rng.integers(-(10**6), 10**6, (12, 200)), 2 ** rng.integers(1, 8, (12, 1))
    return divided("div", "floordiv", a, b, faulty)
