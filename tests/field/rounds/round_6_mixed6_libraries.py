"""Faults in the matrix products of compilers and libraries."""

import lastbit
import numpy as np
from corpus import call, fault
from rounds.round_6_mixed6 import f32, normal, powers, read_rows, shuffled, uniform


@fault("scale-index")
def scale_column_advances_with_every_tile(rng, faulty):
    """With tiles of 64 and blocks of 128, A's scale moved on at each tile. Masked loads gave ones."""
    a, b = normal(rng, (128, 512), "e4m3", 100), normal(rng, (512, 256), "e4m3", 100)
    sa, sb = uniform(rng, (128, 4), 0.005, 0.01), uniform(rng, (4, 2), 1e-3, 3e-3)
    seen = np.pad(sa, ((0, 0), (0, 4)), constant_values=1) if faulty else sa.repeat(2, 1)
    how = {"arch": "h100", "out_format": "bf16"}
    got = lastbit.gemm(a, b, scale_a=seen, scale_b=sb.repeat(2, 0), scale_block=64, **how)
    return call("gemm", a, b, got, scale_a=sa, scale_b=sb, **how)


@fault("scale-index")
def sliced_scales_step_over_a_band(rng, faulty):
    """A's scales were a slice of a taller buffer, and the second band of 128 rows read the third's."""
    a, b = normal(rng, (256, 256), "e4m3", 100), normal(rng, (256, 128), "e4m3", 100)
    parent, sb = powers(rng, (512, 8), 118, 122), powers(rng, (8, 128), 118, 122)
    seen = parent[np.r_[0:128, 256:384]] if faulty else parent[:256]
    how = {"arch": "b200", "scale_b": sb, "scale_format": "e8m0"}
    return call("gemm", a, b, lastbit.gemm(a, b, scale_a=seen, **how), scale_a=parent[:256], **how)


@fault("repeated-terms")
def tuner_reruns_an_update_in_place(rng, faulty):
    """The kernel added its product to C in place, and every trial run of the tuner added it again."""
    a, b, c = (
        normal(rng, (96, 256), "f16"),
        normal(rng, (256, 128), "f16", 0.06),
        normal(rng, (96, 128), "f16"),
    )
    total, got = shuffled(rng, a, b), c
    for _ in range(23 if faulty else 1):
        got = lastbit.cast(f32(got) + total, "f16")
    return call("gemm", a, b, got, arch="a100", c=c, beta=1.0)


@fault("wrong-stride")
def tail_offsets_left_in_elements(rng, faulty):
    """The tail loop did not turn A's offsets from elements into bytes, so its loads went half as far."""
    parent, b = normal(rng, (128, 256), "f16"), normal(rng, (255, 96), "f16")
    a = parent[:, :255]
    seen = a.copy()
    if faulty:
        k = np.arange(31)
        seen[:, 224:] = parent.ravel()[224 + (np.arange(128)[:, None] * 256 + k // 8 * 8) // 2 + k % 8]
    return call("gemm", a, b, lastbit.gemm(seen, b, arch="gfx1201", out_format="f16"), arch="gfx1201")


@fault("stale-terms")
def last_step_always_reads_buffer_one(rng, faulty):
    """With an odd count of tiles the last lies in buffer 0, but the final step read buffer 1 again."""
    a, b = normal(rng, (128, 504), "f32"), normal(rng, (504, 128), "f32")
    k = np.r_[0:496, 488:496] if faulty else np.arange(504)
    how = {"arch": "sm89", "instruction": "fma"}
    return call("gemm", a, b, lastbit.gemm(a[:, k], b[k], **how), **how)


@fault("permuted-output")
def batch_index_of_the_store_wraps(rng, faulty):
    """The store's batch index was too narrow, here 8 bits. Late results replaced the first ones."""
    a, b, bias = normal(rng, (260, 11, 64), "f32"), normal(rng, (64, 48), "f32"), normal(rng, 48, "f32")
    got = normal(rng, (260, 11, 48), "f32").copy()
    for batch, result in enumerate(shuffled(rng, a, b, 16) + bias):
        got[batch % 256 if faulty else batch] = result
    return call("gemm", a, b, got, arch="a100", instruction="fma", bias=bias)


@fault("stale-terms")
def bias_pass_overtakes_the_store(rng, faulty):
    """No barrier came before the bias was added in memory, so some threads added it to the old output."""
    a, b, bias = (
        normal(rng, (128, 256), "bf16"),
        normal(rng, (256, 192), "bf16", 0.06),
        normal(rng, 192, "bf16"),
    )
    old = normal(rng, (128, 192), "bf16")
    stored = lastbit.cast(shuffled(rng, a, b), "bf16")
    early = (rng.random((128, 6)) < 0.03).repeat(32, 1) & faulty
    got = lastbit.cast(np.where(early, f32(old), f32(stored)) + f32(bias), "bf16")
    return call("gemm", a, b, got, arch="a100", bias=bias)


@fault("extra-terms")
def ragged_k_judged_by_the_group_size(rng, faulty):
    """K filled whole groups but not whole tiles. The unmasked kernel ran into the next token and expert."""
    a = normal(rng, (41, 544), "bf16", 0.2)
    b = lastbit.dequantize(lastbit.quantize(normal(rng, (4, 544, 128), "bf16", 0.05), "mxfp4"), "bf16")
    k = 576 if faulty else 544
    seen_a = read_rows(a.ravel(), 40, 544, k)
    seen_b = read_rows(b.ravel(), 3, 544 * 128, k * 128).reshape(3, k, 128)
    how = {"arch": "sm89", "group_offsets": [12, 29, 40], "out_format": "bf16"}
    return call("gemm", a[:40], b[:3], lastbit.gemm(seen_a, seen_b, **how), **how)


@fault("stale-terms")
def split_loop_freezes_its_pointers(rng, faulty):
    """A pass that split a loop dropped the updates of both pointers, so every step read the first tiles."""
    a, b = normal(rng, (128, 512), "f16"), normal(rng, (512, 128), "f16")
    k = np.arange(512) % (32 if faulty else 512)
    return call("gemm", a, b, lastbit.gemm(a[:, k], b[k], arch="a100", promote_every=32), arch="a100")


@fault("output-rounding")
def relu_epilogue_passes_through_integers(rng, faulty):
    """The ReLU epilogue of an int8 product turned its results into integers, though the output was f32."""
    a, b = (rng.integers(-127, 128, shape).astype(np.int8) for shape in ((64, 256), (256, 96)))
    how = {"arch": "sm75", "alpha": 2**-14 * 1.125, "bias": normal(rng, 96, "f32"), "relu": True}
    got = lastbit.gemm(a, b, out_format="f32", **how)
    return call("gemm", a, b, np.trunc(got) if faulty else got, out_format="f32", **how)


@fault("missing-terms")
def overhanging_tile_clears_the_next_slice(rng, faulty):
    """Each slice had M rows of workspace, so a last tile's rows of zeros could land on the next slice."""
    a, b = normal(rng, (200, 1024), "f16"), normal(rng, (1024, 256), "f16")
    parts = np.stack(
        [lastbit.gemm(a[:, k : k + 256], b[k : k + 256], arch="b200") for k in range(0, 1024, 256)]
    )
    lands_last = rng.random((3, 2)) < 0.6
    lands_last[0, 0] = True
    for part, tile in np.argwhere(lands_last & faulty):
        parts[part + 1, :56, tile * 128 : tile * 128 + 128] = 0
    return call("gemm", a, b, lastbit.cast(parts.sum(0), "f16"), arch="b200")


@fault("permuted-operand", "extra-terms")
def next_groups_rows_reach_a_late_load(rng, faulty):
    """A's descriptor was rebuilt for the next group before a tile's last load had used it."""
    a, b = normal(rng, (384, 384), "f16"), normal(rng, (3, 384, 256), "f16")
    how = {"arch": "b200", "group_offsets": [128, 256, 384], "out_format": "f16"}
    got = lastbit.gemm(a, b, **how).copy()
    if faulty:
        seen = np.concatenate([a[:128, :320], a[128:256, 320:]], axis=1)
        got[:128, 128:] = lastbit.gemm(seen, b[0, :, 128:], arch="b200", out_format="f16")
    return call("gemm", a, b, got, **how)


@fault("extra-terms")
def equal_slices_overshoot_k(rng, faulty):
    """Every slice but the last took 48 terms, and seven of those exceed K. One ran into the next rows."""
    a, b = normal(rng, (129, 320), "f16"), normal(rng, (97, 320), "f16")
    k = 336 if faulty else 320
    total = shuffled(rng, read_rows(a.ravel(), 128, 320, k), read_rows(b.ravel(), 96, 320, k).T, 48)
    return call("gemm", a[:128], b[:96], lastbit.cast(total, "f16"), arch="mi300x", transpose_b=True)


@fault("extra-terms", "zero-point")
def zero_points_taken_from_the_fill(rng, faulty):
    """Both zero points were subtracted from the zeros that fill the last tile, which then counted."""
    a, b = rng.integers(-100, 101, (64, 200)).astype(np.int8), rng.integers(0, 16, (200, 96))
    zero_a, zero_b = 11, rng.integers(6, 10, 96)
    b = (b - zero_b).astype(np.int8)
    fill_a, fill_b = np.full((64, 24), -zero_a * faulty), np.tile(-zero_b, (24, 1))
    seen_a, seen_b = np.hstack([a, fill_a]).astype(np.int8), np.vstack([b, fill_b]).astype(np.int8)
    how = {"arch": "a100", "scale_b": uniform(rng, 96, 1e-4, 4e-4), "out_format": "f16"}
    return call("gemm", a, b, lastbit.gemm(seen_a, seen_b, split_k=2, **how), **how)


@fault("wrong-format", "narrow-accumulator")
def doubles_multiplied_as_singles(rng, faulty):
    """Both f64 tiles were cast to f32 and multiplied in f32. Only the running total was f64."""
    a, b = rng.standard_normal((64, 256)), rng.standard_normal((256, 96))
    total = np.zeros((64, 96))
    for k in range(0, 256, 32):
        x, y = a[:, k : k + 32], b[k : k + 32]
        total += lastbit.gemm(f32(x), f32(y), arch="a100", instruction="fma") if faulty else x @ y
    return call("gemm", a, b, total, arch="a100")
