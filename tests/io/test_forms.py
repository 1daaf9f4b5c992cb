"""Every form of one matrix gives one result, and `info` says what a file holds."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from forms import FIXTURES, FORMS, A, cutlass, savetxt
from safetensors.numpy import save_file

# Small whole numbers, so that every unit sums the products exactly.
B = np.random.default_rng(2).integers(-4, 5, (8, 6)).astype("f4")


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_product(lastbit, name):
    form = FORMS[name]
    np.save("b.npy", B)
    lastbit.run(f"gemm {form.write()} b.npy -o d.npy --arch h100 --format {form.format} {form.flags}")
    result = np.load("d.npy")
    assert result.dtype == np.float32
    assert np.array_equal(result, A @ B)


def test_numpy_s_name_for_e5m2_is_read(lastbit):
    np.save("a.npy", B.astype(ml_dtypes.float8_e5m2))
    lastbit.run("cast a.npy -o x.npy --format e5m2 --to f32")
    assert np.array_equal(np.load("x.npy"), B)


def test_an_output_in_text_has_the_accumulator_s_format(lastbit):
    random = np.random.default_rng(3)
    for name, shape in (("a", (7, 64)), ("b", (64, 5))):
        Path(f"{name}.mat").write_text(cutlass(random.normal(size=shape).astype("f2")))
    command = "gemm a.mat b.mat --arch a100 --format f16"
    lastbit.run(f"{command} -o d.npy")
    Path("d.csv").write_bytes(savetxt(np.load("d.npy"), "%.9g", delimiter=","))
    Path("d.hex").write_bytes(savetxt(np.load("d.npy").view("u4"), "%08x"))
    for got in ("d.csv", "d.hex"):
        assert lastbit.json(f"check {command} --got {got}")["verdict"] == "exact"
    Path("d.mat").write_text(cutlass(np.load("d.npy")))
    lastbit.refuses(
        f"check {command} --got d.mat", "write 9 significant digits, or take the nearest with --got-read"
    )


def test_cutlass_s_blocks_fold_into_their_shape(lastbit):
    tensor = np.stack([A, -A, 2 * A]).reshape(1, 3, 5, 8)
    Path("x.mat").write_text(cutlass(tensor))
    lastbit.run("cast x.mat -o x.npy --to f32 --shape 1x3x5x8")
    assert np.array_equal(np.load("x.npy"), tensor)
    lastbit.refuses("cast x.mat -o x.npy --to f32 --shape 3x8x5", "15 rows of 8")


@pytest.mark.parametrize("source", ["x.npy", "x.bin --shape 1x2", "x.hex", "x.csv"])
def test_packed_pairs_have_the_low_nibble_first(lastbit, source):
    np.save("x.npy", np.array([[0x21, 0xF7]], "u1"))
    Path("x.bin").write_bytes(b"\x21\xf7")
    Path("x.hex").write_text("21 f7")
    Path("x.csv").write_text("33, 247")
    lastbit.run(f"cast {source} -o y.npy --format e2m1 --read packed --to f32")
    assert np.load("y.npy").tolist() == [[0.5, 1, 6, -6]]


def test_packed_pairs_in_a_transposed_array_are_refused(lastbit):
    np.save("x.npy", np.ones((2, 3), "u1").T)
    lastbit.refuses("cast x.npy -o y.npy --format e2m1 --read packed --to f32", "either axis")


def test_every_command_passes_on_the_flags_of_each_file(lastbit):
    Path("x.bin").write_bytes(b"head" + np.ones(32, "f4").tobytes())
    lastbit.run("op add x.bin x.bin -o y.npy --format f32 --a-shape 32 --a-offset 4 --b-shape 1 --b-offset 8")
    assert np.array_equal(np.load("y.npy"), np.full(32, 2))
    np.save("q.npy", np.full((1, 32), 0x38, "u1"))
    Path("s.txt").write_text("80")
    lastbit.run("dequantize q.npy -o y.npy --from mxfp8 --scales s.txt --scales-read hex --scales-shape 1x1")
    assert np.array_equal(np.load("y.npy"), np.full((1, 32), 2))


@pytest.mark.parametrize(
    ("form", "flags", "cause"),
    [
        ("raw", "--shape 5x8 --offset 81", "outside its 80 bytes"),
        ("raw", "--shape 5x8 --offset 2", "there are 78 after the offset"),
        ("raw", "--shape 5x7", "--offset BYTES"),
        ("raw", "--shape 5x8 --offset 0xz", "not a count of bytes"),
        ("raw", "--shape 5x8 --read nearest", "nearest does not apply"),
        ("raw", "--read text", "not UTF-8 or UTF-16"),
        ("raw", "--read hex,raw", "contradicts"),
        ("raw", "--read comma", "has no word 'comma'"),
        ("csv", "--read skip-lines=-1", "whole number"),
        ("csv", "--offset 4", "raw files alone"),
        ("npy f16", "--read bits", "not integers"),
        ("npy signed bits", "", "--read bits"),
    ],
)
def test_a_flag_that_does_not_suit_the_file_is_refused(lastbit, form, flags, cause):
    lastbit.refuses(f"cast {FORMS[form].write()} -o y.npy --format f16 --to f32 {flags}", cause)


def test_a_dump_that_could_be_text_needs_a_word(lastbit):
    Path("x.dat").write_bytes(b"8 0\n")
    command = "cast x.dat -o y.npy --format e4m3 --to f32"
    lastbit.refuses(f"{command} --shape 4", "--read text or --read raw")
    lastbit.run(f"{command} --shape 4 --read raw")
    assert np.array_equal(np.load("y.npy"), np.frombuffer(b"8 0\n", ml_dtypes.float8_e4m3fn).astype("f4"))


def test_info_lists_a_container(lastbit):
    save_file({"w": A.astype(ml_dtypes.bfloat16), "z\x1b": np.zeros(2, "c8")}, "m.safetensors", {"by": "me"})
    found = lastbit.json("info m.safetensors")
    assert (found["kind"], found["notes"], "values" in found) == ("safetensors", ["by: me"], False)
    assert found["tensors"] == [
        {"key": "w", "type": "BF16", "format": "bf16", "shape": [5, 8]},
        {"key": "z\x1b", "type": "C64", "format": None, "shape": [2]},
    ]
    text = lastbit.run("info m.safetensors").stdout
    assert "w    BF16       bf16    [5,8]" in text
    assert "\x1b" not in text
    assert lastbit.json("info m.safetensors:w")["values"]["min"] == A.min()


def test_info_counts_the_elements_of_one_tensor(lastbit):
    np.savez_compressed(
        "x.npz", x=np.array([0, -0.0, 1e-7, -2.5, np.inf, np.nan, np.nan, 7], "f2").view("u2")
    )
    assert "name their format" in lastbit.run("info x.npz").stdout
    assert lastbit.json("info x.npz --format f16")["values"] == {
        "format": "f16",
        "elements": 8,
        "zeros": 2,
        "subnormals": 1,
        "infinities": 1,
        "nans": 2,
        "min": -2.5,
        "max": 7,
        "first_bits": ["0000", "8000", "0002", "c100", "7c00", "7e00"],
    }


def test_info_says_how_it_understood_a_file(lastbit):
    assert lastbit.json(f"info {FORMS['csv semicolons'].write()}")["notes"] == [
        "cells separated by ';', decimal point",
        "title lines passed over: 1",
    ]
    assert lastbit.json(f"info {FORMS['raw'].write()}")["tensors"][0]["shape"] == [80]
    assert lastbit.json(f"info {FORMS['hex rows'].write()}")["tensors"][0]["format"] == "u16"
    assert lastbit.json(["info", FIXTURES / "legacy.pt"])["kind"] == "pt"
