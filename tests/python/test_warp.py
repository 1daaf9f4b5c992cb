"""Instructions on registers. Small integers make NumPy's product exact, so it is the judge."""

import csv
import io

import lastbit as lb
import numpy as np
import pytest
from lastbit import warp

MMA = "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"


def small(shape, format, seed):
    return lb.cast(np.random.default_rng(seed).integers(-4, 5, shape), format)


@pytest.mark.parametrize(
    ("arch", "spelling"),
    [
        ("a100", MMA),
        ("v100", "mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16"),
        ("a100", "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64"),
        ("a100", "mma.sync.aligned.m16n8k64.row.col.s32.s4.s4.s32"),
        ("sm89", "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e5m2.f32"),
        ("mi300x", "v_mfma_f32_32x32x8_f16"),
        ("gfx1100", "v_wmma_f32_16x16x16_f16"),
    ],
)
def test_an_instruction_multiplies_packed_matrices(arch, spelling):
    mma = warp.Mma(arch, spelling)
    formats = {"A": mma.unit.a_format, "B": mma.unit.b_format, "C": mma.unit.acc_format}
    matrices = {name: small(mma.layout(name).shape, format, ord(name)) for name, format in formats.items()}
    registers = mma(*(mma.layout(name).pack(matrix) for name, matrix in matrices.items()))
    a, b, c = (matrix.astype(float) for matrix in matrices.values())
    np.testing.assert_allclose(mma.layout("D").unpack(registers, formats["C"]), a @ b + c, atol=1e-3)


def test_registers_give_the_bits_of_gemm():
    mma = warp.Mma("h100", MMA)
    a, b = lb.generate_gemm("bf16", (16, 8, 16))
    d = mma(mma.layout("A").pack(a), np.asfortranarray(mma.layout("B").pack(b)))
    lb.testing.assert_gemm(a, b, mma.layout("D").unpack(d, "f32"), arch="h100", instruction=MMA)


def test_block_scales_and_sparsity():
    ones = np.full((32, 4), 0x38383838, np.uint32)
    scaled = warp.Mma(
        "sm120",
        "mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e4m3.f32.ue8m0",
    )
    scales = np.full(32, 0x82_81_80_7F, np.uint32)
    d = scaled(ones, ones[:, :2], scale_a=scales, scale_b=scales, scale_a_byte_id=1, scale_b_byte_id=3)
    assert set(d.view(np.float32).flat) == {32 * 2 * 8}
    sparse = warp.Mma("sm80", "mma.sp.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32")
    ones = np.full((32, 4), 0x3C003C00, np.uint32)
    d = sparse(ones, ones, metadata=np.full(32, 0x44444444, np.uint32), sparsity_selector=0)
    assert set(d.view(np.float32).flat) == {16}


def test_wgmma_reads_shared_memory():
    mma = warp.Mma("h100", "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16")
    a, b = small((64, 16), "f16", 1), small((16, 8), "f16", 2)
    core_matrices = np.ascontiguousarray(b.reshape(2, 8, 8).swapaxes(1, 2))
    d = mma(mma.layout("A").pack(a), shared=core_matrices, b_descriptor=(128 >> 4) << 16, negate_a=True)
    np.testing.assert_array_equal(mma.layout("D").unpack(d, "f32"), -a @ b)


def test_layouts_are_the_commands(lastbit):
    listed = lastbit.run(f"layout --arch a100 --instruction {MMA} --operand A --csv").stdout
    rows = [
        (int(row["lane"]), int(row["row"]), int(row["col"])) for row in csv.DictReader(io.StringIO(listed))
    ]
    assert warp.layout("a100", MMA, "A").places[["lane", "row", "column"]].tolist() == rows


def test_matrices_move_between_memory_and_registers():
    tile = np.arange(64, dtype=np.uint16).reshape(8, 8)
    addresses = 16 * (np.arange(32) % 8)
    load = warp.Move("h100", "ldmatrix.sync.aligned.m8n8.x1.shared.b16")
    registers = load.load(tile, addresses)
    np.testing.assert_array_equal(load.layout.unpack(registers, "u16"), tile)
    turned = warp.Move("h100", "movmatrix.sync.aligned.m8n8.trans.b16").transpose(registers)
    store, memory = warp.Move("h100", "stmatrix.sync.aligned.m8n8.x1.shared.b16"), bytearray(128)
    store.store(memory, addresses, turned)
    assert memory == tile.T.tobytes()
    with pytest.raises(lb.InputError, match="read-only"):
        store.store(bytes(128), addresses, turned)
    with pytest.raises(lb.InputError, match="lane"):
        load.load(tile, addresses + 16)


def test_misshapen_operands_are_refused():
    mma = warp.Mma("a100", MMA)
    with pytest.raises(lb.InputError, match=r"shape \[32, 4\]"):
        mma(np.zeros((4, 32), np.uint32), np.zeros((32, 2), np.uint32))
    with pytest.raises(lb.InputError, match="16 bits, and f32 has 32"):
        mma.layout("A").pack(np.zeros((16, 16), np.float32))
    with pytest.raises(lb.InputError, match="does not fit"):
        mma.layout("A").pack(np.full((16, 16), 1 << 16, np.uint32))
