"""The round trip of `lastbit probe`, with NumPy as the kernel that lives elsewhere."""

import json
from pathlib import Path

import numpy as np
import pytest

GEMM = "probe gemm -o p --shape 8x16x100 --format f16"


def answer(kernel, folder="p"):
    manifest = json.loads(Path(folder, "probes.json").read_text())
    for call in manifest["calls"]:
        np.save(
            Path(folder, call["output"]), kernel(*(np.load(Path(folder, name)) for name in call["inputs"]))
        )


def test_a_gemm(lastbit):
    assert "lastbit probe read p" in lastbit.run(f"{GEMM} --transpose-b").stdout
    answer(lambda a, b: a @ b.T)
    assert "all give the right output" in lastbit.run("probe read p").stdout
    answer(lambda a, b: a[:, :96] @ b.T[:96])
    report = lastbit.json("probe read p", status=1)
    assert (report["schema"], report["calls"]) == ("lastbit.probe/1", len(list(Path("p").glob("*.got.npy"))))
    assert [cause["id"] for cause in report["causes"]] == ["missing-terms"]
    assert "k = 96 to 99" in lastbit.run("probe read p", 1).stdout


def test_raw_files_of_bit_patterns(lastbit):
    lastbit.run("probe gemm -o p --shape 8x16x100 --format bf16 --out-format bf16 --raw")
    manifest = json.loads(Path("p/probes.json").read_text())
    for call in manifest["calls"]:
        a, b = (
            (np.fromfile(f"p/{name}", "u2").astype("u4") << 16).view("f4").reshape(operand["shape"])
            for name, operand in zip(call["inputs"], manifest["inputs"].values(), strict=True)
        )
        ((a @ b.reshape(16, 100).T).view("u4") >> 16).astype("u2").tofile(f"p/{call['output']}")
    assert "transposed: B is read" in lastbit.run("probe read p", 1).stdout
    Path("p/0003.got.bin").write_bytes(b"short")
    lastbit.refuses("probe read p", "0003.got.bin")


@pytest.mark.parametrize(
    ("command", "kernel", "cause"),
    [
        (
            "conv --shape 1x1x9 --w-shape 1x1x3 --pad 1",
            lambda x, w: np.convolve(x[0, 0], w[0, 0], "same")[None, None],
            "transposed",
        ),
        ("cast --shape 64 --to f16", lambda x: x[::-1].astype("f2"), "permuted-output"),
        ("op mul --shape 4x8", lambda a, b: a * b.reshape(8, 4).T, "transposed"),
    ],
)
def test_the_other_kinds(lastbit, command, kernel, cause):
    lastbit.run(f"probe {command} -o p --format f32")
    answer(kernel)
    assert lastbit.json("probe read p", status=1)["causes"][0]["id"] == cause


def test_bad_requests_write_nothing(lastbit):
    lastbit.refuses("probe gemm -o p --shape 8x16 --format f16", "M, N and K")
    lastbit.refuses("probe gemm -o p --shape 9999x9999x9999 --format f16", "smaller shape")
    lastbit.refuses("probe op gemm -o p --shape 8x8x8 --format f16", "gemm")
    lastbit.refuses(f"{GEMM} --raw", "--out-format")
    lastbit.refuses(GEMM, "0000.b.npy", file_size_limit=2000)
    lastbit.refuses("probe gemm -o no/p --shape 8x8x8 --format f16", "cannot make this folder")
    assert not list(Path().iterdir())
    lastbit.run(GEMM)
    lastbit.refuses(GEMM, "is not empty")


def test_bad_folders(lastbit):
    lastbit.refuses("probe read p", "probes.json: is missing")
    lastbit.run(f"{GEMM} --out-format f16")
    lastbit.refuses("probe read p", "first 0000.got.npy")
    answer(np.matmul)
    lastbit.refuses("probe read p --json p/probes.json", "probes.json")
    for array, cause in [
        (np.zeros((16, 8)), "should be [8,16]"),
        (np.zeros((8, 16), "i1"), "--out-format s8"),
    ]:
        np.save("p/0005.got.npy", array)
        lastbit.refuses("probe read p", cause)
    Path("p/0005.got.bin").touch()
    lastbit.refuses("probe read p", "remove one")

    manifest = Path("p/probes.json")
    text = manifest.read_text()
    for old, new, cause in [
        ('"lastbit_probes": 1', '"lastbit_probes": 2', "has version 2"),
        ('"8,16,100"', '"8,16,1000"', "does not list"),
        ('"8,16,100"', '"8,16,-1"', "at least 1"),
        ('"transpose_a"', '"sideways"', "unknown option"),
        ('"options"', "options", "damaged"),
    ]:
        manifest.write_text(text.replace(old, new))
        lastbit.refuses("probe read p", cause)
