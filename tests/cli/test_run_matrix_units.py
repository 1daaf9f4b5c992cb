"""One small product through TMA and each kind of matrix unit, so that the sanitizers see their code."""

from pathlib import Path

import numpy as np
import pytest

FIELDS = ["rank.b32 [%tile], 1", "elemtype.b32 [%tile], 6", "swizzle_mode.b32 [%tile], 1"]
FIELDS += ["global_address.b64 [%tile], %a", "global_stride.b64 [%tile], 0, 32"]
for axis, size in enumerate([16, 64]):
    FIELDS += [f"{name}.b32 [%tile], {axis}, {size}" for name in ("box_dim", "global_dim")]
    FIELDS += [f"element_stride.b32 [%tile], {axis}, 1"]
REPLACE = " ".join(f"@%first tensormap.replace.tile.shared::cta.b1024.{field};" for field in FIELDS)

# Each leaves the first 8 columns of A times its transpose in %d0 to %d3, as mma.sync lays them out.
PRODUCTS = {
    "sm120": """and.b32 %t, %x, 96; shr.u32 %t, %t, 1; and.b32 %u, %x, 15; add.u32 %t, %t, %u;
        bfe.u32 %u, %x, 4, 1; bfe.u32 %v, %x, 2, 1; xor.b32 %u, %u, %v; mad.lo.u32 %t, %t, 2, %u;
        mad.lo.u32 %t, %t, 16, %tile; ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0, %r1, %r2, %r3}, [%t];
        and.b32 %t, %t, 511; add.u32 %t, %t, %tile;
        ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r4, %r5, %r6, %r7}, [%t];
        mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%d0, %d1, %d2, %d3}, {%r0, %r1, %r2, %r3},
            {%r4, %r6}, {0, 0, 0, 0};""",
    "sm90": """or.b64 %w, %w, 0xc000001000010000;
        wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%d0, %d1, %d2, %d3}, %w, %w, 0, 1, 1, 0, 0;
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;""",
    "sm100": """or.b64 %w, %w, 0xc000401000010000;
        @%warp tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [columns], 32; bar.sync 0;
        ld.shared.b32 %t, [columns]; @%first tcgen05.mma.cta_group::1.kind::f16 [%t], %w, %w, 0x4020010, 0;
        @%first tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [full];
        summed: mbarrier.try_wait.parity.shared.b64 %p, [full], 1; @!%p bra summed;
        and.b32 %u, %x, 96; mad.lo.u32 %u, %u, 65536, %t;
        tcgen05.ld.sync.aligned.16x256b.x1.b32 {%d0, %d1, %d2, %d3}, [%u]; bar.sync 0;
        @%warp tcgen05.dealloc.cta_group::1.sync.aligned.b32 %t, 32;""",
}


@pytest.mark.parametrize("arch", PRODUCTS)
def test_a_tile_times_its_transpose(lastbit, arch):
    Path("k.ptx").write_text(f""".version 8.8 .target sm_{arch[2:]}a .address_size 64
        .global .align 128 .b8 map[128];
        .entry k(.param .u64 a, .param .u64 out) {{
        .shared .align 1024 .b8 tile[2048]; .shared .align 8 .b64 full; .shared .align 4 .b32 columns;
        .reg .b32 %x, %t, %u, %v, %tile, %d<4>, %r<8>; .reg .b64 %a, %w; .reg .pred %p, %first, %warp;
        mov.u32 %x, %tid.x; setp.eq.u32 %first, %x, 0; setp.lt.u32 %warp, %x, 32; mov.u32 %tile, tile;
        ld.param.u64 %a, [a]; mad.lo.u32 %t, %x, 4, %tile; @%warp st.shared.b32 [%t], 0; bar.warp.sync -1;
        {REPLACE} bar.warp.sync -1; mov.u64 %a, map;
        @%warp tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned
            [%a], [%tile], 128;
        @%first mbarrier.init.shared.b64 [full], 1; bar.sync 0;
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [full], 2048;
        @%first cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes
            [%tile], [%a, {{0, 0}}], [full];
        loaded: mbarrier.try_wait.parity.shared.b64 %p, [full], 0; @!%p bra loaded;
        shr.u32 %t, %tile, 4; cvt.u64.u32 %w, %t;
        {PRODUCTS[arch]}
        ld.param.u64 %a, [out]; mad.wide.u32 %a, %x, 16, %a; st.global.v4.b32 [%a], {{%d0, %d1, %d2, %d3}};
        ret; }}""")
    a = np.random.default_rng(1).integers(-9, 10, (64, 16))
    np.save("a.npy", a.astype(np.float16))
    lastbit.run(
        f"run k.ptx --arch {arch} --entry k --grid 1 --block 128 --arg in:a.npy --arg out:d.npy:f32:512"
    )
    got = np.load("d.npy").reshape(4, 8, 4, 2, 2).transpose(0, 3, 1, 2, 4).reshape(64, 8)
    assert (got == a @ a[:8].T).all()
