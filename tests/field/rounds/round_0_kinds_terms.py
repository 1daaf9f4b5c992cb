"""Other faults of the kinds in shared/field-cases: addresses, orders and terms."""

import numpy as np
from corpus import fault
from rounds.round_0_kinds import F32, dense, grouped, integers, narrow, normal, span, strided, within


@fault("wrong-stride")
def b_view_read_as_contiguous(rng, faulty):
    """B was the first 104 columns of a wider buffer, and its rows were read 104 apart."""
    width = int(rng.choice([112, 128, 160]))
    p, buffer = (
        dense(rng, "a100", "bf16", "bf16", 13, 104, 384, {"split_k": 3}),
        normal(rng, "bf16", 384, width, sd=0.25),
    )
    buffer[:, :104] = p.b
    return p.call(p.run(b=strided(buffer.ravel(), p.b.shape, (104 if faulty else width, 1))))


@fault("wrong-stride")
def batch_stride_of_a_uses_n(rng, faulty):
    """A's matrices were taken to lie M * N apart, and not M * K."""
    p = dense(rng, "gfx90a", "f16", "f16", 24, 80, 144, batch=(4,))
    return p.call(p.run(a=strided(p.a.ravel(), p.a.shape, (24 * (80 if faulty else 144), 144, 1))))


@fault("wrong-stride")
def output_rows_stored_at_a_padded_pitch(rng, faulty):
    """The output's leading dimension was rounded up to 8, although the tensor was contiguous."""
    p = integers(rng, "sm86", "s32", 50, 91, 256)
    flat = np.zeros(50 * 96, np.int32)
    flat[strided(np.arange(flat.size), (50, 91), (96 if faulty else 91, 1))] = p.run()
    return p.call(flat[: 50 * 91].reshape(50, 91))


def run_on(rng, p, fmt, extra):
    """Both operands with `extra` more terms, for a row-major A and B."""
    (m, k), n = p.a.shape, p.b.shape[1]
    flat = np.concatenate([p.a.ravel(), normal(rng, fmt, 64)])
    return strided(flat, (m, k + extra), (k, 1)), np.vstack([p.b, normal(rng, fmt, 64, n, sd=0.25)[:extra]])


@fault("extra-terms")
def tail_reads_beyond_a_row_major_b(rng, faulty):
    """The last tile of 32 was unmasked: A ran into its next row, and B into another tensor."""
    p = dense(rng, "sm75", "f16", "f32", 75, 56, 300, {"split_k": 2})
    return p.call(p.run(*run_on(rng, p, "f16", 20 * faulty)))


@fault("extra-terms")
def batched_tail_reads_the_next_matrix(rng, faulty):
    """K is 112 and the tile 128, so A ran into its next row and B into the batch's next matrix."""
    p = dense(rng, "h100", "e4m3", "bf16", 16, 72, 112, batch=(3,))
    a, b = (np.concatenate([x.ravel(), np.zeros(2048, x.dtype)]) for x in (p.a, p.b))
    k = 128 if faulty else 112
    return p.call(
        p.run(strided(a, (3, 16, k), (16 * 112, 112, 1)), strided(b, (3, k, 72), (112 * 72, 72, 1)))
    )


@fault("extra-terms")
def int8_vector_load_overruns_k(rng, faulty):
    """K-major int8 operands were loaded 16 at a time, so a few terms of the next rows were added."""
    k = 400 + int(rng.integers(4, 14))
    p = integers(rng, "gfx908", "s32", 6, 150, k)
    a, b = (np.concatenate([x.ravel(), np.zeros(16, np.int8)]) for x in (p.a, p.b.T))
    end = 416 if faulty else k
    return p.call(p.run(strided(a, (6, end), (k, 1)), strided(b, (end, 150), (1, k))))


@fault("stale-terms")
def sums_carry_down_the_rows(rng, faulty):
    """A persistent block took every second tile of 32 rows, and never cleared its accumulator."""
    p = dense(rng, "h100", "bf16", "bf16", 150, 72, 320, {"shuffle": 64})
    sums = p.run(out_format="f32")
    for row in range(64, 150 if faulty else 0):
        sums[row] += sums[row - 64]
    return p.call(narrow(sums, "bf16"))


@fault("stale-terms")
def sums_carry_through_the_batch(rng, faulty):
    """The accumulator was cleared outside the loop over the batch."""
    p = dense(rng, "gfx1201", "f16", "f32", 8, 100, 192, batch=(5,))
    got = p.run()
    for i in range(1, 5 if faulty else 0):
        got[i] = p.run(p.a[i], p.b[i], acc_init=got[i - 1])
    return p.call(got)


@fault("stale-terms")
def one_tile_starts_from_its_neighbour(rng, faulty):
    """With two accumulators in turn, one tile missed its clearing and held the sums of two tiles before."""
    p = dense(rng, "b200", "e4m3", "f16", 128, 320, 512, {"promote_every": 128})
    i, j, sums = rng.integers(2), rng.integers(2, 5), p.run(out_format="f32")
    if faulty:
        sums[span(i, 64), span(j, 64)] += sums[span(i, 64), span(j - 2, 64)]
    return p.call(narrow(sums, "f16"))


def stale(size, tile, step, lag):
    k = np.arange(size)
    return k - tile * lag * (k // tile == step)


@fault("stale-terms")
def one_warp_reads_an_old_a_stage(rng, faulty):
    """In three warp tiles, one step of 32 read the A tile of three steps earlier."""
    p = dense(rng, "sm86", "f16", "f16", 96, 192, 544, {"split_k": 2})
    got = p.run()
    for tile in rng.choice(9, 3, replace=False):
        where = span(tile // 3, 32), span(tile % 3, 64)
        got[where] = p.run(a=p.a[:, stale(544, 32, rng.integers(3, 10), 3 * faulty)])[where]
    return p.call(got)


@fault("stale-terms")
def decode_block_reads_an_old_weight_stage(rng, faulty):
    """One block of 128 columns read B's stage of four steps earlier, once."""
    p = dense(rng, "h100", "e4m3", "bf16", 4, 640, 1536, {"promote_every": 128})
    got, columns = p.run(), span(rng.integers(5), 128)
    got[:, columns] = p.run(b=p.b[stale(1536, 128, rng.integers(4, 12), 4 * faulty)])[:, columns]
    return p.call(got)


@fault("stale-terms")
def stage_overwritten_in_one_matrix(rng, faulty):
    """In one tile of one matrix, the producer refilled B's stage with the tile of two steps later."""
    p = dense(rng, "gfx90a", "bf16", "f32", 64, 128, 256, batch=(3,))
    got, where = p.run(), (rng.integers(3), span(rng.integers(2), 32), span(rng.integers(4), 32))
    got[where] = p.run(b=p.b[:, stale(256, 16, rng.integers(14), -2 * faulty)])[where]
    return p.call(got)


@fault("stale-terms")
def last_step_does_not_wait(rng, faulty):
    """The last step of 32 read both operands before they landed, and got those of two steps earlier."""
    p = dense(rng, "a100", "bf16", "f32", 41, 120, 736, {"shuffle": 32})
    k = stale(736, 32, 22, 2 * faulty)
    return p.call(p.run(p.a[:, k], p.b[k]))


@fault("stale-terms")
def int8_stage_of_a_is_stale_everywhere(rng, faulty):
    """A barrier's phase was wrong once, so one step of 128 read the A tile before."""
    p = integers(rng, "h100", "s32", 16, 200, 1152)
    return p.call(p.run(a=p.a[:, stale(1152, 128, rng.integers(1, 9), faulty)]))


@fault("stale-terms")
def experts_read_an_old_stage(rng, faulty):
    """In a grouped product, one step of 64 read both tiles of five steps earlier."""
    p = grouped(rng, "b200", "bf16", "bf16", [9, 9, 40, 58], 96, 768)
    k = stale(768, 64, rng.integers(5, 12), 5 * faulty)
    return p.call(p.run(p.a[:, k], p.b[:, k]))


@fault("stale-terms")
def a_pointer_never_advances(rng, faulty):
    """Every step of 32 read A's first tile."""
    p = dense(rng, "gfx1100", "f16", "f16", 1, 300, 424)
    return p.call(p.run(a=p.a[:, np.arange(424) % 32] if faulty else None))


@fault("stale-terms")
def neither_pointer_advances_in_a_slice(rng, faulty):
    """Each of two slices summed its own first tile of 128 four times."""
    p, k = dense(rng, "sm89", "e5m2", "f16", 48, 88, 1024, {"split_k": 2}), np.arange(1024)
    k = k // 512 * 512 + k % 128 if faulty else k
    return p.call(p.run(p.a[:, k], p.b[k]))


@fault("stale-terms")
def b_ring_is_never_refilled(rng, faulty):
    """B's three stages of 16 were loaded by the prologue only, and the loop went round them."""
    p = dense(rng, "sm70", "f16", "f32", 30, 64, 208, {"promote_every": 64}, batch=(2,))
    return p.call(p.run(b=p.b[:, np.arange(208) % 48] if faulty else None))


@fault("permuted-output")
def column_blocks_rotated(rng, faulty):
    """Three blocks of 32 columns were each stored in the next one's place."""
    p = dense(rng, "mi300x", "bf16", "bf16", 11, 256, 448, {"split_k": 7})
    blocks, three = np.arange(256).reshape(8, 32), rng.choice(8, 3, replace=False)
    blocks[three] = blocks[np.roll(three, int(faulty))]
    return p.call(p.run()[:, blocks.ravel()])


@fault("permuted-output")
def tile_coordinates_exchanged(rng, faulty):
    """The tile computed for (i, j) was stored at (j, i)."""
    p = integers(rng, "sm89", "s32", 144, 144, 160)
    got = p.run()
    return p.call(got.reshape(3, 48, 3, 48).transpose(2, 1, 0, 3).reshape(144, 144) if faulty else got)


@fault("permuted-output")
def batch_and_head_exchanged_in_the_store(rng, faulty):
    """The matrices were stored with the head as the slower index."""
    p = dense(rng, "sm120", "f16", "f16", 20, 40, 128, {"warps_k": 2}, batch=(2, 3))
    got = p.run()
    return p.call(got.swapaxes(0, 1).reshape(got.shape) if faulty else got)


@fault("permuted-output")
def accumulator_rows_interleaved(rng, faulty):
    """A lane's rows r and r + 8 were stored as rows 2r and 2r + 1."""
    p = dense(rng, "sm86", "bf16", "f32", 48, 77, 264, {"shuffle": 32})
    return p.call(p.run()[within(48, np.arange(16).reshape(2, 8).T.ravel()) if faulty else slice(None)])


@fault("permuted-output")
def middle_registers_exchanged(rng, faulty):
    """In each 16 by 8 fragment, c1 and c2 were stored in each other's place."""
    p = dense(rng, "a100", "f16", "f16", 32, 104, 352)
    got = p.run()
    return p.call(got.reshape(2, 2, 8, 52, 2).swapaxes(1, 4).reshape(32, 104) if faulty else got)


@fault("permuted-output")
def epilogue_swizzle_not_undone(rng, faulty):
    """The output was staged with chunks of 8 columns XORed by the row, and copied out plainly."""
    p, (r, c) = (
        dense(rng, "h100", "e4m3", "bf16", 43, 128, 384, {"promote_every": 128}),
        np.indices((43, 128)),
    )
    return p.call(p.run()[r, c ^ (r % 8 * 8 * faulty)])


@fault("permuted-operand")
def b_fragment_takes_k_in_fours(rng, faulty):
    """Each lane loaded four consecutive k of B, where the unit wants two pairs that lie 8 apart."""
    p = dense(rng, "sm89", "bf16", "bf16", 15, 136, 480, {"split_k": 3})
    order = np.arange(16).reshape(4, 2, 2).swapaxes(0, 1).ravel()
    return p.call(p.run(b=p.b[within(480, order)] if faulty else None))


@fault("permuted-operand")
def a_is_read_without_its_swizzle(rng, faulty):
    """A's chunks of 16 bytes were stored XORed by the row, and read plainly."""
    p, (r, k) = integers(rng, "h100", "s32", 60, 72, 384), np.indices((60, 384))
    return p.call(p.run(a=p.a[r, k ^ (r % 8 * 16 * faulty)]))


@fault("permuted-operand")
def a_quadrants_loaded_in_row_order(rng, faulty):
    """The second and third 8 by 8 matrices of each A fragment were exchanged."""
    p = dense(rng, "a100", "f16", "f32", 32, 56, 256, {"promote_every": 64}, batch=(2,))
    a = p.a.reshape(2, 2, 2, 8, 16, 2, 8).swapaxes(2, 5).reshape(p.a.shape)
    return p.call(p.run(a=a if faulty else None))


@fault("narrow-accumulator")
def int8_steps_added_in_f32(rng, faulty):
    """Each instruction's integer sum was added to an f32 total, which passed 2^24."""
    p = integers(rng, "sm86", "s32", 9, 72, 6144)
    p.a, p.b = (rng.integers(40, 128, x.shape, dtype=np.int8) for x in (p.a, p.b))
    total = np.zeros((9, 72), F32 if faulty else np.int32)
    for i in range(192):
        total += p.run(p.a[:, span(i, 32)], p.b[span(i, 32)]).astype(total.dtype)
    return p.call(total.astype(np.int32))


@fault("narrow-accumulator")
def int8_sum_wraps_at_16_bits(rng, faulty):
    """The running integer sum was a short."""
    p = integers(rng, "gfx1100", "s32", 3, 210, 352)
    return p.call(p.run().astype(np.int16 if faulty else np.int32).astype(np.int32))


@fault("narrow-accumulator")
def running_sum_has_the_output_type(rng, faulty):
    """The running sum was rounded to bf16 after every k tile."""
    p, tile = dense(rng, "mi300x", "bf16", "bf16", 27, 60, 1184, batch=(2,)), int(rng.choice([32, 64]))
    total = np.zeros((2, 27, 60), F32)
    for i in range(-(-1184 // tile)):
        total += p.run(p.a[..., span(i, tile)], p.b[:, span(i, tile)], out_format="f32")
        total = narrow(total, "bf16" if faulty else "f32").astype(F32)
    return p.call(narrow(total, "bf16"))
