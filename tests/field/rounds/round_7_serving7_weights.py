"""Faults of inference kernels: products with narrow weights."""

import lastbit
import ml_dtypes
import numpy as np
from corpus import call, fault
from rounds.round_7_serving7 import BF16, E2M1, E4M3, F16, F32, normal, tiled_sum


def codes(rng, shape, bits):
    middle = 2 ** (bits - 1)
    return np.clip(np.rint(rng.normal(middle, middle / 3, shape)), 0, 2 * middle - 1).astype(np.uint8)


def fp4_weights(rng, shape):
    return np.clip(normal(rng, shape, F32, 2.5), -6, 6).astype(E2M1)


@fault("scale-index")
def expert_groups_of_64_stepped_by_128(rng, faulty):
    """The experts had a scale for each 64 weights, but the kernel was always told 128, so it stretched the
    first half of the scales over all of K."""
    a, b = normal(rng, (64, 512), E4M3).astype(BF16), codes(rng, (3, 512, 128), 4)
    scales = rng.uniform(0.004, 0.012, (3, 8, 128)).astype(BF16)
    options = {"arch": "h100", "b_format": "u4", "zero_b": 8, "group_offsets": [20, 28, 64]}
    used = scales[:, np.arange(8) // 2] if faulty else scales
    got = lastbit.gemm(a, b, scale_b=used, out_format="bf16", **options)
    return call("gemm", a, b, got, scale_b=scales, out_format="bf16", **options)


@fault("narrow-accumulator")
def fp4_weights_summed_in_half(rng, faulty):
    """The unit summed in f16 before the small tensor scale was applied, so large sums overflowed for good."""
    a, b = normal(rng, (16, 1024), F16, 1.5), fp4_weights(rng, (1024, 128))
    scales = rng.uniform(96, 448, (64, 128)).astype(E4M3)
    wide = (b.astype(F32) * np.repeat(scales.astype(F32), 16, 0)).astype(F16)
    kept = "f16" if faulty else "f32"
    total = lastbit.gemm(a, wide, arch="sm75", acc_format=kept, out_format=kept)
    got = (total.astype(F32) * F32(2.0**-14)).astype(F16)
    return call("gemm", a, b, got, arch="sm75", scale_b=scales, alpha=2.0**-14, out_format="f16")


@fault("missing-terms")
def narrow_warp_covers_half_a_block(rng, faulty):
    """The lanes' shares of a block of 256 weights were laid out for 32 lanes. With 16, half of each block was
    never read."""
    a, b = normal(rng, (1, 1024), F16), codes(rng, (1024, 256), 5)
    scales = rng.uniform(0.002, 0.005, (32, 256)).astype(F16)
    zeros = rng.integers(13, 19, (32, 256)).astype(np.uint8)
    wide = (b.astype(F32) - np.repeat(zeros, 32, 0)) * np.repeat(scales.astype(F32), 32, 0)
    read = np.arange(1024) % 256 < (128 if faulty else 256)
    got = tiled_sum(rng, a[:, read], wide[read], 128).astype(F16)
    return call("gemm", a, b, got, arch="a100", b_format="u5", scale_b=scales, zero_b=zeros, out_format="f16")


@fault("scale-layout", "scale-index")
def expert_scale_rows_assumed_padded(rng, faulty):
    """K was 384, but the scales were addressed as if K were rounded up to 512. Each column's scales began
    four further on than they should."""
    a, b = normal(rng, (48, 384), BF16), fp4_weights(rng, (3, 384, 128))
    memory = rng.choice(np.arange(119, 123, dtype=np.uint8), 3 * 128 * 16, p=[0.1, 0.5, 0.35, 0.05])

    def scales(step):
        return memory[: 3 * 128 * step].reshape(3, 128, step)[:, :, :12].transpose(0, 2, 1).copy()

    options = {"arch": "mi300x", "scale_format": "e8m0", "group_offsets": [16, 24, 48], "out_format": "bf16"}
    got = lastbit.gemm(a, b, scale_b=scales(16 if faulty else 12), split_k=2, **options)
    return call("gemm", a, b, got, scale_b=scales(12), **options)


@fault("wrong-format")
def fp4_widened_through_fnuz_bytes(rng, faulty):
    """Weights were widened by way of e5m2 bytes, which this GPU reads as fnuz: numbers were halved, and each
    negative zero became a NaN."""
    a, b = normal(rng, (16, 512), BF16), fp4_weights(rng, (512, 128))
    scales = rng.uniform(64, 448, (32, 128)).astype(E4M3)
    between = b.astype(F32).astype(ml_dtypes.float8_e5m2)
    values = (between.view(ml_dtypes.float8_e5m2fnuz) if faulty else between).astype(F32)
    wide = (values * np.repeat(scales.astype(F32), 16, 0)).astype(BF16)
    options = {"arch": "mi300x", "alpha": 2.0**-14, "out_format": "bf16"}
    return call("gemm", a, b, lastbit.gemm(a, wide, **options), scale_b=scales, **options)


@fault("bias")
def bias_shuffled_for_a_fused_kernel(rng, faulty):
    """The bias was stored in the fragment order of a fused kernel, but was added afterwards by column."""
    a, b = normal(rng, (24, 512), F16), normal(rng, (512, 256), E4M3, 80)
    scales, bias = rng.uniform(0.0003, 0.0006, (1, 256)).astype(F16), normal(rng, 256, F16, 0.6)
    order = [2 * lane + j for lane in range(4) for j in (0, 1, 8, 9, 16, 17, 24, 25)]
    options = {"arch": "a100", "scale_b": scales, "out_format": "f16"}
    product = lastbit.gemm(a, b, split_k=2, **options)
    got = product + (bias.reshape(-1, 32)[:, order].ravel() if faulty else bias)
    return call("gemm", a, b, got, bias=bias, **options)


@fault("nibble-order", "zero-point")
def block_dot_mispairs_and_misoffsets(rng, faulty):
    """A byte held weights j and j + 16, and was read as two neighbours. The sum of activations that removes
    the zero point also lacked their scale."""
    steps = np.clip(np.rint(rng.normal(0, 45, (1, 1024))), -127, 127).astype(F32)
    step = F32(2.0**-6)
    b, scales = codes(rng, (1024, 192), 4), rng.uniform(0.004, 0.01, (32, 192)).astype(F16)
    blocks, x = b.reshape(32, 32, 192).astype(F32), steps.reshape(32, 1, 32)
    if faulty:
        blocks = blocks[:, np.arange(32) // 2 + 16 * (np.arange(32) % 2)]
    offset = 8 * x.sum(-1) * (step if faulty else 1)
    got = (((x @ blocks)[:, 0] - offset) * step * scales.astype(F32)).sum(0, keepdims=True).astype(F16)
    a = (steps * step).astype(F16)
    return call("gemm", a, b, got, arch="sm120", b_format="u4", scale_b=scales, zero_b=8, out_format="f16")


@fault("wrong-format")
def subnormal_weights_get_a_leading_one(rng, faulty):
    """The decoder of e4m3 weights had no branch for subnormals, and gave them a leading one."""
    a, b = normal(rng, (16, 512), F16), normal(rng, (512, 128), E4M3, 0.05)
    bits, wide = b.view(np.uint8), b.astype(F32)
    if faulty:
        subnormal = (bits & 0x78 == 0) & (bits & 7 != 0)
        wide = np.where(subnormal, np.copysign((1 + (bits & 7) / 8) / 128, wide), wide)
    return call("gemm", a, b, tiled_sum(rng, a, wide, 32), arch="a100", out_format="f32")
