"""What a module accepts and refuses, and how a launch ends."""

import contextlib
import math
import pickle
import signal

import numpy as np
import pytest
from lastbit import InputError, ptx
from ptx_kernels import HERE, kernel, run


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("frobnicate.b32 %r0;", "line 3 of the PTX: cannot run 'frobnicate.b32': the instruction is unknown"),
        (
            "add.quick.s32 %r0, %r1, %r2;",
            "line 3 of the PTX: cannot run 'add.quick.s32': '.quick' is unknown",
        ),
        ("CALL k;", "opcodes are in lower case"),
        ("add.s32 %r0, %r1;", "needs more than 2 operands"),
        ("add.s32 %r0, %r1, %r2, %r3;", "takes 3 operands, not 4"),
        ("add.s32 %r0, %r1, %r9;", "'%r9' is not a declared register"),
        ("add.s64 %d0, %d1, %r1;", "'%r1' is a register of 32 bits, which does not fit .s64"),
        ("add.s32 7, %r1, %r2;", "a result must be one register"),
        ("add.f32 %r0, %r1, 1;", "an integer stands where a float must"),
        ("cvt.f16.f32 %h0, %r1;", "needs a rounding mode"),
        ("ld.global.v4.b32 {%r0, %r1}, [%p0];", "needs 4 registers"),
        ("elect.sync _|%q0, -1;", "needs sm90 or later, and this is sm80"),
        ("{ L: } bra L;", "there is no label 'L'"),
        ("mov.b32 %r0, 99999999999999999999;", "is not a number of 64 bits"),
        ("mov.b32 %r0, 1 / 0;", "divided by zero"),
        ("mov.b32 %r0, " + "(" * 100, "nest more than 64 deep"),
        ("{" * 100, "nest more than 64 deep"),
        (".shared .b8 s[4096][4096][4096];", "more than 256 MiB"),
        (".local .b8 s[600000]; mov.u64 %d0, s;", "does not fit"),
        ("/* ", "never closed"),
        ("mov.b32 %r0, 1", "expected ';'"),
    ],
)
def test_bad_text_is_refused_by_name_and_line(body, words):
    with pytest.raises(InputError, match=r"line \d of the PTX") as raised:
        ptx.Module(kernel("\n" + body), "a100")
    assert words in str(raised.value)
    assert not isinstance(raised.value, ptx.KernelError)


def test_rare_declarations_and_recursion():
    out = np.zeros((21, 2), np.uint64)
    ptx.Module((HERE / "declarations.ptx").read_text()).launch("k", 1, 21, [out])
    assert out.tolist() == [[math.factorial(t), 6] for t in range(21)]


def test_a_number_as_an_argument():
    store = ".func f(.reg .u64 to, .reg .f32 value) { st.global.f32 [to], value; }"
    run("call f, (%p0, 1.5);", [x := np.zeros(1, np.float32)], before=store)
    assert x[0] == 1.5


def test_undefined_functions_are_refused():
    with pytest.raises(InputError, match="'cudaLaunchDevice' is not defined"):
        ptx.Module(kernel("call cudaLaunchDevice;", before=".extern .func cudaLaunchDevice();"))


def test_a_full_heap_gives_null_until_something_is_freed():
    declared = ".extern .func (.param .b64 p) malloc(.param .b64 n); .extern .func free(.param .b64 p);"
    take = "mov.u64 %d0, 5000000; call (%d{0}), malloc, (%d0); st.global.u64 [%p0+{0}*8], %d{0};"
    body = take.format(1) + take.format(2) + "call free, (%d1);" + take.format(3)
    run(body, [out := np.zeros(4, np.uint64)], block=1, before=declared)
    assert (out != 0).tolist() == [False, True, False, True]
    with pytest.raises(ptx.KernelError, match="frees what"):
        run(body + "call free, (%d3); call free, (%d3);", [out], block=1, before=declared)


@pytest.mark.parametrize(("barrier", "grade"), [("", "atomic-order"), ("bar.sync 0;", "certain")])
def test_volatile_words_that_warps_share_in_no_order_lower_the_grade(barrier, grade):
    body = f"""mad.wide.u32 %d0, %t, 4, %p0; st.volatile.u32 [%d0], %t; {barrier}
        xor.b32 %r0, %t, 32; mad.wide.u32 %d0, %r0, 4, %p0; ld.volatile.u32 %r0, [%d0];"""
    assert run(body, [np.zeros(64, np.uint32)], block=64).grade == grade


@pytest.mark.parametrize(("use", "is_fault"), [("", False), ("add.u32 %r1, %r1, 1;", True)])
@pytest.mark.parametrize("space", ["shared", "local"])
def test_the_padding_of_a_struct_may_be_copied(space, use, is_fault):
    body = f""".{space} .align 8 .b8 s[8]; st.{space}.u32 [s], 7; ld.{space}.v2.u32 {{%r0, %r1}}, [s];
        {use} st.global.v2.u32 [%p0], {{%r0, %r1}};"""
    with pytest.raises(ptx.KernelError, match=f"reads {space}") if is_fault else contextlib.nullcontext():
        run(body, [x := np.zeros(2, np.uint32)], block=1)
        assert x[0] == 7


@pytest.mark.parametrize(("target", "arch"), [("sm_90", "a100"), ("sm_90a", "b200"), ("sm_100f", "sm120")])
def test_a_target_must_suit_the_gpu(target, arch):
    with pytest.raises(InputError, match=f"PTX for {target} does not run on"):
        ptx.Module(kernel("").replace("sm_70", target), arch)


def test_every_part_of_a_text_is_read_or_refused():
    text = kernel(
        "L: @!%q0 ld.global.v2.b32 {%r0, _}, [%p0+-8]; call f, ();",
        before='.file 1 "a" .const .b8 c[] = {1}; .func f() {}',
    )
    ptx.Module(text)
    for length in range(len(text)):
        with pytest.raises(InputError):
            ptx.Module(text[:length])


def test_scopes_numbers_and_vectors():
    x = np.zeros(4, np.uint32)
    body = """.reg .v4 .b32 v; mov.b32 %r0, 0x10U; mov.b32 v.x, 010;
        mov.f32 v.z, -1.5e+1; mov.b32 v.w, WARP_SZ * 2 + 0b1;
        { .reg.b32 %r0; mov.b32 %r0, 1; bra L; trap; L: }
        { bra L; trap; L: mov.b32 v.y, %r0; } st.v4.b32 [%p0], v;"""
    run(body, [x])
    assert x.tolist() == [8, 16, np.float32(-15).view(np.uint32), 65]


@pytest.mark.parametrize(
    ("locations", "place"),
    [
        (".loc 1 7 2\n", "/home/k.py:7 "),
        (".loc 1 7 2\n// begin inline asm\n.loc 1 8 2\n", "/home/k.py:7 "),
        (
            ".loc 1 7 2\n.loc 2 90 1, function_name f, inlined_at 1 7 2\n"
            ".loc 2 50 1, function_name f, inlined_at 2 90 1\n",
            "/home/k.py:7 ",
        ),
        (".loc 2 50 1 // standard.py:50:1 @[ standard.py:90:1 @[ k.py:7:2 ] ]\n", "/home/k.py:7 "),
        (".loc 1 3 1, function_name f, inlined_at 1 7 2\n", "/home/k.py:3 (inlined at /home/k.py:7) "),
    ],
)
def test_a_fault_names_the_users_own_line(locations, place):
    with pytest.raises(ptx.KernelError) as raised:
        run(locations + "trap;", [], before='.file 1 "/home/k.py" .file 2 "/lib/triton/language/standard.py"')
    assert str(raised.value).startswith(f"trap at {place}(trap)")
    assert pickle.loads(pickle.dumps(raised.value)).kind == "trap"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"entry": "other"}, "no entry 'other'; choose from k"),
        ({"args": []}, "takes 1 arguments, not 0"),
        ({"args": [np.int32(1)]}, "a value of 4 bytes, but p0 is a .u64 of 8"),
        ({"args": [2**64]}, "does not fit a .u64"),
        ({"block": (64, 32)}, "more than the 1024 threads"),
        ({"block": 0}, "is not allowed"),
        ({"grid": (1, 65536)}, "is not allowed"),
        ({"grid": (2**31 - 1, 65535, 65535)}, "warps"),
        ({"shared": 228 * 1024}, "do not fit"),
        ({"grid": 3, "cluster": 2}, "whole clusters"),
    ],
)
def test_a_launch_must_fit(change, words):
    with pytest.raises(InputError, match=words):
        ptx.Module(kernel("trap;")).launch(**{"entry": "k", "grid": 1, "block": 1, "args": [None]} | change)


def test_an_empty_grid_runs_nothing():
    assert run("trap;", [], grid=(3, 0)).steps == 0


def test_a_pointer_reaches_its_storage_and_no_further():
    x = np.arange(8, dtype=np.int32)
    body = "ld.global.u32 %r0, [%p0+-4]; st.global.u32 [%p0], %r0;"
    run(body, [ptx.Pointer(x, 16)], block=1)
    assert x[4] == 3
    with pytest.raises(ptx.KernelError, match="byte -4 of view"):
        run(body, [ptx.Pointer(x[4:], name="view")], block=1)
    x.flags.writeable = False
    with pytest.raises(ptx.KernelError, match="read-only"):
        run(body, [ptx.Pointer(x, 16)], block=1)


def test_overlapping_arguments_race_with_each_other():
    x = np.zeros(8, np.int32)
    body = "setp.eq.u32 %q0, %i, 0; @%q0 st.u32 [%p0+16], 1; @!%q0 st.u32 [%p1], 2;"
    with pytest.raises(ptx.KernelError, match="race"):
        run(body, [x, x[4:]], grid=2, block=1)
    run(body, [x, x[4:]], grid=2, block=1, check=False, threads=1)
    assert x[4] == 2


@pytest.mark.parametrize("threads", [1, 3])
def test_equal_stores_and_neighbouring_bytes_are_no_race(threads):
    same, bytes_ = np.zeros(1, np.int32), np.zeros(99, np.uint8)
    body = """st.u32 [%p0], 7; ld.u32 %r0, [%p0]; mad.wide.u32 %p1, %i, 1, %p1;
        add.u32 %r0, %r0, %i; st.u8 [%p1], %r0;"""
    run(body, [same, bytes_], grid=33, block=3, threads=threads)
    assert bytes_.tolist() == list(range(7, 106))


def scattered(seed):
    """Each thread's accesses, of which there are few enough for the shadow to keep them all."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 4, 8], 4).tolist()
    strides = [size * int(rng.choice([1, 2, 4])) for size in sizes]
    starts = [int(rng.integers(0, 48 // size)) * size for size in sizes]
    return list(zip(rng.choice(["st", "st", "ld"], 4), sizes, strides, starts, strict=True))


def test_races_on_single_bytes_name_both_threads():
    """Three lanes of block 0 make three accesses, and then one lane of block 1 makes one."""
    outcomes = set()
    for seed in range(600):
        *earlier, later = scattered(seed)
        body = "setp.eq.u32 %q0, %i, 3; setp.lt.u32 %q1, %i, 3;"
        for i, (kind, size, stride, start) in enumerate([*earlier, later]):
            operands = [
                f"[%d0+{start}]",
                f"{0x0101010101010101 * (i + 1) % 2 ** (8 * size)}" if kind == "st" else "%d1",
            ]
            body += f"\n mad.wide.u32 %d0, %t, {stride}, %p0; @%q{int(i < 3)} {kind}.b{8 * size} "
            body += ", ".join(operands if kind == "st" else operands[::-1]) + ";"
        rivals = {
            f"thread ({lane},0,0) of block (0,0,0) {'wrote' if kind == 'st' else 'read'} at line {i + 3} "
            for i, (kind, size, stride, start) in enumerate(earlier)
            for lane in range(3)
            if "st" in (kind, later[0]) and -size < start + lane * stride - later[3] < later[1]
        }
        try:
            run(body, [np.zeros(256, np.uint8)], grid=2, block=3, threads=1)
            assert not rivals, body
        except ptx.KernelError as error:
            assert any(rival in str(error) for rival in rivals), (body, error)
        outcomes.add(bool(rivals))
    assert outcomes == {False, True}


@pytest.mark.parametrize("waits", [True, False])
def test_a_neighbour_stores_and_reports_to_an_mbarrier(waits):
    body = """.shared .align 16 .b8 s[32]; .reg .b128 answer;
        mbarrier.init.shared.b64 [s+24], 1; barrier.cluster.arrive; barrier.cluster.wait;
        xor.b32 %r0, %cluster_ctarank, 1; mapa.shared::cluster.u32 %r1, s, %r0; add.u32 %r0, %i, 70;
        st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r1+16], %r0, [%r1+24];
        clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [s], [s+24];
        mbarrier.arrive.expect_tx.shared.b64 %d0, [s+24], 20;"""
    body += "L: mbarrier.test_wait.shared.b64 %q0, [s+24], %d0; @!%q0 bra L;" * waits
    body += """ld.shared.u32 %r2, [s+16]; ld.shared.b128 answer, [s];
        clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %q1, answer;
        mad.wide.u32 %p0, %i, 4, %p0; @!%q1 st.u32 [%p0], %r2;"""
    out = np.zeros(4, np.int32)
    with contextlib.nullcontext() if waits else pytest.raises(ptx.KernelError, match="no wait for it"):
        run(body, [out], grid=4, block=1, cluster=2)
        assert out.tolist() == [71, 70, 73, 72]


ENDLESS = "L: add.u64 %d0, %d0, 1; bra L;"


def test_an_endless_loop_ends_at_the_limit():
    with pytest.raises(ptx.KernelError, match="100,000 warp instructions") as raised:
        run(ENDLESS, [], grid=5, max_steps=100_000)
    assert raised.value.kind == "step-limit"
    with pytest.raises(ptx.KernelError, match="deadlock"):
        run("L: bra L;", [])


@pytest.mark.parametrize("body", [ENDLESS, "setp.eq.u32 %q0, %i, 0; @%q0 ret;" + ENDLESS])
def test_a_signal_ends_a_launch(body):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            run(body, [], grid=2, block=1, threads=2, max_steps=2**60)
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_many_shared_arrays_stay_apart():
    body = "".join(
        f".shared .align 4 .b8 s{i}[{4 + 4 * i}]; st.shared.u32 [s{i}+{4 * i}], {i};" for i in range(40)
    )
    body += "".join(
        f"ld.shared.u32 %r0, [s{i}+{4 * i}]; st.global.u32 [%p0+{4 * i}], %r0;" for i in range(40)
    )
    run(body, [out := np.zeros(40, np.uint32)], block=1)
    assert out.tolist() == list(range(40))
