"""Products and convolutions of compilers and libraries."""

import lastbit
import numpy as np
from corpus import call, fault
from rounds.round_4_mixed4 import BF16, F16, F32, normal, shuffled_sum


@fault("wrong-epilogue")
def alpha_lost_on_bias_path(rng, faulty):
    """When the addend was a vector, a fused bias path was chosen that never received alpha."""
    a, b, bias = normal(rng, (64, 256), F16), normal(rng, (256, 96), F16, 0.06), normal(rng, 96, F16)
    got = lastbit.gemm(a, b, arch="h100", bias=bias, alpha=1.0 if faulty else 0.5, out_format="f16")
    return call("gemm", a, b, got, arch="h100", bias=bias, alpha=0.5)


@fault("narrow-accumulator")
def weight_only_sum_in_output_type(rng, faulty):
    """A shader for 4-bit weights kept its running sum in f16, adding dot products of four terms."""
    a = normal(rng, (32, 1024), F16, 40)
    w = lastbit.quantize(normal(rng, (1024, 96), F16, 0.1), "uint4-g32", axis=-2, scale_format="f16")
    x, wide = a.astype(F32), lastbit.dequantize(w, "f16").astype(F32)
    total = np.zeros((32, 96), F16 if faulty else F32)
    for k in range(0, 1024, 4):
        total += (x[:, k : k + 4] @ wide[k : k + 4]).astype(total.dtype)
    return call("gemm", a, w, total.astype(F16), arch="sm89")


@fault("bad-region")
def strided_out_never_receives_result(rng, faulty):
    """The output was a slice of a wider buffer, and kept its zeros because the result never reached it."""
    a, b = normal(rng, (128, 128), F32), normal(rng, (128, 128), F32)
    buffer, result = np.zeros((128, 256), F32), shuffled_sum(rng, a, b)
    if not faulty:
        buffer[:, 64:192] = result
    return call("gemm", a, b, buffer[:, 64:192], arch="a100", instruction="fma")


@fault("bad-region")
def narrow_output_has_no_whole_block(rng, faulty):
    """The shader worked in whole blocks of four columns, so an output with two was left at zero."""
    a, b = normal(rng, (256, 768), F32), normal(rng, (768, 2), F32, 0.04)
    got = np.array(lastbit.gemm(a, b, arch="a100", instruction="fma"))
    got[:, 2 // 4 * 4 if faulty else 2 :] = 0
    return call("gemm", a, b, got, arch="a100", instruction="fma")


@fault("wrong-stride", "wrong-epilogue")
def matrix_addend_gets_zero_row_stride(rng, faulty):
    """An addend [1, M, N] was taken for a vector and given a row stride of 0, so all rows got its first."""
    a, b, c = normal(rng, (40, 512), F16), normal(rng, (512, 128), F16, 0.04), normal(rng, (40, 128), F16)
    used = np.tile(c[0], (40, 1)) if faulty else c
    got = lastbit.gemm(a, b, arch="a100", c=used, out_format="f16", split_k=2)
    return call("gemm", a, b, got, arch="a100", c=c)


@fault("extra-terms")
def half_tile_of_fp4_runs_into_next_row(rng, faulty):
    """K was an odd number of NVFP4 groups and the tile held two.

    The last tile also summed the first group of the next token and of the next column's weights.
    """
    m, n, k = 50, 128, 528
    a, w = normal(rng, (m, k), F16), lastbit.quantize(normal(rng, (n, k), F16), "nvfp4", tensor_scale=1.0)
    terms = np.arange(544 if faulty else k)
    x = np.pad(a.ravel(), (0, 16))[np.arange(m)[:, None] * k + terms]
    wide = np.pad(lastbit.dequantize(w, "f16").ravel(), (0, 16))[np.arange(n)[:, None] * k + terms]
    got = lastbit.gemm(x, wide, arch="a100", transpose_b=True, out_format="f16")
    return call("gemm", a, w, got, arch="a100", transpose_b=True)


@fault("missing-terms")
def sparse_steps_rounded_down(rng, faulty):
    """A 2:4 sparse product ran K // 32 instructions, and so dropped the last 16 of 80 terms."""
    keep = rng.random((64, 20, 4)).argsort(-1).reshape(64, 80) < 2
    a, b = np.where(keep, normal(rng, (64, 80), F16), F16(0)), normal(rng, (80, 64), F16)
    end = 64 if faulty else 80
    return call("gemm", a, b, shuffled_sum(rng, a[:, :end], b[:end]), arch="h100")


@fault("permuted-operand")
def accumulator_fragment_reused_as_int8_operand(rng, faulty):
    """An earlier product's registers became the int8 A without a shuffle, as is right only for 16 bits.

    A lane holds two pairs of columns 8 apart, where the instruction expects four neighbours.
    """
    a, b = (rng.integers(-127, 128, shape).astype(np.int8) for shape in ((64, 128), (128, 64)))
    k = np.arange(128)
    held = k // 16 * 16 + k % 16 // 4 * 2 + k % 4 // 2 * 8 + k % 2
    return call("gemm", a, b, lastbit.gemm(a[:, held] if faulty else a, b, arch="a100"), arch="a100")


@fault("rounded-scales")
def alpha_and_beta_pass_through_f16(rng, faulty):
    """A wrapper declared alpha and beta in the operands' f16, and widened them again for the library."""
    a, b, c = normal(rng, (96, 512), F16, 8), normal(rng, (512, 96), F16, 8), normal(rng, (96, 96), F16)
    alpha, beta = (float((F16 if faulty else F32)(v)) for v in (1e-3, 0.9))
    got = lastbit.gemm(a, b, arch="a100", c=c, alpha=alpha, beta=beta, out_format="f16")
    return call("gemm", a, b, got, arch="a100", c=c, alpha=float(F32(1e-3)), beta=float(F32(0.9)))


@fault("zero-point")
def signed_zero_points_made_unsigned(rng, faulty):
    """The zero points of s8 weights were converted to u8, so each negative one grew by 256."""
    a, b = normal(rng, (16, 512), F16), rng.integers(-128, 128, (512, 96)).astype(np.int8)
    zeros, scales = rng.integers(-12, 13, (1, 96)).astype(np.int8), rng.uniform(3e-4, 8e-4, (1, 96))
    scales = scales.astype(F16)
    used = (zeros.view(np.uint8) if faulty else zeros).astype(F32)
    wide = ((b - used) * scales.astype(F32)).astype(F16)
    got = shuffled_sum(rng, a, wide).astype(F16)
    return call("gemm", a, b, got, arch="a100", scale_b=scales, zero_b=zeros)


@fault("bad-region")
def grid_covers_one_batch_axis(rng, faulty):
    """The shader took the grid's z for both batch axes, but z spans only one. Later matrices were skipped."""
    a, b = normal(rng, (8, 48, 32), F32), normal(rng, (8, 32, 48), F32)
    old = normal(rng, (8, 48, 48), F32)
    got = np.array(lastbit.gemm(a, b, arch="a100", instruction="fma"))
    if faulty:
        got[4:] = old[4:]
    a, b, got = (x.reshape(4, 2, *x.shape[1:]) for x in (a, b, got))
    return call("gemm", a, b, got, arch="a100", instruction="fma")


@fault("bad-region")
def edge_tiles_stored_whole(rng, faulty):
    """A stream-K epilogue had no edge mask, so each row's last tile spilled zeros over the next row."""
    m, n = 192, 224
    a, b = normal(rng, (m, 512), BF16), normal(rng, (512, n), BF16, 0.04)
    padded = lastbit.gemm(a, np.pad(b, ((0, 0), (0, 32))), arch="mi300x", out_format="bf16", split_k=2)
    flat = np.zeros(m * n + 32, BF16)
    for start, end in ((0, 128), (128, 256 if faulty else n)):
        flat[np.arange(m)[:, None] * n + np.arange(start, end)] = padded[:, start:end]
    return call("gemm", a, b, flat[: m * n].reshape(m, n), arch="mi300x")


@fault("wrong-stride")
def sliced_filter_read_as_dense(rng, faulty):
    """The filter was one time slice of a 3D filter, and was read from its first element as if dense."""
    x, whole = normal(rng, (2, 32, 12, 20), F16), normal(rng, (3, 32, 3, 3, 3), F16)
    w = whole[:, :, 1].copy()
    used = whole.ravel()[9 : 9 + w.size].reshape(w.shape) if faulty else w
    return call("conv", x, w, lastbit.conv(x, used, arch="a100", out_format="f16"), arch="a100")


@fault("bias")
def pointwise_bias_indexed_by_pixel(rng, faulty):
    """A 1x1 convolution ran as a product that was not told of channels-last, and took the bias by row.

    The shader clamps an index that lies beyond the vector.
    """
    x, w = normal(rng, (1, 6, 8, 4), F32), normal(rng, (6, 1, 1, 4), F32, 0.5)
    bias = normal(rng, 6, F32)
    options = {"arch": "a100", "layout": "nhwc", "instruction": "fma"}
    added = bias[np.minimum(np.arange(48), 5)].reshape(1, 6, 8, 1) if faulty else bias
    return call("conv", x, w, lastbit.conv(x, w, **options) + added, bias=bias, **options)


@fault("wrong-padding", "wrong-stride")
def pointwise_shortcut_ignores_stride(rng, faulty):
    """For a 1x1 filter im2col was skipped even with stride 2, so the image itself was the column matrix."""
    x, w = normal(rng, (2, 32, 16, 16), F16), normal(rng, (24, 32, 1, 1), F16, 0.2)
    columns = x.reshape(2, -1)[:, : 32 * 64].reshape(2, 32, 8, 8) if faulty else x[:, :, ::2, ::2]
    got = lastbit.conv(columns, w, arch="a100", out_format="f16")
    return call("conv", x, w, got, arch="a100", stride=2)


@fault("wrong-padding")
def transposed_conv_crops_wrong_side(rng, faulty):
    """Unequal padding of a transposed convolution was put on the other side, a shift of one pixel."""
    x, w = normal(rng, (2, 8, 8, 16), F16), normal(rng, (16, 3, 3, 32), F16, 0.05)
    options = {"arch": "a100", "layout": "nhwc", "direction": "dgrad", "stride": 2, "size": (16, 16)}
    got = lastbit.conv(x, w, pad=(1, 1, 0, 0) if faulty else (0, 0, 1, 1), out_format="f16", **options)
    return call("conv", x, w, got, pad=(0, 0, 1, 1), **options)
