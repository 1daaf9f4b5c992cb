"""Other faults of the kinds in shared/field-cases: helpers, and faults of scales and packed weights."""

import lastbit
import numpy as np
from corpus import call, fault

F32 = np.float32


def normal(rng, fmt, *shape, sd=1.0):
    return lastbit.cast((rng.standard_normal(shape) * sd).astype(F32), fmt, overflow="saturate")


def narrow(x, fmt, **options):
    return lastbit.cast(np.asarray(x).astype(F32), fmt, **options)


def strided(flat, shape, strides, base=0):
    """The elements of a flat buffer that these strides address."""
    return flat[base + sum(i * s for i, s in zip(np.indices(shape), strides, strict=True))]


def span(index, size):
    return slice(index * size, (index + 1) * size)


class Product:
    """What the user states, and a legal `order` that only the kernel knows."""

    def __init__(self, a, b, arch, out, order=None, **stated):
        self.a, self.b, self.order = a, b, order or {}
        self.stated = {"arch": arch, "out_format": out, **stated}

    def run(self, a=None, b=None, **changes):
        a, b = self.a if a is None else a, self.b if b is None else b
        options = self.stated | self.order | changes
        if tile := options.pop("shuffle", None):
            k = np.arange(a.shape[-1])
            k = np.argsort(np.random.default_rng(1).permutation(k.size)[k // tile], kind="stable")
            a, b = a[..., k], b[..., k, :]
        return np.array(lastbit.gemm(a, b, **options))

    def call(self, got):
        return call("gemm", self.a, self.b, got, **self.stated)


def dense(rng, arch, fmt, out, m, n, k, order=None, batch=(), **stated):
    a, b = normal(rng, fmt, *batch, m, k), normal(rng, fmt, *batch, k, n, sd=0.25)
    return Product(a, b, arch, out, order, **stated)


def grouped(rng, arch, fmt, out, ends, n, k, order=None, **stated):
    a, b = normal(rng, fmt, ends[-1], k), normal(rng, fmt, len(ends), k, n, sd=0.25)
    return Product(a, b, arch, out, order, group_offsets=ends, **stated)


def integers(rng, arch, out, m, n, k, order=None, **stated):
    a, b = (normal(rng, "s8", *shape, sd=40) for shape in ((m, k), (k, n)))
    return Product(a, b, arch, out, order, **stated)


def scales(rng, *shape):
    return (0.02 * np.exp(0.5 * rng.standard_normal(shape))).astype(F32)


def blockwise(rng, arch, m, n, k, order=None, fmt="e4m3", columns=128):
    sa, sb = scales(rng, m, -(-k // 128)), scales(rng, -(-k // 128), -(-n // columns))
    a, b = normal(rng, fmt, m, k, sd=60), normal(rng, fmt, k, n, sd=60)
    return Product(a, b, arch, "bf16", order, scale_a=sa, scale_b=sb), sa, sb


def microscaled(rng, arch, fmt, m, n, k, order=None, nv=False):
    block, low, high, kind = (16, 44, 68, "ue4m3") if nv else (32, 122, 128, "e8m0")
    sa, sb = (rng.integers(low, high, s, dtype=np.uint8) for s in ((m, k // block), (k // block, n)))
    a, b = normal(rng, fmt, m, k, sd=2.5), normal(rng, fmt, k, n, sd=2.5)
    return Product(a, b, arch, "bf16", order, scale_a=sa, scale_b=sb, scale_format=kind), sa, sb


def weight_only(rng, arch, fmt, m, n, k, group, order=None, bits=4):
    top = 2**bits
    q = np.clip(np.rint(rng.normal(top / 2, top / 6, (k, n))), 0, top - 1).astype(np.uint8)
    z = rng.integers(top * 5 // 16, top * 11 // 16, (k // group, n), dtype=np.uint8)
    s = narrow(scales(rng, k // group, n), fmt).astype(F32)
    stated = {"b_format": f"u{bits}", "widen_b": fmt, "scale_b": s, "zero_b": z}
    return Product(normal(rng, fmt, m, k), q, arch, fmt, order, **stated), s, z


def power_of_two(x, rounding):
    return np.exp2(rounding(np.log2(x))).astype(F32)


def read_swizzled(plain):
    """Plain rows of scales, read as if they were in the 128 by 4 layout."""
    r, c = np.indices(plain.shape)
    tile = r // 128 * (plain.shape[1] // 4) + c // 4
    return plain.ravel()[512 * tile + 16 * (r % 32) + 4 * (r % 128 // 32) + c % 4]


def within(size, order):
    """An index that applies `order` to every run of its length."""
    return np.arange(size).reshape(-1, len(order))[:, order].ravel()


@fault("scale-index")
def a_scales_lag_one_block(rng, faulty):
    """A's scale was loaded after its use, so each block but the first got that of the block before."""
    p, sa, _ = blockwise(rng, "h100", 7, 384, 896)
    return p.call(p.run(scale_a=sa[:, np.maximum(np.arange(7) - faulty, 0)]))


@fault("scale-index")
def weight_groups_restart_in_each_slice(rng, faulty):
    """Each of three slices counted its groups of scales from zero. The zero points were right."""
    p, s, _ = weight_only(rng, "sm86", "bf16", 3, 200, 768, 64, {"split_k": 3})
    return p.call(p.run(scale_b=s[np.arange(12) % 4] if faulty else s))


@fault("scale-index")
def column_scales_lack_the_tile_offset(rng, faulty):
    """Every tile of 64 columns used the column scales of the first tile."""
    sb = scales(rng, 1, 216)
    p = integers(rng, "sm75", "f16", 45, 216, 320, scale_a=scales(rng, 45, 1), scale_b=sb)
    return p.call(p.run(scale_b=sb[:, np.arange(216) % 64] if faulty else sb))


@fault("scale-layout")
def swizzled_b_scales_read_as_plain(rng, faulty):
    """B's NVFP4 scales had been swizzled, but the kernel read plain rows."""
    p, _, sb = microscaled(rng, "sm120", "e2m1", 12, 256, 384, {"split_k": 2}, nv=True)
    seen = np.asarray(lastbit.swizzle_scales(sb.T.copy())).reshape(256, 24).T
    return p.call(p.run(scale_b=seen if faulty else sb))


@fault("scale-layout")
def a_scales_read_column_major(rng, faulty):
    """A's row-major block scales were read with m fastest."""
    p, sa, _ = blockwise(rng, "mi300x", 52, 256, 640, fmt="e4m3fnuz")
    return p.call(p.run(scale_a=sa.reshape(5, 52).T if faulty else sa))


@fault("scale-layout")
def a_scale_rows_padded_to_four(rng, faulty):
    """The kernel took each row of six MX scales to be padded to eight, and ran on into other scales."""
    p, sa, _ = microscaled(rng, "b200", "e5m2", 70, 96, 192)
    flat = np.concatenate([sa.ravel(), rng.integers(122, 128, 140, dtype=np.uint8)])
    return p.call(p.run(scale_a=strided(flat, sa.shape, (8 if faulty else 6, 1))))


@fault("rounded-scales")
def b_scales_keep_only_their_exponent(rng, faulty):
    """B's f32 scales were packed to e8m0 by a shift, which rounds them down."""
    p, _, sb = blockwise(rng, "h100", 33, 512, 768, {"split_k": 3})
    return p.call(p.run(scale_b=power_of_two(sb, np.floor) if faulty else sb))


@fault("rounded-scales")
def row_and_column_scales_held_in_bf16(rng, faulty):
    """Both vectors of f32 scales were staged in bf16."""
    sa, sb = scales(rng, 16, 1), scales(rng, 1, 328)
    p = integers(rng, "a100", "f16", 16, 328, 512, scale_a=sa, scale_b=sb)
    if faulty:
        sa, sb = (narrow(s, "bf16").astype(F32) for s in (sa, sb))
    return p.call(p.run(scale_a=sa, scale_b=sb))


@fault("rounded-scales")
def a_scales_go_to_the_nearest_power_of_two(rng, faulty):
    """A's scales became exp2(round(log2 s)), after the elements had been made."""
    p, sa, _ = blockwise(rng, "sm89", 1, 640, 1024, {"split_k": 2})
    return p.call(p.run(scale_a=power_of_two(sa, np.rint) if faulty else sa))


@fault("nibble-order")
def a_fp4_high_nibble_first(rng, faulty):
    """A's NVFP4 bytes were unpacked with the high half first."""
    p, _, _ = microscaled(rng, "b200", "e2m1", 9, 136, 512, {"split_k": 4}, nv=True)
    return p.call(p.run(a=p.a[:, np.arange(512) ^ faulty]))


@fault("nibble-order")
def weights_paired_along_n_exchanged(rng, faulty):
    """A byte held the codes of two columns, which came out exchanged. Scales and zeros stayed put."""
    p, _, _ = weight_only(rng, "mi300x", "f16", 5, 176, 512, 128)
    return p.call(p.run(b=p.b[:, np.arange(176) ^ faulty]))


@fault("nibble-order")
def word_of_weights_read_backward(rng, faulty):
    """The eight codes of a word, neighbours along k, were shifted out from the top."""
    p, _, _ = weight_only(rng, "h100", "bf16", 1, 320, 768, 32, {"warps_k": 2})
    return p.call(p.run(b=p.b[np.arange(768) ^ (7 * faulty)]))


@fault("nibble-order")
def awq_interleave_not_undone(rng, faulty):
    """A word held columns 0, 2, 4, 6, 1, 3, 5, 7, and its codes were taken in plain order."""
    p, _, _ = weight_only(rng, "sm89", "f16", 14, 192, 640, 128, {"split_k": 5})
    return p.call(p.run(b=p.b[:, within(192, [0, 2, 4, 6, 1, 3, 5, 7])] if faulty else None))


@fault("nibble-order")
def adjacent_codes_read_as_halves(rng, faulty):
    """A byte held elements 2j and 2j + 1 of a group of 64, and was read as j and j + 32."""
    p, _, _ = weight_only(rng, "gfx90a", "f16", 24, 88, 384, 64)
    return p.call(p.run(b=p.b[within(384, np.r_[0:64:2, 1:64:2])] if faulty else None))


@fault("nibble-order")
def mxfp4_weights_keep_the_fast_interleave(rng, faulty):
    """MXFP4 weights were widened in pairs i and i + 4 of a word, but had not been repacked for that."""
    a, b = normal(rng, "bf16", 11, 448), normal(rng, "e2m1", 448, 144, sd=2.5)
    s = power_of_two(scales(rng, 14, 144), np.rint)
    p = Product(a, b, "h100", "bf16", widen_b="bf16", scale_b=s)
    return p.call(p.run(b=b[within(448, [0, 4, 1, 5, 2, 6, 3, 7])] if faulty else b))


@fault("zero-point")
def eight_bit_zero_points_less_one(rng, faulty):
    """The loader took one from each 8-bit zero point, and the kernel never put it back."""
    p, _, z = weight_only(rng, "sm86", "f16", 10, 136, 512, 64, {"split_k": 4}, bits=8)
    return p.call(p.run(zero_b=z - np.uint8(faulty)))


@fault("zero-point")
def symmetric_kernel_on_asymmetric_weights(rng, faulty):
    """The kernel subtracted 8 in place of the stored zero points."""
    p, _, z = weight_only(rng, "h100", "bf16", 2, 264, 1024, 128, {"promote_every": 256})
    return p.call(p.run(zero_b=np.full_like(z, 8) if faulty else z))


@fault("zero-point")
def zero_points_of_one_group_throughout(rng, faulty):
    """The zero points were loaded once, so every group used those of the first."""
    p, _, z = weight_only(rng, "gfx1100", "f16", 37, 72, 384, 32)
    return p.call(p.run(zero_b=z[np.zeros(12, int)] if faulty else z))
