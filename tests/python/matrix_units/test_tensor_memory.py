"""tcgen05, held against `gemm`. The tests with Triton add its block-scaled kinds and its swizzles."""

import lastbit as lb
import numpy as np
import pytest
from harness import RANDOM, assert_fault, descriptor, run, vector, wait_for, words
from lastbit import ptx

ONE = "tcgen05.{}.cta_group::1"
STORED = "tcgen05.wait::st.sync.aligned; bar.sync 0;"


def with_memory(body, at):
    """%t2 is the address of 64 columns, %t3 that of the warp's lanes of them, and %t1 that of a barrier."""
    return f"""add.u32 %t1, %smem, {at}; setp.lt.u32 %p, %thread, 32;
        @%first mbarrier.init.shared.b64 [%t1], 1;
        @%p {ONE.format("alloc")}.sync.aligned.shared::cta.b32 [%t1 + 8], 64; bar.sync 0;
        ld.shared.b32 %t2, [%t1 + 8]; and.b32 %t3, %thread, 96; mad.lo.u32 %t3, %t3, 65536, %t2;
        {body}
        bar.sync 0; setp.lt.u32 %p, %thread, 32; @%p {ONE.format("dealloc")}.sync.aligned.b32 %t2, 64;"""


def core_matrices(matrix):
    """Rows of 32 bytes without a swizzle: 8 rows by 16 bytes, then the other 16, then the next 8 rows."""
    return np.ascontiguousarray(matrix).view(np.uint8).reshape(-1, 8, 2, 16).swapaxes(1, 2).reshape(-1)


def product(kind, fields, stores=STORED, waits=True, adds=1, a="%w0", before=""):
    layout = 1 << 46 | 16 << 32 | 8 << 16
    body = f"""tcgen05.st.sync.aligned.32x32b.x16.b32 [%t3], {vector("d", 16)}; {stores}
        {descriptor("%w0", 0, layout)} {descriptor("%w1", 4096, layout)} {before}
        @%first {ONE.format("mma")}.kind::{kind} [%t2], {a}, %w1, {fields | 2 << 17 | 8 << 24}, {adds};
        @%first {ONE.format("commit")}.mbarrier::arrive::one.shared::cluster.b64 [%t1];
        {wait_for("%t1") if waits else ""}
        tcgen05.ld.sync.aligned.32x32b.x16.b32 {vector("d", 16)}, [%t3]; tcgen05.wait::ld.sync.aligned;"""
    return with_memory(body, 4608)


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize(
    ("kind", "fields", "a", "b", "total"),
    [
        ("f16", 1 << 4, "f16", "f16", "f32"),
        ("f16", 0, "f16", "f16", "f16"),
        ("f16", 1 << 4 | 1 << 7 | 1 << 10 | 1 << 14, "bf16", "bf16", "f32"),
        ("tf32", 1 << 4 | 2 << 7 | 2 << 10, "tf32", "tf32", "f32"),
        ("f8f6f4", 1 << 4 | 1 << 10, "e4m3", "e5m2", "f32"),
        ("i8", 2 << 4 | 1 << 7 | 1 << 10, "s8", "s8", "s32"),
    ],
)
def test_a_product_equals_gemm(kind, fields, a, b, total, copied):
    depth = {"f16": 16, "tf32": 8}.get(kind, 32)
    left, right, c = (
        lb.cast(9 * RANDOM.standard_normal(shape), format)
        for shape, format in [((128, depth), a), ((16, depth), b), ((128, 16), total)]
    )
    copy = (
        {"a": "[%t2 + 32]", "before": f"@%first {ONE.format('cp')}.128x256b [%t2 + 32], %w0;"}
        if copied
        else {}
    )
    memory = np.concatenate([core_matrices(left), core_matrices(right)])
    got = run("sm100", product(kind, fields, **copy), memory, 16, d=c.view(f"u{c.itemsize}"))
    want = lb.gemm(
        left,
        (-right if fields >> 14 else right).T,
        acc_init=c,
        arch="sm100",
        a_format=a,
        b_format=b,
        acc_format=total,
        out_format=total,
    )
    assert (got["d"] == want.view(f"u{c.itemsize}")).all()
    assert got["run"].evidence[0].startswith(f"sm100.tcgen05.{total}.{a}.{b}")


@pytest.mark.parametrize(
    ("shape", "count", "place"),
    [
        # From the figures of the PTX ISA, as (lane, column) of register r in thread t.
        ("16x64b.x4", 4, lambda t, r: (8 * (t & 1) + (t >> 2), 2 * r + (t >> 1 & 1))),
        ("16x128b.x2", 4, lambda t, r: (8 * (r & 1) + (t >> 2), 4 * (r >> 1) + (t & 3))),
        ("16x256b.x2", 8, lambda t, r: (8 * (r >> 1 & 1) + (t >> 2), 8 * (r >> 2) + 2 * (t & 3) + (r & 1))),
    ],
)
def test_the_shapes_of_a_load(shape, count, place):
    memory = words(32, 16)
    body = f"""tcgen05.st.sync.aligned.32x32b.x16.b32 [%t3], {vector("a", 16)}; {STORED}
        tcgen05.ld.sync.aligned.{shape}.b32 {vector("d", count)}, [%t3 + {16 << 16}];"""
    got = run("sm100", with_memory(body, 16), spare=16, a=memory, d=words(32, count))
    assert (got["d"] == memory[16:][place(*np.indices((32, count)))]).all()


@pytest.mark.parametrize("rows", [128, 64])
def test_a_pair_of_blocks_shares_b(rows):
    """Each block has its own rows of A and half of B. With 64 rows, the halves of D lie in other lanes."""
    a, b = RANDOM.standard_normal((2, 128, 16)).astype("f2"), RANDOM.standard_normal((2, 16, 16)).astype("f2")
    memory = np.stack([np.concatenate([core_matrices(a[i]), core_matrices(b[i])]) for i in range(2)])
    layout, width, meet = (
        1 << 46 | 16 << 32 | 8 << 16,
        rows // 4,
        "barrier.cluster.arrive; barrier.cluster.wait;",
    )
    stores = " ".join(f"st.global.b32 [%a + {4 * i}], %d{i};" for i in range(width))
    text = f""".version 8.8 .target sm_100a .address_size 64
        .entry k(.param .u64 from, .param .u64 to) {{
        .shared .align 128 .b8 tiles[4608]; .shared .align 8 .b64 full, done, columns;
        .reg .b32 %x, %rank, %smem, %t<4>, %d<32>; .reg .b64 %a, %w<2>; .reg .pred %first, %warp, %leads;
        mov.u32 %x, %tid.x; mov.u32 %rank, %cluster_ctarank; mov.u32 %smem, tiles; ld.param.u64 %a, [from];
        setp.eq.u32 %first, %x, 0; setp.lt.u32 %warp, %x, 32; setp.eq.and.u32 %leads, %rank, 0, %first;
        @%first mbarrier.init.shared.b64 [full], 1; @%first mbarrier.init.shared.b64 [done], 1;
        @%warp tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [columns], 32; bar.sync 0;
        mad.wide.u32 %a, %rank, 4608, %a; @%first mbarrier.arrive.expect_tx.shared.b64 _, [full], 4608;
        @%first cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [tiles], [%a], 4608, [full];
        {wait_for("full")} {meet} ld.shared.b32 %t2, [columns];
        {descriptor("%w0", 0, layout)} {descriptor("%w1", 4096, layout)}
        @%leads tcgen05.mma.cta_group::2.kind::f16 [%t2], %w0, %w1, {16 | 4 << 17 | rows << 21}, 0;
        @%leads tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64
            [done], 3;
        {wait_for("done")} and.b32 %t3, %x, 96; mad.lo.u32 %t3, %t3, 65536, %t2;
        tcgen05.ld.sync.aligned.32x32b.x{width}.b32 {vector("d", width)}, [%t3];
        ld.param.u64 %a, [to]; mad.lo.u32 %x, %rank, 128, %x; mad.wide.u32 %a, %x, {4 * width}, %a; {stores}
        {meet} @%warp tcgen05.dealloc.cta_group::2.sync.aligned.b32 %t2, 32; ret; }}"""
    got = np.zeros((2, 128, width), np.float32)
    ptx.Module(text, arch="sm100").launch("k", 2, 128, [memory, got], cluster=2)
    want = lb.gemm(a[:, :rows], b.reshape(32, 16).T, arch="sm100", out_format="f32")
    assert got.tobytes() == (want if rows == 128 else np.hstack(np.split(want, 2, axis=2))).tobytes()


def test_the_faults_of_tensor_memory():
    given = {"shared": np.zeros(4608, np.uint8), "spare": 16, "d": words(128, 16)}
    good = product("f16", 16)
    assert_fault(
        "race", "tensor memory, and no wait .* write", "sm100", product("f16", 16, waits=False), **given
    )
    assert_fault(
        "race", "writes column 0 of tensor memory", "sm100", product("f16", 16, stores="bar.sync 0;"), **given
    )
    unwritten = good.replace("x16.b32 [%t3]", "x16.b32 [%t3 + 16]")
    assert_fault("uninitialized", "global memory", "sm100", unwritten, **given)
    assert not run(
        "sm100",
        unwritten.replace(", 1;\n        @%first tcgen05.commit", ", 0;\n@%first tcgen05.commit"),
        **given,
    )["d"].any()
    assert_fault("out-of-bounds", "column 64", "sm100", good.replace("[%t2]", "[%t2 + 56]"), **given)
    assert_fault("out-of-bounds", "may touch lanes", "sm100", good.replace("[%t3]", "[%t2]"), **given)
    assert_fault("illegal-instruction", "sparse", "sm100", product("f16", 16 | 4), **given)
    with pytest.raises(lb.InputError, match="only sm100"):
        run("sm120", good, **given)
