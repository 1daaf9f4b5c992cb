"""`lastbit run`, on the small kernels in kernels/."""

import json
from pathlib import Path
from shutil import copytree

import ml_dtypes
import numpy as np
import pytest

KERNELS = Path(__file__).parent / "kernels"
SCALE = "run scale.ptx --arch h100 --grid 2 --block 64"
REVERSE = "run reverse.ptx --arch a100 --block 64 --arg inout:words.npy:reversed.npy --max-steps 9999"


@pytest.fixture(autouse=True)
def x(lastbit):
    copytree(KERNELS, ".", dirs_exist_ok=True)
    np.save("words.npy", np.arange(64, dtype="i4"))
    x = np.random.default_rng(1).standard_normal((4, 25), "f4")
    np.save("x.npy", x)
    return x


@pytest.mark.parametrize(("value", "factor"), [("f32:0.1", 0.1), ("f32:-3", -3), ("f32:0x3fc00000", 1.5)])
def test_files_and_values_reach_the_kernel(lastbit, x, value, factor):
    result = lastbit.run(f"{SCALE} --arg in:x.npy --arg out:y.npy:f32:4x25 --arg {value} --arg u32:100")
    assert result.stdout == "grade: certain\n"
    np.testing.assert_array_equal(np.load("y.npy"), x * np.float32(factor), strict=True)


def test_an_input_is_its_elements_in_row_order(lastbit, x):
    np.savez("both.npz", x=np.asfortranarray(x), other=x + 1)
    x.tofile("x.bin")
    np.save("halves.npy", x.view(ml_dtypes.bfloat16))
    for source in ("both.npz:x", "x.bin", "halves.npy"):
        lastbit.run(f"{SCALE} --arg in:{source} --arg out:y.bin:f32:101 --arg f32:1 --arg s32:100")
        assert Path("y.bin").read_bytes() == x.tobytes() + bytes(4)


def test_inout_leaves_its_source(lastbit):
    assert lastbit.json(f"{REVERSE} --arg u32:0")["kind"] is None
    np.testing.assert_array_equal(np.load("reversed.npy"), np.load("words.npy")[::-1], strict=True)
    assert np.load("words.npy")[0] == 0


@pytest.mark.parametrize(
    ("fault", "kind", "lines"),
    [
        (1, "out-of-bounds", [10]),
        (2, "misaligned", [10]),
        (3, "uninitialized", [14]),
        (4, "race", [10, 14]),
        (5, "deadlock", [11]),
        (6, "trap", [12]),
        (7, "step-limit", [13]),
    ],
)
def test_a_fault_exits_with_1_and_writes_only_its_report(lastbit, fault, kind, lines):
    text = lastbit.run(f"{REVERSE} --arg u32:{fault} --json r.json", 1).stdout
    report = json.loads(Path("r.json").read_text())
    assert (report["kind"], report["grade"], report["message"]) == (kind, None, text.rstrip("\n"))
    assert kind in text and all(f"reverse.cu:{line}" in text for line in lines)
    assert not Path("reversed.npy").exists()


def test_the_checks_can_be_turned_off_but_not_the_bounds(lastbit):
    lastbit.run(f"{REVERSE} --arg u32:4 --no-check")
    assert lastbit.json(f"{REVERSE} --arg u32:1 --no-check", 1)["kind"] == "out-of-bounds"


def test_the_grade_names_each_cause_and_the_threads_change_no_bit(lastbit, x):
    np.array([0.7, 0.1], "f4").tofile("pair")
    command = "run total.ptx --arch a100 --grid 1,3 --block 32 --arg in:x.npy out:sum.npy:f32:1 bytes:pair"
    report = lastbit.json(f"{command} --threads 1")
    assert report["grade"] == "fusion, approximate, atomic-order"
    assert "ex2.approx.ftz.f32" in [one["instruction"] for one in report["dependences"]]
    total = np.load("sum.npy")
    np.testing.assert_allclose(total, (0.7 * 2 ** x.ravel()[:96].astype("f8") + 0.1).sum(), rtol=1e-6)
    lastbit.run(f"{command} --threads 3")
    assert np.load("sum.npy").tobytes() == total.tobytes()
    assert lastbit.json(f"{command} --no-fusion")["grade"] == "approximate, atomic-order"


@pytest.mark.parametrize(("entry", "rows", "unit"), [("by_warp", 16, "mma"), ("by_warpgroup", 64, "wgmma")])
def test_a_matrix_instruction_equals_gemm(lastbit, entry, rows, unit):
    a, b = np.split(np.random.default_rng(2).standard_normal((rows + 8, 16)).astype("f2"), [rows])
    np.save("a.npy", a)
    np.save("b.npy", b)
    np.save("laid.npy", b if unit == "mma" else b.reshape(8, 2, 8).swapaxes(0, 1))
    report = lastbit.json(
        f"run products.ptx --arch h100 --entry {entry} --block {2 * rows} "
        f"--arg in:a.npy --arg in:laid.npy --arg out:d.npy:f32:{rows}x8"
    )
    assert f"sm90.{unit}." in report["evidence"][0]
    lastbit.run(f"gemm a.npy b.npy -o golden.npy --arch h100 --transpose-b --instruction {unit}")
    assert np.load("d.npy").tobytes() == np.load("golden.npy").tobytes()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("scale.ptx", "unknown.ptx", "mul.f33"),
        ("scale.ptx", "absent.ptx", "absent.ptx"),
        ("scale.ptx", "x.npy", "x.npy"),
        ("h100", "mi300x", "NVIDIA"),
        ("h100", "h100 --entry other", "choose from scale"),
        ("--grid 2", "--grid 1,1,1,1", "one to three"),
        ("--block 64", "--block 2000", "1024"),
        ("h100", "h100 --shared 999999", "shared memory"),
        ("--arg u32:100", "", "4 arguments"),
        ("u32:100", "u64:100", "8 bytes"),
        ("u32:100", "100", "FORMAT:VALUE"),
        ("u32:100", "u32:-1", "does not fit"),
        ("u32:100", "u32:1.5", "does not fit"),
        ("u32:100", "s32:2147483648", "does not fit"),
        ("f32:2", "f32:1e39", "does not fit"),
        ("f32:2", "f32:1,500", "not a number"),
        ("in:x.npy", "in:x.csv", "lastbit cast"),
        ("in:x.npy", "out:./y.npy:f32:1", "named twice"),
        ("y.npy:f32:100", "y.npy", "FORMAT:SHAPE"),
        ("y.npy:f32:100", "y.npy:e2m1:100", "as u8"),
        ("y.npy:f32:100", "y.npy:f32:99999999999999", "memory"),
        ("y.npy", "scale.ptx", "named twice"),
        ("y.npy", "nowhere/y.npy", "nowhere"),
        ("h100", "h100 --json y.npy", "named twice"),
        ("h100", "h100 --json x.npy", "would replace"),
    ],
)
def test_bad_input_is_refused(lastbit, old, new, cause):
    Path("unknown.ptx").write_text(Path("scale.ptx").read_text().replace("mul.f32", "mul.f33"))
    Path("x.csv").write_text("1,2\n3,4\n")
    command = f"{SCALE} --arg in:x.npy --arg out:y.npy:f32:100 --arg f32:2 --arg u32:100"
    lastbit.refuses(command.replace(old, new), cause)
