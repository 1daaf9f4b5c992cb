"""Tensor maps and bulk copies. NumPy's slices say what a box holds."""

import lastbit as lb
import numpy as np
import pytest
from harness import RANDOM, assert_fault, run, wait_for, words
from lastbit import _core, ptx

TYPES = {"uint8": 0, "uint16": 1, "uint32": 2, "int32": 3, "float16": 6, "float32": 7}
LOAD = "cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes"
DONE = "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"


def aligned(values):
    memory = np.zeros(values.nbytes + 16, np.uint8)
    array = memory[-memory.ctypes.data % 16 :][: values.nbytes].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def mapped(tensor, box, swizzle=0, fill=0):
    axes = tensor.shape[::-1], tensor.strides[-2::-1], box[::-1]
    encoded = _core.encode_tensor_map(TYPES[tensor.dtype.name], tensor.ctypes.data, *axes, swizzle, fill)
    return {"threads": 32, "more": [encoded], "options": {"buffers": [tensor]}}


def swizzled(box, swizzle):
    """Its own inverse."""
    at = np.arange(box.nbytes)
    return np.ascontiguousarray(box).view(np.uint8).reshape(-1)[at ^ (at >> 7 & (1 << swizzle) - 1) << 4]


def coordinates(corner):
    return "{" + ", ".join(map(str, corner[::-1])) + "}"


def loading(size, copy, expected=None, waits=True):
    """The barrier lies after the bytes that are copied."""
    return f"""add.u32 %t1, %smem, {size}; @%first mbarrier.init.shared.b64 [%t1], 1; bar.sync 0;
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [%t1], {expected or size};
        @%first {copy}, [%t1];
        {wait_for("%t1") if waits else ""}"""


@pytest.mark.parametrize("swizzle", range(4))
@pytest.mark.parametrize("corner", [(16,), (-3, 8), (9, -8), (40, 0), (2, 7, 48), (1, -1, 0, 3, 8)])
def test_a_box_is_loaded_and_stored(corner, swizzle):
    rank = len(corner)
    tensor = aligned(RANDOM.integers(1, 65536, (2, 3, 3, 11, 72)[-rank:], np.uint16))[..., :69]
    box = (2, 2, 2, 6, 8 << swizzle)[-rank:]
    inside = np.ones(box, bool)
    indices = np.indices(box) + np.reshape(corner, (rank,) + (1,) * rank)
    for index, size in zip(indices, tensor.shape, strict=True):
        inside &= (index >= 0) & (index < size)
    want = np.zeros(box, np.uint16)
    want[inside] = tensor[tuple(indices[:, inside])]
    before, given = words(want.size // 2), mapped(tensor, box, swizzle)
    copy = f"{LOAD.format(rank)} [%smem], [%more0, {coordinates(corner)}]"
    assert (
        run("sm90", loading(want.nbytes, copy), before, 8, **given)["shared"] == swizzled(want, swizzle)
    ).all()

    store = f"""@%first cp.async.bulk.tensor.{rank}d.global.shared::cta.bulk_group
        [%more0, {coordinates(corner)}], [%smem]; {DONE}"""
    if min(corner) < 0:
        return assert_fault("out-of-bounds", "negative", "sm90", store, before, **given)
    want = tensor.copy()
    want[tuple(indices[:, inside])] = swizzled(before, swizzle).view(np.uint16).reshape(box)[inside]
    run("sm90", store, before, **given)
    assert (tensor == want).all()


def test_four_rows_are_gathered_with_nan_outside():
    tensor = aligned(RANDOM.standard_normal((9, 8), np.float32))
    copy = f"{LOAD.format(2)}.tile::gather4 [%smem], [%more0, {{0, 7, 2, 9, 2}}]"
    got = run("sm100", loading(128, copy), words(32), 8, **mapped(tensor, (1, 8), fill=1))["shared"]
    rows = got.view(np.float32).reshape(4, 8)
    assert (rows[[0, 1, 3]] == tensor[[7, 2, 2]]).all()
    assert np.isnan(rows[2]).all()


@pytest.mark.parametrize(
    ("operation", "dtype", "rule"),
    [
        ("add", "float32", np.add),
        ("add", "float16", np.add),
        ("min", "int32", np.minimum),
        ("xor", "uint32", np.bitwise_xor),
    ],
)
def test_reductions(operation, dtype, rule):
    old, new = (
        (1000 * RANDOM.standard_normal((2, 4, 16))).astype(np.int32 if "int" in dtype else dtype).view(dtype)
    )
    tensor = aligned(old)
    body = f"""@%first cp.reduce.async.bulk.tensor.2d.global.shared::cta.{operation}.tile.bulk_group
        [%more0, {{0, 0}}], [%smem]; {DONE}"""
    got = run("sm90", body, new, **mapped(tensor, (4, 16)))
    assert (tensor == rule(old, new)).all()
    assert got["run"].grade == ("atomic-order" if operation == "add" else "certain")


def test_plain_bytes_go_in_and_out():
    source, target = aligned(words(16)), aligned(words(16))
    want = target + source
    body = loading(
        64, "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%smem], [%more0], 64"
    )
    body += (
        f"@%first cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%more1], [%smem], 64; {DONE}"
    )
    run("sm90", body, words(16), 8, threads=32, more=[source, target])
    assert (target == want).all()


def test_a_multicast_reaches_each_block_of_its_mask():
    text = f""".version 8.0 .target sm_90a .address_size 64
        .entry k(.param .u64 from, .param .u64 to) {{
        .shared .align 16 .b8 data[16]; .shared .align 8 .b64 full;
        .reg .b32 %rank, %x; .reg .b64 %a; .reg .pred %p;
        mov.u32 %rank, %cluster_ctarank; mbarrier.init.shared.b64 [full], 1; st.shared.b32 [data + 4], 7;
        barrier.cluster.arrive; barrier.cluster.wait; ld.param.u64 %a, [from]; setp.eq.u32 %p, %rank, 1;
        @%p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
            [data], [%a], 16, [full], 13;
        @%p bra out; mbarrier.arrive.expect_tx.shared.b64 _, [full], 16; {wait_for("full")}
        out: ld.shared.b32 %x, [data + 4]; ld.param.u64 %a, [to]; mad.wide.u32 %a, %rank, 4, %a;
        st.global.b32 [%a], %x;
        barrier.cluster.arrive; barrier.cluster.wait; ret; }}"""
    out = np.zeros(4, np.uint32)
    ptx.Module(text, arch="sm90").launch("k", 4, 1, [aligned(np.uint32([4, 5, 6, 8])), out], cluster=4)
    assert out.tolist() == [5, 7, 5, 5]


def test_the_faults_of_a_copy():
    tensor = aligned(words(8, 8))
    given = {"shared": words(64), "spare": 8, **mapped(tensor, (8, 8))}
    copy = f"{LOAD.format(2)} [%smem], [%more0, {{0, 0}}]"
    assert_fault("race", "reads .* shared memory", "sm90", loading(256, copy, waits=False), **given)
    assert_fault("deadlock", "wait", "sm90", loading(256, copy, expected=512), **given)
    assert_fault("misaligned", "element 1", "sm90", loading(256, copy.replace("{0,", "{1,")), **given)
    assert_fault(
        "misaligned",
        "128",
        "sm90",
        loading(256, copy.replace("%smem", "%smem + 16")),
        **given | {"spare": 64},
    )
    assert_fault(
        "out-of-bounds",
        "reads 32 bytes",
        "sm90",
        loading(256, copy),
        **given | {"options": {"buffers": [tensor[:7]]}},
    )
    assert_fault(
        "illegal-instruction",
        "has 2",
        "sm90",
        loading(256, copy.replace("2d", "1d").replace("0, 0", "0")),
        **given,
    )
    store = "@%first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%more0, {0, 0}], [%smem];"
    assert_fault(
        "race",
        "writes .* shared memory",
        "sm90",
        f"{store} cp.async.bulk.commit_group; @%first st.shared.b32 [%smem], 1;",
        **given,
    )
    assert_fault(
        "uninitialized", "global memory", "sm90", store + DONE, **given | {"shared": words(60), "spare": 16}
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"address": 8}, "not a multiple of 16"),
        ({"strides": [40]}, "stride of 40 bytes"),
        ({"box": [8, 257]}, "from 1 to 256"),
        ({"box": [3, 8]}, "multiple of 16 bytes"),
        ({"sizes": [8, 0]}, "from 1 to 2\\^32"),
        ({"sizes": [8]}, "1 to 5 axes"),
        ({"box": [16, 8], "swizzle": 1}, "may not have more"),
        ({"swizzle": -1}, "swizzle is not modelled"),
        ({"type": 99}, "type is unknown"),
        ({"fill": 1}, "only with NaN"),
    ],
)
def test_a_map_that_the_driver_would_refuse(change, cause):
    fields = {
        "type": 2,
        "address": 4096,
        "sizes": [8, 8],
        "strides": [32],
        "box": [8, 8],
        "swizzle": 0,
        "fill": 0,
    }
    with pytest.raises(lb.InputError, match=cause):
        _core.encode_tensor_map(*(fields | change).values())
