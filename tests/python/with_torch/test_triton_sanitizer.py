"""Triton's idioms that look like faults and are none, beside the faults that they resemble."""

import inspect
import os

import lastbit as lb
import pytest
from lastbit import ptx

if os.environ.get("LASTBIT_REQUIRE_TORCH"):
    import triton
triton = pytest.importorskip("triton", reason="NOT CHECKED WITH triton: run tools/test_torch.sh")
tl = triton.language


@pytest.fixture(autouse=True)
def gpu(torch):
    with lb.triton.device("h100") as device:
        yield device


def expect_fault(kind, kernel, statements, launch):
    with pytest.raises(ptx.KernelError) as raised:
        launch()
    assert raised.value.kind == kind, raised.value
    lines, first = inspect.getsourcelines(kernel.fn)
    for statement in statements:
        (offset,) = [i for i, line in enumerate(lines) if statement in line]
        assert f"test_triton_sanitizer.py:{first + offset} " in str(raised.value)


@triton.jit
def add_under_lock(x, total, lock, LOCKS: tl.constexpr, UNLOCKS: tl.constexpr):
    at = tl.arange(0, 256)
    own = tl.load(x + tl.program_id(0) * 256 + at)
    if LOCKS:
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
    before = tl.load(total + at)
    tl.store(total + at, before + own)
    tl.debug_barrier()
    if UNLOCKS:
        tl.atomic_xchg(lock, 0)


def test_a_lock(torch):
    x = torch.arange(6 * 256).reshape(6, 256)

    def launch(locks, unlocks):
        total = torch.zeros(256, dtype=torch.int64)
        add_under_lock[(6,)](x, total, torch.zeros(1, dtype=torch.int32), locks, unlocks)
        return total

    assert torch.equal(launch(True, True), x.sum(0))
    expect_fault("race", add_under_lock, ["tl.store"], lambda: launch(False, True))
    expect_fault("deadlock", add_under_lock, ["atomic_cas"], lambda: launch(True, False))


@triton.jit
def rotate_in_place(x, N: tl.constexpr, SHIFT: tl.constexpr, WAITS: tl.constexpr):
    at = tl.arange(0, N)
    old = tl.load(x + (at + SHIFT) % N)
    if WAITS:
        tl.debug_barrier()
    tl.store(x + at, old + 1)


@pytest.mark.parametrize(("n", "shift", "waits"), [(16, 0, False), (128, 32, True)])
def test_an_update_in_place(torch, n, shift, waits):
    x = torch.arange(n, dtype=torch.float32)
    rotate_in_place[(1,)](x, n, shift, waits)
    assert torch.equal(x, torch.arange(n).roll(-shift) + 1.0)


def test_an_update_in_place_that_crosses_warps(torch):
    x = torch.arange(128, dtype=torch.float32)
    expect_fault(
        "race", rotate_in_place, ["tl.load", "tl.store"], lambda: rotate_in_place[(1,)](x, 128, 32, False)
    )


@triton.jit
def swap_pairs(x):
    at = tl.arange(0, 64)
    even, odd = tl.split(tl.reshape(tl.load(x + at), (32, 2)))
    tl.store(x + at, tl.interleave(odd, even))


@triton.jit
def add_a_later_one(x, SHIFT: tl.constexpr, STEP: tl.constexpr):
    at = tl.arange(0, 128)
    total = tl.load(x + at) + tl.load(x + SHIFT + STEP * at)
    tl.store(x + at, total)


def test_a_warp_may_overwrite_the_spare_copies_of_an_earlier_one(torch):
    x = torch.arange(64.0)
    swap_pairs[(1,)](x)
    assert x.tolist() == [i ^ 1 for i in range(64)]


@pytest.mark.parametrize(("shift", "step"), [(1, 1), (32, 1), (127, 0)])
def test_a_warp_may_not_overwrite_what_an_earlier_one_needs(torch, shift, step):
    x = torch.arange(160.0)
    expect_fault(
        "race", add_a_later_one, ["tl.load", "tl.store"], lambda: add_a_later_one[(1,)](x, shift, step)
    )


@triton.jit
def copy_from(x, out, start):
    at = tl.max_contiguous(tl.multiple_of(start + tl.arange(0, 512), 512), 512)
    tl.store(out + tl.arange(0, 512), tl.load(x + at))


def test_a_false_promise_of_alignment(torch):
    x, out = torch.zeros(1024), torch.zeros(512)
    expect_fault("misaligned", copy_from, ["tl.load"], lambda: copy_from[(1,)](x, out, 3))


@triton.jit
def statistics(x, out, counts, N: tl.constexpr):
    at = tl.arange(0, N)
    values = tl.load(x + at)
    tl.store(out + at, tl.cumsum(values, 0))
    tl.store(out + N + at, tl.sort(values))
    tl.store(out + 2 * N + at, tl.gather(values, N - 1 - at, 0))
    tl.store(out + 3 * N + at, tl.reshape(tl.trans(tl.reshape(values, (8, N // 8))), (N,)))
    tl.store(out + 4 * N, tl.argmax(values, 0))
    tl.atomic_add(counts + tl.arange(0, 16), tl.histogram(values, 16))


@pytest.mark.parametrize("n", [16, 256])
def test_scans_and_sorts_through_shared_memory(torch, n):
    x = torch.randint(0, 16, (n,), dtype=torch.int32, generator=torch.Generator().manual_seed(n))
    out, counts = torch.zeros(4 * n + 1, dtype=torch.int32), torch.zeros(16, dtype=torch.int32)
    statistics[(1,)](x, out, counts, n)
    wanted = [x.cumsum(0), x.sort()[0], x.flip(0), x.reshape(8, -1).T.flatten(), x.argmax()[None]]
    assert out.tolist() == torch.cat(wanted).tolist()
    assert counts.tolist() == x.bincount(minlength=16).tolist()


@triton.jit
def add_unless_first(x, total, state):
    at = tl.arange(0, 256)
    own = tl.load(x + tl.program_id(0) * 256 + at)
    while tl.atomic_cas(state, 0, 1) == 1:
        pass
    if tl.load(state + 1) == 0:
        tl.atomic_xchg(state + 1, 1)
    else:
        own += tl.load(total + at)
    tl.store(total + at, own)
    tl.debug_barrier()
    tl.atomic_xchg(state, 0)


def test_all_warps_look_at_a_flag_that_one_then_sets(torch):
    x, total = torch.arange(6 * 256).reshape(6, 256), torch.full((256,), 99)
    add_unless_first[(6,)](x, total, torch.zeros(2, dtype=torch.int32))
    assert torch.equal(total, x.sum(0))


@triton.jit
def join_moments(mean, squares, count, other_mean, other_squares, other_count):
    step, share = other_mean - mean, other_count / (count + other_count)
    return mean + step * share, squares + other_squares + step * step * count * share, count + other_count


@triton.jit
def variances(x, out):
    values = tl.load(x + tl.arange(0, 4)[:, None] * 16 + tl.arange(0, 16)[None, :])
    _, squares, count = tl.reduce((values, 0 * values, 0 * values + 1), 1, join_moments)
    tl.store(out + tl.arange(0, 4), squares / count)


def test_a_reduction_whose_rule_is_not_symmetric(torch, gpu):
    x, out = torch.randn(16, 4, 16, generator=torch.Generator().manual_seed(0)), torch.zeros(16, 4)
    for rows, results in zip(x, out, strict=True):
        variances[(1,)](rows, results, enable_fp_fusion=False)
    torch.testing.assert_close(out, x.var(2, correction=0))
    assert "atomic-order" in gpu.grade


@triton.jit
def squash_in_place(x):
    at = tl.arange(0, 16)
    tl.store(x + at, tl.extra.cuda.libdevice.tanh(tl.load(x + at)))


def test_warps_with_spare_copies_may_branch_on_them(torch):
    x = torch.linspace(-2, 2, 16)
    wanted = x.tanh()
    squash_in_place[(1,)](x)
    torch.testing.assert_close(x, wanted)
