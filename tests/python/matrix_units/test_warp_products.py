"""mma, wmma, wgmma and the moves. `lastbit.warp` judges them, one instruction at a time."""

import lastbit as lb
import ml_dtypes
import numpy as np
import pytest
from harness import RANDOM, assert_fault, descriptor, run, tame, vector, words
from lastbit import warp

F16 = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
WAIT = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"


def modelled(lastbit, arch, opcode):
    for name in lastbit.run(f"layout --arch {arch}").stdout.split():
        try:
            if name.startswith(opcode):
                yield name, warp.Mma(arch, name)
        except lb.InputError:
            with pytest.raises(lb.InputError, match=name):
                run(arch, f"{name} %d0;", d=words(32, 1))


def filled(mma, operand, format, wild=False):
    shape = mma.layout(operand).lanes, mma.layout(operand).registers
    return words(*shape) if wild else tame(shape, format)


def assert_mma(arch, name, mma, wild):
    unit = mma.unit
    files = {"a": filled(mma, "A", unit.a_format, wild), "b": filled(mma, "B", unit.b_format, wild)}
    files |= {"c": filled(mma, "C", unit.acc_format, wild), "d": filled(mma, "D", "s32")}
    operands = [vector(n, files[n].shape[1] // (2 if unit.a_format == "f64" else 1)) for n in "dabc"]
    more = {}
    if ".sp" in name:
        files["e"] = RANDOM.choice([0x4E4E4E4E, 0xE44EE44E], (32, 1)).astype(np.uint32)
        operands += ["%e0, 0"]
        more |= {"metadata": files["e"]}
    if "block_scale" in name:
        files["s"] = tame((32, 2), "ue4m3" if name.endswith("ue4m3") else "e8m0")
        byte = 0 if "4X" in name else 2
        operands += [f"%s0, {{{byte}, 1}}, %s1, {{0, 3}}"]
        more |= {"scale_a": files["s"][:, :1], "scale_a_byte_id": byte, "scale_a_thread_id": 1}
        more |= {"scale_b": files["s"][:, 1:], "scale_b_thread_id": 3}
    got = run(arch, f"{name} {', '.join(operands)};", wide="abcd" if unit.a_format == "f64" else "", **files)
    assert (got["d"] == mma(files["a"], files["b"], files["c"], **more)).all(), name
    assert got["run"].evidence[0].startswith(unit.name)


@pytest.mark.parametrize("arch", ["sm70", "sm75", "sm80", "sm89", "sm90", "sm120"])
def test_every_form_of_mma(lastbit, arch):
    forms = list(modelled(lastbit, arch, "mma"))
    assert len(forms) >= 2
    for name, mma in forms:
        assert_mma(arch, name, mma, wild=False)
        assert_mma(arch, name, mma, wild=True)


@pytest.mark.parametrize(
    "rest",
    [
        "m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e3m2.f32",
        "m16n8k32.row.col.kind::mxf8f6f4.block_scale.f32.e5m2.e2m1.f32.ue8m0",
        "m16n8k32.row.col.satfinite.s32.u8.s8.s32",
        "m8n8k4.col.row.f32.f16.f16.f16",
        "m8n8k4.row.col.rz.f64.f64.f64.f64",
    ],
)
def test_mixed_formats_and_modifiers(rest):
    name = f"mma.sync.aligned.{rest}"
    assert_mma("sm120", name, warp.Mma("sm120", name), wild=True)


@pytest.mark.parametrize("seed", range(12))
def test_the_queue_keeps_the_meaning_of_any_program(seed):
    """Chains that fork, sums that are read midway or serve as factors, and registers that are overwritten."""
    random = np.random.default_rng(seed)
    names = [F16, "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"]
    units = {name: warp.Mma("sm80", name) for name in names}
    files = {"f": tame((32, 12), "f16"), "s": tame((32, 20), "f32")}
    want, lines = {name: file.copy() for name, file in files.items()}, []
    for _ in range(60):
        if random.random() < 0.12:
            (to, i), (source, j) = [(n, random.integers(12)) for n in random.permutation(["s", "f"])]
            lines.append(f"and.b32 %{to}{i}, %{source}{j}, 0xb7ffb7ff;")
            want[to][:, i] = want[source][:, j] & 0xB7FFB7FF
            continue
        name = names[random.random() < 0.1]
        size = 4 if name == F16 else 2
        a, b = random.integers(2) * 4, 8 + random.integers(2) * 2
        c = random.integers(5) * 4 if random.random() < 0.9 else random.integers(17)
        d = c if random.random() < 0.6 else random.integers(5) * 4
        operands = vector("s", 4, d), vector("f", size, a), vector("f", size // 2, b), vector("s", 4, c)
        lines.append(f"{name} {', '.join(operands)};")
        f, s = want["f"], want["s"]
        s[:, d : d + 4] = units[name](f[:, a : a + size], f[:, b : b + size // 2], s[:, c : c + 4])
    got = run("sm80", "\n".join(lines), **files)
    assert (got["s"] == want["s"]).all()
    assert (got["f"] == want["f"]).all()


def test_a_chain_may_outgrow_the_queue():
    a, b, steps = tame((32, 4), "f16"), tame((32, 2), "f16"), 3000
    body = f"""mov.b32 %t0, 0; more: xor.b32 %a0, %a0, %t0;
        {F16} {vector("d", 4)}, {vector("a", 4)}, {vector("b", 2)}, {vector("d", 4)};
        xor.b32 %a0, %a0, %t0; add.u32 %t0, %t0, 1; setp.lt.u32 %p, %t0, {steps}; @%p bra more;"""
    mma, want = warp.Mma("sm80", F16), np.zeros((32, 4), np.uint32)
    got = run("sm80", body, a=a, b=b, d=want)
    for step in range(steps):
        want = mma(a ^ np.uint32([step, 0, 0, 0]), b, want)
    assert (got["d"] == want).all()


def test_all_lanes_must_take_part():
    body = f"@!%first {F16} {vector('d', 4)}, {vector('d', 4)}, {vector('d', 2)}, {vector('d', 4)};"
    assert_fault("illegal-instruction", "without lane 0", "sm80", body, d=words(32, 4))
    with pytest.raises(lb.InputError, match="A has 3 registers, and this form takes 4"):
        run(
            "sm80",
            body.replace(f"{vector('d', 4)}, {vector('d', 2)}", f"{vector('d', 3)}, {vector('d', 2)}"),
            d=words(32, 4),
        )


@pytest.mark.parametrize("stored", [0, 2])
def test_an_unwritten_row_of_a_spoils_only_its_row_of_the_result(stored):
    addresses = np.uint32([16 * (lane % 8) + 128 * (lane // 8 % 2) for lane in range(32)])[:, None]
    body = f"""add.u32 %t0, %smem, %x0; ldmatrix.sync.aligned.m8n8.x4.shared.b16 {vector("a", 4)}, [%t0];
        {F16} {vector("a", 4)}, {vector("a", 4)}, {vector("b", 2)}, {vector("b", 4)};
        mov.b32 %x0, %a{stored};"""
    given = {"shared": tame((32,), "f16"), "spare": 128, "results": "x", "x": addresses}
    given |= {"a": words(32, 4), "b": tame((32, 4), "f16")}
    if stored == 0:
        assert (run("sm80", body, **given)["x"] != addresses).all()
    else:
        assert_fault("uninitialized", "global memory", "sm80", body, **given)


@pytest.mark.parametrize("padding_of_b", [0, 0x8000_8000, 0x3C00])
def test_an_unwritten_part_of_k_spoils_the_result_unless_it_meets_zeros(padding_of_b):
    addresses = np.uint32([16 * (lane % 8) + 128 * (lane // 16) for lane in range(32)])[:, None]
    body = f"""add.u32 %t0, %smem, %x0; ldmatrix.sync.aligned.m8n8.x4.shared.b16 {vector("a", 4)}, [%t0];
        {F16} {vector("d", 4)}, {vector("a", 4)}, {vector("b", 2)}, {vector("d", 4)};"""
    given = {"shared": tame((32,), "f16"), "spare": 128, "results": "d", "x": addresses}
    given |= {"a": words(32, 4), "b": tame((32, 2), "f16"), "d": np.zeros((32, 4))}
    given["b"][:, 1] = padding_of_b
    if padding_of_b == 0x3C00:
        assert_fault("uninitialized", "global memory", "sm80", body, **given)
    else:
        assert run("sm80", body, **given)["d"].all()


@pytest.mark.parametrize("form", ["x1", "x2", "x4", "x1.trans", "x2.trans", "x4.trans"])
def test_ldmatrix_and_stmatrix(form):
    count, memory = int(form[1]), words(256)
    addresses = (16 * RANDOM.permutation(64)[:32]).astype(np.uint32)[:, None]
    load, store = (f"{opcode}.sync.aligned.m8n8.{form}.shared.b16" for opcode in ("ldmatrix", "stmatrix"))
    given = {"shared": memory, "x": addresses, "d": words(32, count)}
    got = run("sm90", f"add.u32 %t0, %smem, %x0; {load} {vector('d', count)}, [%t0];", **given)
    assert (got["d"] == warp.Move("sm90", load).load(memory, addresses[:, 0])).all()
    got = run("sm90", f"add.u32 %t0, %smem, %x0; {store} [%t0], {vector('d', count)};", **given)
    warp.Move("sm90", store).store(memory, addresses[:, 0], given["d"])
    assert got["shared"].tobytes() == memory.tobytes()


def test_movmatrix_and_the_moves_of_bytes():
    a, rows = words(32, 1), words(16, 4).view(np.uint8)
    got = run("sm80", "movmatrix.sync.aligned.m8n8.trans.b16 %a0, %a0;", a=a)["a"]
    assert (got.view(np.uint16).reshape(8, 8) == a.view(np.uint16).reshape(8, 8).T).all()
    start = "mad.lo.u32 %t0, %thread, 16, %smem;"
    got = run(
        "sm100",
        f"{start} ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {vector('d', 2)}, [%t0];",
        rows,
        d=words(32, 2),
    )
    assert (got["d"].T.copy().view(np.uint8).reshape(16, 16) == rows.T).all()
    got = run(
        "sm100", f"{start} ldmatrix.sync.aligned.m8n16.x1.shared.b8x16.b4x16_p64 {{%d0}}, [%t0];", rows, d=a
    )
    assert (
        got["d"].view(np.uint8).reshape(8, 8, 2) == np.dstack([rows[:8, :8] & 15, rows[:8, :8] >> 4])
    ).all()


def test_a_bad_address_of_ldmatrix_names_its_lane():
    body = "add.u32 %t0, %smem, %x0; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%x0}, [%t0];"
    for offset, kind in [(8, "misaligned"), (4096, "out-of-bounds")]:
        assert_fault(kind, "thread .*5", "sm80", body, words(64), x=offset * (np.arange(32) == 5)[:, None])
        run("sm80", body, words(64), x=offset * (np.arange(32) == 8)[:, None])


WMMA_TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "tf32": np.float32, "f32": np.float32}
WMMA_TYPES |= {"s8": np.int8, "s32": np.int32, "f64": np.float64}
WMMA_FORMS = [
    *[(shape, *types) for shape in [(16, 16, 16), (32, 8, 16), (8, 32, 16)]
      for types in [("f16", "f32"), ("f16", "f16"), ("bf16", "f32"), ("s8", "s32")]],
    ((16, 16, 8), "tf32", "f32"),
    ((8, 8, 4), "f64", "f64"),
]  # fmt: skip


@pytest.mark.parametrize("order", ["row", "col"])
@pytest.mark.parametrize(("shape", "factor", "total"), WMMA_FORMS)
def test_wmma_equals_gemm(shape, factor, total, order):
    (m, n, k), name = shape, "m{}n{}k{}".format(*shape)
    memory = [(9 * RANDOM.standard_normal((32, 32))).astype(WMMA_TYPES[t]) for t in (factor, factor, total)]
    a, b, c = (x if order == "row" else x.T for x in memory)
    want = c.copy()
    want[:m, :n] = lb.gemm(
        a[:m, :k],
        b[:k, :n],
        acc_init=c[:m, :n],
        arch="sm80",
        instruction=f"wmma.{name}",
        acc_format=total,
        out_format=total,
        **({"tf32": "truncate"} if factor == "tf32" else {}),
    )
    bits = 64 if factor == "f64" else 32
    counts = [
        8 * size * x.itemsize // 32 // bits for size, x in zip((m * k, k * n, m * n), memory, strict=True)
    ]
    counts[:2] = [8, 8] if factor == "f16" else counts[:2]
    x, y, z = (vector(letter, count) for letter, count in zip("xyz", counts, strict=True))
    types = f"{total}.{total}" if factor == "f16" else f"{total}.{factor}.{factor}.{total}"
    body = f""".reg .b{bits} %x<8>, %y<8>, %z<8>;
        wmma.load.a.sync.aligned.{order}.{name}.global.{factor} {x}, [%more0], 32;
        wmma.load.b.sync.aligned.{order}.{name}.{factor} {y}, [%more1], 32;
        wmma.load.c.sync.aligned.{order}.{name}.global.{total} {z}, [%more2], 32;
        wmma.mma.sync.aligned.{order}.{order}.{name}.{types} {z}, {x}, {y}, {z};
        wmma.store.d.sync.aligned.{order}.{name}.global.{total} [%more2], {z}, 32;"""
    run("sm80", body, threads=32, more=memory)
    assert c.tobytes() == want.tobytes()


def assert_wgmma(name, mma, swizzle, a_in_registers=False, transposed=False, negated=False, adds=1):
    unit, width = mma.unit, [16, 128, 64, 32][swizzle]
    memory = np.concatenate([tame((2048,), unit.a_format), tame((2048,), unit.b_format)])
    fields = swizzle << 62 | (8 * width >> 4) << 32 | (max(16 * width, 1024) >> 4) << 16
    files = {"d": filled(mma, "D", unit.acc_format), "a": filled(mma, "A", unit.a_format)}
    immediates = [adds] + ([] if unit.acc_format == "s32" else [-1 if negated else 1, 1])
    immediates += [int(transposed)] * (2 - a_in_registers) if unit.a_format in ("f16", "bf16") else []
    body = f"""{descriptor("%w0", 0, fields)} {descriptor("%w1", 8192, fields)} wgmma.fence.sync.aligned;
        {name} {vector("d", files["d"].shape[1])}, {vector("a", 4) if a_in_registers else "%w0"}, %w1,
        {", ".join(map(str, immediates))}; {WAIT}"""
    want = mma(
        files["a"] if a_in_registers else None, None, files["d"] if adds else None, shared=memory,
        a_descriptor=None if a_in_registers else fields, b_descriptor=fields | 8192 >> 4,
        transpose_a=transposed and not a_in_registers, transpose_b=transposed, negate_a=negated,
    )  # fmt: skip
    assert (run("sm90", body, memory, **files)["d"] == want).all(), body


def test_every_form_of_wgmma(lastbit):
    forms = list(modelled(lastbit, "sm90", "wgmma"))
    assert len(forms) >= 8
    for i, (name, mma) in enumerate(forms):
        assert_wgmma(name, mma, i % 4)
        assert_wgmma(name, mma, 1, a_in_registers=True, negated=mma.unit.acc_format != "s32", adds=0)


@pytest.mark.parametrize("swizzle", range(4))
@pytest.mark.parametrize("transposed", [False, True])
def test_the_tiles_of_wgmma(swizzle, transposed):
    name = "wgmma.mma_async.sync.aligned.m64n40k16.f32.bf16.bf16"
    assert_wgmma(name, warp.Mma("sm90", name), swizzle, transposed=transposed, negated=True)


@pytest.mark.parametrize("pending", [0, 1])
def test_the_factors_of_wgmma_are_in_use_until_the_wait(pending):
    """No barrier is needed, since an instruction completes for its whole warpgroup."""
    body = f"""{descriptor("%w0", 0, 8 << 32 | 8 << 16)}
        wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {vector("d", 4)}, %w0, %w0, 1, 1, 1, 0, 0;
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned {pending};
        @%first st.shared.b32 [%smem + 896], 0;"""
    given = {"shared": tame((512,), "f16"), "d": words(128, 4)}
    if pending == 0:
        assert not run("sm90", body, **given)["shared"][896:900].any()
    else:
        assert_fault("race", "shared memory", "sm90", body, **given)


@pytest.mark.parametrize("hasty", range(5))
def test_each_warp_of_wgmma_must_wait_for_b(hasty):
    """A fifth warp writes B, and then meets all but the hasty one. That one idles, so that it reads last."""
    body = f"""shr.u32 %t1, %thread, 5; {descriptor("%w0", 0, 8 << 32 | 8 << 16)}
        setp.eq.u32 %p, %t1, 4; @%p st.shared.b32 [%smem], 0; @%p bar.arrive 1, {160 if hasty == 4 else 128};
        @%p bra out; setp.ne.u32 %p, %t1, {hasty};
        @%p bar.sync 1, {160 if hasty == 4 else 128};
        setp.eq.u32 %p, %t1, {hasty}; mov.b32 %t2, 0;
        idle: add.u32 %t2, %t2, 1; setp.lt.and.u32 %p, %t2, 9000, %p; @%p bra idle;
        wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {vector("d", 4)}, {vector("a", 4)}, %w0, 1, 1, 1, 0;
        {WAIT} out:"""
    given = {"shared": tame((64,), "f16") | 1, "d": words(160, 4), "a": words(160, 4)}
    if hasty == 4:
        assert not run("sm90", body, **given)["shared"][:4].any()
    else:
        assert_fault("race", "shared memory", "sm90", body, **given)
