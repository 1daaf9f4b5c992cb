"""The integer, block-scaled, sparse, f64 and AMD units from the command line, against NumPy."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
E2M1 = np.concatenate([E2M1, -E2M1])


def save(**arrays):
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)


def product(lastbit, flags):
    lastbit.run(f"gemm a.npy b.npy -o d.npy {flags}")
    return np.load("d.npy")


@pytest.fixture
def random():
    return np.random.default_rng(5)


@pytest.mark.parametrize("arch", ["t4", "h100", "mi100", "mi300x", "rdna3"])
def test_integers_wrap(lastbit, random, arch):
    a, b = random.integers(-128, 128, (2, 70, 70), dtype="i1")
    c = np.full((70, 70), 2**31 - 1000, "i4")
    save(a=a, b=b, c=c)
    d = product(lastbit, f"--arch {arch} --acc-init c.npy")
    assert d.dtype == "i4"
    assert np.array_equal(d, c + a.astype("i4") @ b)


def test_unsigned_integers_saturate_and_bits_are_counted(lastbit, random):
    a, b = random.integers(0, 2, (2, 300, 300), dtype="u1")
    c = np.full((300, 300), 2**31 - 76, "i4")
    save(a=a, b=b, c=c)
    both = a.astype("i8") @ b
    clamped = product(lastbit, "--arch a100 --format u8 --instruction mma.satfinite --acc-init c.npy")
    assert np.array_equal(clamped, np.minimum(c + both, 2**31 - 1))
    assert np.array_equal(product(lastbit, "--arch a100 --format b1 --instruction mma.and"), both)
    differing = a.sum(1, keepdims=True, dtype="i8") + b.sum(0, dtype="i8") - 2 * both
    assert np.array_equal(product(lastbit, "--arch a100 --format b1 --instruction mma.xor"), differing)


@pytest.mark.parametrize(
    ("instruction", "block", "one", "binade"),
    [
        ("mma.nvf4", 16, 0x38, 8),
        ("mma.mxf4", 32, 127, 1),
        ("mma.mxf4.block16", 16, 127, 1),
        ("mma.mxf8f6f4", 32, 127, 1),
    ],
)
def test_block_scales_multiply_their_blocks(lastbit, random, instruction, block, one, binade):
    a, b = random.integers(0, 16, (2, 160, 160), dtype="u1")
    up_a, up_b = random.integers(-1, 2, (160, 160 // block)), random.integers(-1, 2, (160 // block, 160))
    save(a=a, b=b, sa=(one + binade * up_a).astype("u1"), sb=(one + binade * up_b).astype("u1"))
    flags = f"--arch sm120 --format e2m1 --instruction {instruction}"
    # These sums are exact in every unit.
    want = (E2M1[a] * 2.0 ** up_a.repeat(block, 1)) @ (E2M1[b] * 2.0 ** up_b.repeat(block, 0))
    assert np.array_equal(product(lastbit, f"{flags} --scale-a sa.npy --scale-b sb.npy"), want)

    save(short=np.full((160, 3), one, "u1"))
    refused = f"gemm a.npy b.npy -o e.npy {flags}"
    lastbit.refuses(f"{refused} --scale-a short.npy --scale-b sb.npy", "scale")
    lastbit.refuses(f"{refused} --scale-a sa.npy --scale-b short.npy", "--scale-b")
    lastbit.refuses(refused, f"--scale-a with the shape [160,{160 // block}]")


@pytest.mark.parametrize("path", ["plain", "tuned"])
def test_sparse_mx_has_a_scale_for_64_of_k(lastbit, random, path):
    a, b = random.integers(0, 16, (2, 192, 192), dtype="u1")
    a[:, 1::4], a[:, 2::4] = 0, 0
    up_a, up_b = random.integers(-1, 2, (192, 3)), random.integers(-1, 2, (3, 192))
    save(a=a, b=b, sa=(127 + up_a).astype("u1"), sb=(127 + up_b).astype("u1"))
    want = (E2M1[a] * 2.0 ** up_a.repeat(64, 1)) @ (E2M1[b] * 2.0 ** up_b.repeat(64, 0))
    flags = f"--arch sm120 --format e2m1 --instruction mma.sp --scale-a sa.npy --scale-b sb.npy --path {path}"
    assert np.array_equal(product(lastbit, flags), want)


def test_a_sparse_instruction_takes_only_an_a_that_it_can_store(lastbit, random):
    a, b = random.integers(1, 9, (2, 64, 64)).astype("f2")
    a[:, 1::4], a[:, 2::4] = 0, -0.0
    save(a=a, b=b)
    assert np.array_equal(product(lastbit, "--arch a10g --instruction mma.sp"), a.astype("f8") @ b)
    lastbit.refuses("gemm a.npy b.npy -o e.npy --arch h100 --instruction mma.sp", "no modelled mma.sp")
    a[5, 42] = 1
    save(a=a)
    for path in ("plain", "tuned"):
        lastbit.refuses(
            f"gemm a.npy b.npy -o e.npy --arch a10g --instruction mma.sp --path {path}",
            "in row 5, too few of k = 40 to 43 are zero",
        )


def test_replay_places_a_stored_half_by_its_metadata(lastbit, random):
    a, b = (random.integers(-8, 9, shape).astype("f2") for shape in [(2, 16, 16), (2, 8, 32)])
    c = random.integers(-8, 9, (2, 16, 8)).astype("f4")
    # In every row, the groups take turns to store their places 1 and 2, and 0 and 3.
    met = (np.arange(0, 32, 8)[:, None] + [1, 2, 4, 7]).ravel()
    d = (c + a @ b[:, :, met].transpose(0, 2, 1)).astype("f4")
    tensors = {"a": a, "b": b, "acc_init": c, "metadata": np.full((2, 32, 1), 0xC9C9C9C9, "u4"), "d": d}
    described = {
        name: {"format": f"{array.dtype.kind}{8 * array.itemsize}", "shape": array.shape}
        for name, array in tensors.items()
    }
    case = {
        "op": "mma",
        "arch": "sm86",
        "transpose_b": True,
        "output": described.pop("d"),
        "inputs": described,
    }
    case["instruction"] = "mma.sp.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32"
    provenance = {"origin": "model", "device": "none", "source": "this test", "method": "NumPy"}
    metadata = {"lastbit_recording": "1", "case": json.dumps(case), "provenance": json.dumps(provenance)}
    save_file(tensors, "tile.lbrec", metadata)
    (recording,) = lastbit.json("replay tile.lbrec")["recordings"]
    assert (recording["elements"], recording["mismatches"]) == (256, 0)


@pytest.mark.parametrize("arch", ["a100", "mi250x"])
def test_f64_is_fused(lastbit, arch):
    save(a=np.array([[1, 1 + 2.0**-30]]), b=np.array([[-1], [1 - 2.0**-30]]))
    assert product(lastbit, f"--arch {arch}")[0, 0] == -(2.0**-60)


def test_rdna4_can_take_k_as_a_contiguous_load_leaves_it(lastbit, random):
    a, b = random.normal(size=(2, 16, 16)).astype("f2")
    save(a=a, b=b)
    in_order = product(lastbit, "--arch r9700 --instruction v_wmma_f32_16x16x16_f16")
    loaded = product(lastbit, "--arch r9700 --instruction wmma.contiguous")
    k = np.r_[0:4, 8:12, 4:8, 12:16]
    save(a=a[:, k], b=b[k])
    assert np.array_equal(loaded, product(lastbit, "--arch r9700"))
    assert not np.array_equal(loaded, in_order)
