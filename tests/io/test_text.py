"""Text gives the bits that were printed, or an error that names the flag which settles it."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest


def read(lastbit, text, flags="", name="x.csv", to="f64"):
    Path(name).write_text(text)
    lastbit.run(f"cast {name} -o y.npy --to {to} {flags}")
    return np.load("y.npy")


def finite_values(name):
    kind = np.dtype(getattr(ml_dtypes, name, name))
    if kind.itemsize == 4:
        powers = np.arange(255, dtype="u4") << 23
        # 0x15ae43fd is 7.038531e-26, which rounds wrongly by way of a double.
        codes = np.r_[np.random.default_rng(1).integers(0, 1 << 32, 4000), powers, 0x15AE43FD].astype("u4")
    else:
        codes = np.arange(256**kind.itemsize).astype(f"u{kind.itemsize}")
    values = codes.view(kind)
    with np.errstate(invalid="ignore"):
        return values[np.isfinite(values.astype("f4"))]


PRINTS = [
    ("float16", "{:g}".format),
    ("float16", str),
    ("bfloat16", "{:g}".format),
    ("bfloat16", lambda value: str(np.float32(value))),
    ("float8_e4m3fn", lambda value: f"{float(value):.4f}"),
    ("float8_e5m2", "{:.18e}".format),
    ("float32", str),
    ("float32", "{:.9g}".format),
    ("float32", "{:.15g}".format),
]


@pytest.mark.parametrize(("name", "show"), PRINTS, ids=range(len(PRINTS)))
def test_printed_values_come_back_to_the_bit(lastbit, name, show):
    values = finite_values(name)
    shown = values if show is str else values.astype("f8").tolist()
    got = read(lastbit, "\n".join(map(show, shown)), f"--format {name} --read skip-lines=0")
    assert got.tobytes() == values.astype("f8").tobytes()


def test_special_values_and_whole_numbers(lastbit):
    got = read(lastbit, "inf,-Infinity,NaN,-nan(ind),-0\n", "--format bf16")[0]
    assert str(got.tolist()) == "[inf, -inf, nan, nan, -0.0]"
    ends = [-(2**63), 2**63 - 1, 2**53 + 1]
    assert read(lastbit, "\n".join(map(str, ends)), "--format s64", to="s64").tolist() == ends
    assert read(lastbit, '"1,234.5",2.5\n').tolist() == [[1234.5, 2.5]]
    assert read(lastbit, "1.234,5;2\n").tolist() == [[1234.5, 2]]


# The text, the format, and what each word that the message offers makes of it.
AMBIGUOUS = [
    ("1,5\n2,25\n", "f64", {"decimal-comma": [1.5, 2.25], "decimal-point": [[1, 5], [2, 25]]}),
    ("1,234;5\n", "f64", {"decimal-comma": [[1.234, 5]], "decimal-point": [[1234, 5]]}),
    ("1.234;5\n", "f64", {"decimal-comma": [[1234, 5]], "decimal-point": [[1.234, 5]]}),
    ("1,234\t5\n", "f64", {"decimal-comma": [[1.234, 5]], "decimal-point": [[1234, 5]]}),
    ("0,1\n2.5,3\n", "f64", {"skip-lines=1": [[2.5, 3]], "skip-lines=0": [[0, 1], [2.5, 3]]}),
    ("0\n2.5\n", "f64", {"skip-lines=1": [2.5], "skip-lines=0": [0, 2.5]}),
    ("i,x\n1,2.5\n2,3\n", "f64", {"skip-columns=1": [2.5, 3], "skip-columns=0": [[1, 2.5], [2, 3]]}),
    (",0,1\n0,2.5,3\n", "f64", {"skip-lines=1,skip-columns=1": [[2.5, 3]]}),
    ("first,2.5,3\n", "f64", {"skip-columns=1": [[2.5, 3]]}),
    ("1 3\n4 5 6\n", "f64", {"skip-lines=1": [[4, 5, 6]]}),
    (
        "2 2\n4.5 5\n6 7\n",
        "f64",
        {"skip-lines=1": [[4.5, 5], [6, 7]], "skip-lines=0": [[2, 2], [4.5, 5], [6, 7]]},
    ),
    ("l.5,2,3\n4,5,6\n", "f64", {"skip-lines=1": [[4, 5, 6]]}),
    ("(1.5)\n2\n", "f64", {"skip-lines=1": [2]}),
    ("4000 4200\n", "f16", {"hex": [[2, 3]], "text": [[4000, 4200]]}),
    ("3e00\n", "f16", {"hex": [1.5], "text": [3]}),
    ("c000\n3c00\n", "f16", {"hex": [-2, 1]}),
    ("1,05,2,50\n", "f64", {"text": [[1, 5, 2, 50]]}),
    ("15361 0\n", "f16", {"bits": [[1 + 2**-10, 0]], "nearest": [[15360, 0]]}),
    ("0.1\n", "f16", {"nearest": [float(np.float16(0.1))]}),
    ("0.3 1.125\n", "e4m3", {"nearest": [[0.3125, 1.125]]}),
    ("0.123456789\n", "bf16", {"nearest": [0.12353515625]}),
    ("1.23457\n", "f32", {"nearest": [float(np.float32(1.23457))]}),
    ("0.000123 100.125000\n", "f16", {"nearest": [[float(np.float16(0.000123)), 100.125]]}),
    ("2.5\n", "s8", {"nearest": [2]}),
]


@pytest.mark.parametrize(("text", "name", "readings"), AMBIGUOUS, ids=range(len(AMBIGUOUS)))
def test_an_ambiguous_text_names_the_words_that_settle_it(lastbit, text, name, readings):
    Path("x.csv").write_text(text)
    for word, values in readings.items():
        lastbit.refuses(f"cast x.csv -o y.npy --to f64 --format {name}", f"--read {word}")
        assert read(lastbit, text, f"--format {name} --read {word}").tolist() == values


def test_a_shape_that_fits_settles_it_too(lastbit):
    assert read(lastbit, "0,1\n2,3\n", "--shape 2x2").tolist() == [[0, 1], [2, 3]]


BAD_TEXTS = [
    ("x.csv", "# nothing\n\n", "no numbers"),
    ("x.csv", "4,2,3\n4,,6\n", "line 2, cell 2: '' is empty"),
    ("x.csv", "4,2,3\n4,5,6\n,5,6\n", "line 3 has 2 cells after an empty one"),
    ("x.csv", "4,2,3\n4,5,6\n4,5,\n", "line 3 has 2 cells, but line 1 has 3"),
    ("x.csv", '2.5\n""\n3\n', "line 2 has no numbers"),
    ("x.csv", "a,b,c\n4.5,2,\n4,5,\n", "names 3 columns, but 2 have numbers"),
    ("x.csv", "4,2,3\nTotal\n", "start it with #"),
    ("x.csv", "NA,NA,NA\n4,5,6\n", "'NA' is not a number"),
    ("x.csv", "4,2,3\n#N/A,5,6\n", "'#N/A' is not a number"),
    ("x.csv", "4, 2, #DIV/0!\n", "'#DIV/0!' is not a number"),
    ("x.csv", "1.#INF\n", "not a number"),
    ("x.csv", "50%\n", "not a number"),
    ("x.csv", "50 %\n", "not a number"),
    ("x.csv", "1.5;2,5\n", "does not suit the decimal point"),
    ("x.csv", "1 234,5;2\n", "not a number"),
    ("x.csv", "0x3c00 1.5\n", "cells with 0x are bit patterns"),
    ("x.csv", "0x13c00\n", "not a pattern of 16 bits"),
    ("x.csv", "0x3c 0x40\n", "2 digits at most"),
    ("x.csv", "70000\n", "beyond the range of f16"),
    ("x.csv", "1e-30\n", "not a value of f16"),
    ("x.csv", "2\n1e999\n", "range of f64"),
    ("x.csv", "1" * 2000, "number"),
    ("x.txt", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 3.5\n", "Matrix Market"),
    ("x.mat", "MATLAB 5.0 MAT-file", "MATLAB's binary"),
    ("x.safetensors", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ("x.hex", "3c00 xxxx\n", "left unknown"),
    ("x.hex", "3c00 1.5\n", "not a hex word"),
    ("x.hex", "3c00\n@5 3c00\n", "address @5 follows word @0"),
    ("x.hex", "3c00 3c00\n3c00\n", "--shape RxC"),
    ("x.hex", "3c004000\n", "one element to a word"),
    ("x.hex", "1" * 17, "more than 16 digits"),
    ("x.hex", "00 3c 00 40\n", "2 digits at most"),
    ("x.hex", "3c00 /* 4000\n", "never closed"),
    ("x.hex", "// nothing\n", "no hex words"),
]


@pytest.mark.parametrize(("name", "text", "cause"), BAD_TEXTS, ids=range(len(BAD_TEXTS)))
def test_a_bad_text_is_refused_with_its_cause(lastbit, name, text, cause):
    Path(name).write_text(text)
    lastbit.refuses(f"cast {name} -o y.npy --to f32 --format f16", cause)


def test_a_printed_array_is_refused_with_the_way_out(lastbit):
    Path("x.txt").write_text(str(np.eye(2)))
    lastbit.refuses("info x.txt", "numpy.savetxt")
