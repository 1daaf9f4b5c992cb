"""Files written by NumPy, ml_dtypes and safetensors themselves, and ours read back by them."""

import json
import os
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

# Small whole numbers: every format holds them, and every unit sums them exactly.
A = np.random.default_rng(1).integers(-4, 5, (5, 37)).astype(np.float32)
B = np.random.default_rng(2).integers(-4, 5, (37, 6)).astype(np.float32)


def test_outputs_open_in_their_own_libraries(lastbit):
    np.save("a.npy", np.stack([A, -A]).astype("f2"))
    np.save("b.npy", B.astype("f2"))
    want = np.stack([A @ B, -A @ B]).astype(ml_dtypes.bfloat16)
    for output in ("d.npy", "d.safetensors:result", "d.bin"):
        lastbit.run(f"gemm a.npy b.npy -o {output} --arch a100 --out-format bf16")
    assert np.array_equal(np.load("d.npy"), want.view("u2"))
    assert np.array_equal(load_file("d.safetensors")["result"], want)
    assert Path("d.bin").read_bytes() == want.tobytes()


@pytest.mark.parametrize(
    "name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3", "float8_e4m3fnuz"]
)
def test_cast_of_every_finite_f16_equals_ml_dtypes(lastbit, name):
    values = np.arange(65536, dtype="u2").view("f2")
    values = values[np.isfinite(values)]
    np.save("x.npy", values)
    lastbit.run(f"cast x.npy -o y.npy --to {name}")
    want = values.astype("f4").astype(getattr(ml_dtypes, name))
    got = np.load("y.npy").view(want.dtype)
    nan = np.isnan(want.astype("f4"))
    assert np.array_equal(np.isnan(got.astype("f4")), nan)
    assert got[~nan].tobytes() == want[~nan].tobytes()


def test_an_output_keeps_its_link_and_its_permissions(lastbit):
    np.save("x.npy", A)
    Path("real.npy").touch(mode=0o600)
    Path("link.npy").symlink_to("real.npy")
    lastbit.run("cast x.npy -o link.npy --to f16")
    assert Path("link.npy").is_symlink()
    assert Path("real.npy").stat().st_mode & 0o777 == 0o600
    assert np.array_equal(np.load("real.npy"), A)


def npy(header, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data


def npy_of(shape, descr="'<f2'", data=b""):
    return npy(f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}", data)


def safetensors(header, data=b""):
    text = header.encode() if isinstance(header, str) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def safetensors_of(shape, offsets, dtype="F16"):
    return safetensors({"x": {"dtype": dtype, "shape": shape, "data_offsets": offsets}}, bytes(8))


BAD_FILES = [
    ("a.npy", b"", "empty"),
    ("a.npy", b"\x93NUM", "truncated"),
    ("a.npy", npy_of((2, 2))[:30], "truncated"),
    ("a.npy", npy_of((2, 2), data=bytes(7)), "truncated"),
    ("a.npy", npy_of((2, 2), data=bytes(9)), "needs 8 bytes"),
    ("a.npy", npy_of((1 << 20, 1 << 20)), "truncated"),
    ("a.npy", npy_of((1 << 40, 1 << 40)), "limit of 2^48"),
    ("a.npy", npy_of((10**30, 1)), "limit of 2^48"),
    ("a.npy", npy_of((-2, 2)), "negative"),
    ("a.npy", npy_of((1,) * 9, data=bytes(2)), "9 axes"),
    ("a.npy", npy_of("(2 2)", data=bytes(8)), "damaged"),
    ("a.npy", npy_of((1, 1), "'|O'"), "NumPy type '|O'"),
    ("a.npy", npy_of((1, 1), "[('x', '<f4')]"), "named fields"),
    ("a.npy", npy_of((2, 2), "'<i2'", bytes(8)), "signed integers"),
    ("a.npy", npy_of((2, 2), "'|u1'", bytes(4)), "1-byte elements cannot be the bits of f16"),
    ("a.npy", npy("{'descr': '<f2'}"), "lacks"),
    ("a.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "the limit is"),
    ("a.npy", b"\x93NUMPY\x09\x00" + bytes(8), "version 9"),
    ("a.npy", b"<html>not found</html>", "does not start as an .npy"),
    ("a.dat", bytes(8), "--a-shape 128x64"),
    ("a.pt", b"PK\x03\x04" + bytes(30), "zip archive"),
    ("a.safetensors", b"\x10\x00", "truncated"),
    ("a.safetensors", b"\xff" * 8 + b"{}", "the limit is"),
    ("a.safetensors", safetensors_of([2, 2], [0, 8])[:20], "truncated"),
    ("a.safetensors", safetensors_of([2, 2], [4, 12]), "truncated"),
    ("a.safetensors", safetensors_of([2, 2], [8, 0]), "data_offsets"),
    ("a.safetensors", safetensors_of([1 << 62, 4], [0, 8]), "limit of 2^48"),
    ("a.safetensors", safetensors_of([-2, 2.5], [0, 8]), "not a count"),
    ("a.safetensors", safetensors_of([2, 2], [0, 8], "C64"), "type C64"),
    ("a.safetensors", safetensors("{}"), "no tensor"),
    ("a.safetensors", safetensors('{"x": 1}'), "data_offsets"),
    ("a.safetensors", safetensors('{"x":'), "damaged"),
    ("a.safetensors", safetensors('{"x":' + "[" * 100000), "nested"),
]


@pytest.mark.parametrize(("name", "content", "cause"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_a_bad_file_is_named_and_the_old_output_survives(lastbit, name, content, cause):
    Path(name).write_bytes(content)
    np.save("b.npy", np.ones((2, 2), "f2"))
    Path("d.npy").write_bytes(b"precious")
    lastbit.refuses(f"gemm {name} b.npy -o d.npy --arch h100 --format f16", cause)


def test_what_is_not_a_file_is_refused_without_waiting(lastbit):
    os.mkfifo("pipe")
    for name, cause in (("pipe", "pipe"), (".", "folder"), ("absent.npy", "No such file")):
        lastbit.refuses(f"cast {name} -o y.npy --to f16", cause)


def test_a_container_needs_a_key_and_never_loses_tensors_to_one(lastbit):
    save_file({"a": A, "b": B}, "w.safetensors")
    lastbit.refuses("cast w.safetensors -o y.npy --to f16", "PATH:KEY from a, b")
    lastbit.refuses("cast w.safetensors:c -o y.npy --to f16", "it has a, b")
    lastbit.refuses("cast w.safetensors:a -o w.safetensors:c --to f16", "would be lost")


def test_a_full_disk_leaves_the_old_output_and_no_other(lastbit):
    np.save("a.npy", np.ones((64, 64), "f2"))
    np.save("d.npy", np.ones((64, 64), "f4"))
    Path("report.json").write_text("precious")
    lastbit.refuses("gemm a.npy a.npy -o d.npy --arch h100", "disk space", file_size_limit=4096)
    lastbit.refuses("gemm a.npy a.npy -o /dev/full --arch h100", "No space left")
    lastbit.refuses("compare d.npy d.npy --json report.json", "disk space", file_size_limit=64)
    with Path("/dev/full").open("w") as full:
        lastbit.refuses("compare d.npy d.npy --json report.json", "standard output", stdout=full)


def test_booleans_are_read_as_the_result_of_a_comparison(lastbit):
    np.save("a.npy", A)
    np.save("b.npy", -A)
    np.save("d.npy", A < -A)
    save_file({"d": A < -A}, "d.safetensors")
    for got in ("d.npy", "d.safetensors"):
        assert lastbit.json(f"check op lt a.npy b.npy --got {got}")["verdict"] == "exact"
