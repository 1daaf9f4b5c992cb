"""Kernels that nvcc compiles: sound ones raise no fault, and planted faults are reported at their lines."""

import math
import re
import struct

import numpy as np
import pytest
from lastbit import ptx
from ptx_kernels import HERE, compiled, marked, needs_nvcc

pytestmark = needs_nvcc
either_thread_count = pytest.mark.parametrize("threads", [1, 3])


def launch(*arguments, **options):
    return compiled("sound_kernels.cu").launch(*arguments, **options)


def ints(count):
    return np.zeros(count, np.int32)


def test_a_reduction_in_dynamic_shared_memory():
    x, sums = np.arange(1000, dtype=np.int32), ints(4)
    assert launch("block_sums", 4, 256, [x, sums, np.int32(1000)], shared=1024).grade == "certain"
    assert sums.tolist() == [x[i : i + 256].sum() for i in range(0, 1000, 256)]


def test_unwritten_words_that_are_dropped_are_no_fault():
    x = np.random.default_rng(0).standard_normal((37, 21)).astype(np.float16)
    y = np.zeros((21, 37), np.float16)
    launch("transpose", (2, 3), (16, 16), [x, y, 37, 21])
    np.testing.assert_array_equal(y, x.T)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_atomics_come_in_one_order_on_any_number_of_threads(threads):
    x, total = np.random.default_rng(1).standard_normal(200 * 64).astype(np.float32), np.zeros(1, np.float32)
    run = launch("float_total", 200, 64, [x, total], threads=threads)
    assert total[0] == np.cumsum(x)[-1]
    assert run.grade == "atomic-order"
    assert re.search(r"sound_kernels.cu:\d+$", run.dependences[0].place)


@either_thread_count
def test_blocks_pass_on_data_by_fences_and_atomics(threads):
    total = ints(1)
    launch("last_block_sums", 20, 96, [ints(20 * 96), ints(1), total], threads=threads)
    assert total[0] == 96 * sum(range(20))
    launch("locked_count", 5, 64, [ints(1), count := ints(1)], threads=threads)
    assert count[0] == 5 * 64
    launch("grid_barrier", 50, 64, [ints(50), ints(1), out := ints(50)], threads=threads)
    assert out.tolist() == [*range(2, 51), 1]


def test_calls_pointers_to_functions_and_variables():
    def collatz(n):
        return [n] if n == 1 else [n, *collatz(3 * n + 1 if n % 2 else n // 2)]

    out = ints(3 * 40 + 1)
    launch("calls", 1, 40, [out])
    for t, row in enumerate(out[:-1].reshape(40, 3).tolist()):
        path = collatz(t + 1)
        steps = len(path) - 1
        assert row == [
            steps + 1000 * max(path),
            (t * t if t % 2 else 2 * t) + [2, 3, 5, 7][t % 4],
            steps % 16,
        ]
    before = out[-1]
    launch("calls", 1, 40, [out])
    assert out[-1] == before + 1


def test_the_library_of_functions_with_pointers_in_a_struct():
    x, y = np.linspace(0.1, 4, 64).astype(np.float32).astype(np.float64), np.zeros((64, 8))
    job = struct.pack("PfP", x.ctypes.data, 2.0**20, y.ctypes.data)
    launch("mathematics", 1, 64, [job], buffers=[x, y])
    np.testing.assert_allclose(y.T[:4], [np.sin(x * 1e12), np.exp(x), x**1.7, np.log(x) / np.sqrt(x)], 1e-15)
    singles = [np.sin(x * 2**20), [math.erf(v) for v in x], x ** float(np.float32(1.7)), np.tanh(x)]
    np.testing.assert_allclose(y.T[4:], singles, 4e-7)
    with pytest.raises(ptx.KernelError, match=r"out-of-bounds at .* writes 8 bytes"):
        launch("mathematics", 1, 64, [job], buffers=[x])


@either_thread_count
def test_printing_follows_the_blocks(threads):
    assert launch("greet", 5, 32, [], threads=threads).output == "".join(
        f"block {i}:  1.50 text 10000000000%\n" for i in range(5)
    )


def test_pipelines():
    x, out = np.arange(5 * 64 * 4, dtype=np.int32).reshape(5, 64, 4), ints(64)
    launch("pipelined_sum", 1, 64, [x, out, 5])
    np.testing.assert_array_equal(out, x[:, ::-1, 3].sum(0))
    launch("producer_and_consumer", 1, 64, [out := ints(32), 9])
    assert out.tolist() == [36 * (63 - t) for t in range(32)]


@either_thread_count
def test_blocks_of_a_cluster_read_each_other(threads):
    launch("neighbours", 8, 64, [out := ints(8 * 64)], threads=threads)
    assert out.tolist() == [(b // 4 * 4 + (b + 1) % 4) * 100 + 63 - t for b in range(8) for t in range(64)]


def test_an_asynchronous_reduction_ends_with_its_barrier():
    launch("total_in_a_neighbour", 2, 64, [out := ints(2), True])
    assert out.tolist() == [64_000 + sum(range(64)), sum(range(64))]
    with pytest.raises(ptx.KernelError, match=r"race at .*red\.async"):
        launch("total_in_a_neighbour", 2, 64, [out, False])


def test_cooperative_groups():
    launch("wide_tiles", 1, 128, [out := ints(128)])
    assert out.tolist() == [40] * 64 + [104] * 64


def test_threads_that_have_exited_hold_up_no_barrier():
    launch("early_return", 1, 96, [out := ints(40)])
    assert out.tolist() == list(range(95, 55, -1))


FAULTS = {
    "reads_past_the_end": (
        "out-of-bounds",
        "(63,0,0) of block (1,0,0) reads 4 bytes at byte 512 of argument 0",
    ),
    "writes_before_the_start": ("out-of-bounds", "(0,0,0) of block (0,0,0) writes 4 bytes at byte -4 of"),
    "follows_a_wild_pointer": ("out-of-bounds", "0x1000, which lies in no argument"),
    "overruns_shared": ("out-of-bounds", "(60,0,0) of block (0,0,0) writes 4 bytes at byte 240 of shared"),
    "overruns_in_a_helper": ("out-of-bounds", "thread (0,0,0) of block (1,0,0)"),
    "loads_a_crooked_vector": ("misaligned", "thread (1,0,0) of block (0,0,0) reads 16 bytes at byte 4"),
    "lacks_a_barrier": ("race", "byte 128 of shared words, which thread (31,0,0) of block (0,0,0) read"),
    "overwrites_too_soon": ("race", "no barrier lies between"),
    "lanes_collide": ("race", "in the same instruction"),
    "blocks_collide": ("race", "no release and acquire order the two blocks"),
    "shifts_in_place": ("race", "no barrier lies between"),
    "lacks_a_fence": ("race", "which thread (0,0,0) of block (0,0,0) wrote"),
    "reads_a_sum_too_soon": ("race", "no barrier lies between"),
    "lacks_a_wait": ("race", "no wait for it"),
    "sums_unwritten_words": ("uninitialized", "(44,0,0) of block (0,0,0), the value reaches global memory"),
    "branches_on_an_unwritten_word": (
        "uninitialized",
        "(63,0,0) of block (0,0,0), the value decides a branch",
    ),
    "counts_from_nothing": ("uninitialized", "reaches global memory"),
    "waits_at_two_barriers": ("deadlock", "thread (32,0,0) of block (0,0,0) and 31 more"),
    "waits_for_a_flag": ("deadlock", "ld.volatile"),
    "expects_too_many": ("deadlock", "mbarrier.try_wait"),
    "asserts": ("trap", "thread (6,0,0) of block (1,0,0) fails the assertion `x[ID] != 70`"),
    "overruns_into_a_neighbour": ("out-of-bounds", "at byte 240 of shared first, which has 240 bytes"),
    "underruns_into_a_neighbour": ("out-of-bounds", "at byte -4 of shared second"),
    "overruns_a_local_array": ("out-of-bounds", "(8,0,0) of block (0,0,0) writes 4 bytes at a place outside"),
    "counts_in_an_unwritten_local_array": ("uninitialized", "reads local memory that nothing has written"),
    "chooses_by_an_unwritten_word": ("uninitialized", "(63,0,0) of block (0,0,0), the value"),
    "counts_past_the_end": ("out-of-bounds", "(63,0,0) of block (1,0,0)"),
    "takes_a_ticket_in_two_steps": ("race", "byte 0 of argument 1"),
    "reads_what_it_has_freed": ("out-of-bounds", "reads 4 bytes at a place in the heap"),
    "overruns_what_it_has_allocated": ("out-of-bounds", "(4,0,0) of block (0,0,0) writes 4 bytes at a place"),
    "recurses_for_ever": ("out-of-bounds", "overflows its stack"),
    "leaves_its_neighbour": ("race", "that block has ended"),
    "shuffles_with_absent_lanes": ("deadlock", "thread (0,0,0) of block (0,0,0) and 15 more"),
    "takes_a_count_for_a_barrier": ("race", "of shared words"),
    "sums_with_lanes_that_have_left": ("uninitialized", "reads a lane that has exited"),
    "counts_for_ever": ("step-limit", "100,000 warp instructions"),
}


@pytest.mark.parametrize(("threads", "flag"), [(1, "-lineinfo"), (3, "-lineinfo"), (1, "-G")])
@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_reported_at_its_line(name, threads, flag):
    source = "faulty_kernels.cu"
    memory = np.arange(-64, 256 + 128, dtype=np.int32)
    x, y = memory[64:192], memory[256:384]
    y[:] = 0
    before = memory.copy()
    with pytest.raises(ptx.KernelError) as raised:
        compiled(source, "90", flag).launch(name, 2, 64, [x, y], threads=threads, max_steps=100_000)
    kind, words = FAULTS[name]
    message = str(raised.value)
    assert raised.value.kind == kind, message
    assert words in message
    for mark in re.findall(rf"// ({name}(?: other)?)\n", (HERE / source).read_text()):
        if (mark, flag) != ("overruns_in_a_helper other", "-G"):  # Nothing is inlined there.
            assert re.search(rf"{marked(source, mark)}\b", message), message
    x[:], y[:] = before[64:192], 0
    np.testing.assert_array_equal(memory, before)


def test_every_planted_fault_is_run():
    assert set(compiled("faulty_kernels.cu", "90", "-lineinfo").entries) == set(FAULTS)
