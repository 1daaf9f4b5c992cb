import json
import os
import pty
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

CHECK = "check gemm a.npy b.npy --arch h100 --got d.npy"


@pytest.fixture
def operands(lastbit):
    random = np.random.default_rng(1)
    a, b = random.normal(size=(20, 100)).astype("f2"), random.normal(size=(100, 30)).astype("f2")
    np.save("a.npy", a)
    np.save("b.npy", b)
    return a.astype("f8"), b.astype("f8")


def test_exact(lastbit, operands):
    lastbit.run("gemm a.npy b.npy -o d.npy --arch h100")
    assert lastbit.run(f"{CHECK} --json report.json").stdout.startswith("exact: ")
    report = json.loads(Path("report.json").read_text())
    assert (report["verdict"], report["elements"], report["mismatches"], report["max_ulp"]) == (
        "exact",
        600,
        0,
        0,
    )
    assert report["schedule"].items() >= {"instruction_k": 16, "split_k": 1, "promote_every": 0}.items()
    assert report["unit"]["evidence"]["level"] in ("recorded", "published")
    truth = operands[0] @ operands[1]
    error = np.linalg.norm(np.load("d.npy") - truth) / np.linalg.norm(truth)
    assert report["accuracy"]["golden"]["relative_rms"] == pytest.approx(error)


def test_the_correctly_rounded_product_is_plausible_and_exits_0_on_request(lastbit, operands):
    np.save("d.npy", (operands[0] @ operands[1]).astype("f4"))
    report = lastbit.json(CHECK, status=1)
    assert report["verdict"] == "plausible"
    assert sum(bin["count"] for bin in report["histogram"]) == 600
    lastbit.run(f"{CHECK} --accept plausible")


def test_wrong_shows_the_element_beside_its_exact_value(lastbit, operands):
    a, b = operands
    got = (a @ b).astype("f4")
    got[3, 4] = 100
    np.save("d.npy", got)
    assert "42c80000 = 100" in lastbit.run(f"{CHECK} --accept plausible", status=1).stdout
    worst = lastbit.json(CHECK, status=1)["worst"][0]
    assert (worst["index"], worst["got"], worst["wrong"]) == ([3, 4], "0x42c80000", True)
    truth = float(sum(Fraction(x) * Fraction(y) for x, y in zip(a[3], b[:, 4], strict=True)))
    assert worst["exact"] == float.fromhex(worst["exact_hex"]) == truth


def test_a_narrow_output_gives_its_own_format_and_raw_ones_take_a_shape(lastbit, operands):
    np.save("c.npy", np.ones((20, 30), "f4"))
    lastbit.run("gemm a.npy b.npy -o d.npy --arch h100 --out-format f16 --acc-init c.npy")
    assert lastbit.json(f"{CHECK} --acc-init c.npy")["format"] == "f16"
    np.pad(np.load("d.npy"), ((0, 0), (0, 2))).tofile("d.bin")
    np.load("c.npy").tofile("c.bin")
    raw = "--got d.bin --got-shape 20x30 --ldd 32 --out-format f16 --acc-init c.bin --acc-init-shape 20x30"
    assert lastbit.json(f"check gemm a.npy b.npy --arch h100 {raw}")["verdict"] == "exact"


def test_compare_gives_no_distance_to_an_infinity(lastbit):
    np.save("got.npy", np.array([np.inf, 1], "f2"))
    np.save("want.npy", np.array([65504, 1], "f2"))
    lastbit.run("compare want.npy want.npy")
    report = lastbit.json("compare got.npy want.npy", status=1)
    assert (report["verdict"], report["max_ulp"], report["infinity"]["mismatches"]) == ("wrong", None, 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "no command"),
        ("gem", "unknown argument 'gem'; choose from"),
        ("check", "choose from gemm"),
        ("gemm a.npy b.npy -o d.npy", "--arch is required"),
        ("gemm a.npy b.npy -o d.npy --arch h100 --fast", "unknown argument '--fast'"),
        ("gemm a.npy b.npy -o d.npy --arch sm91", "unknown architecture 'sm91'"),
        ("gemm a.npy b.npy -o d.npy --arch h100 --format fp8", "ambiguous"),
        ("gemm a.npy b.npy -o d.npy --arch h100 --format e4m3", "round the values first"),
        ("gemm a.npy b.npy -o d.npy --arch v100 --format bf16", "it supports f16"),
        ("gemm a.npy b.npy -o d.npy --arch h100 --threads -1", "cannot run -1 threads"),
        ("gemm a.npy b.npy -o d.npy --arch h100 --path quick", "tuned, plain"),
        ("gemm a.npy b.npy -o d.npy --arch h100 --a-shape 20by100", "128x64"),
        ("gemm a.npy b.npy -o d.npy --arch h100 --a-shape 100x20", "not the stated"),
        ("gemm a.npy b.npy -o d.npy --arch h100 --lda 128", "raw files"),
        ("gemm a.npy a.npy -o d.npy --arch h100", "add --transpose-b"),
        ("gemm a.npy b.npy -o d.csv --arch h100", "cannot write .csv"),
        ("gemm a.npy b.npy -o absent/d.npy --arch h100", "No such file"),
        ("check gemm a.npy b.npy --arch h100 --got a.npy --json r.json", "mismatched shapes"),
        ("check gemm a.npy b.npy --arch h100 --got a.npy --accept wrong", "exact or plausible"),
        ("replay a.npy", "not a recording"),
        ("replay .", "import_recordings.py"),
    ],
)
def test_bad_usage(lastbit, operands, arguments, cause):
    lastbit.refuses(arguments, cause)


def test_a_result_beyond_memory_is_refused(lastbit):
    np.save("a.npy", np.ones((1 << 20, 1), "f2"))
    lastbit.refuses("gemm a.npy a.npy --transpose-b -o d.npy --arch h100", "4,194,304 MiB")


def test_units_lists_shapes_and_evidence(lastbit):
    lines = lastbit.run("units --arch ada").stdout.splitlines()[1:]
    assert all(line.startswith("sm89.") for line in lines)
    line = next(line for line in lines if line.startswith("sm89.mma.f32.e4m3.e4m3"))
    assert "m16n8k32" in line
    assert "recorded: Khattak and Mikaitis" in line


def test_demo_shows_the_tolerance_wrong_both_ways(lastbit):
    introduction, correct, faulty, _ = lastbit.run("demo").stdout.split("\n\n")
    assert "emulated" in introduction
    assert "tolerance  FAILS" in correct
    assert "lastbit    exact" in correct
    assert "tolerance  passes" in faulty
    assert "lastbit    wrong" in faulty
    assert "cause      output-rounding" in faulty


def test_progress_shows_on_a_terminal(lastbit):
    # Far too much work to finish first: the run is ended once it has shown progress.
    np.save("a.npy", np.ones((4096, 256), "f2"))
    reader, terminal = pty.openpty()
    arguments = "gemm a.npy a.npy --transpose-b -o d.npy --arch h100 --path plain --threads 1"
    with subprocess.Popen([lastbit.path, *arguments.split()], stderr=terminal) as process:
        os.close(terminal)
        shown = os.read(reader, 100)
        process.kill()
    os.close(reader)
    assert b"% done" in shown
    assert list(Path().iterdir()) == [Path("a.npy")]
