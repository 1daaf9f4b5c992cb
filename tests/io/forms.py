"""One matrix in every form that lastbit reads. The tests compare them, and the fuzzers start from them."""

import csv
import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors.numpy

FIXTURES = Path(__file__).parent / "fixtures"
# Eighths, which every format from e4m3 up holds.
A = (((np.arange(40).reshape(5, 8) * 7 % 23) - 11) / 8).astype("f4")
BITS = A.astype("f2").view("u2")


@dataclass
class Form:
    name: str
    content: bytes
    flags: str = ""
    key: str = ""
    format: str = "f16"

    def write(self):
        Path(self.name).write_bytes(self.content)
        return self.name + (f":{self.key}" if self.key else "")


def written(write, *arguments, **keywords):
    file = io.BytesIO()
    write(file, *arguments, **keywords)
    return file.getvalue()


def npy(array, version=None):
    return written(np.lib.format.write_array, array, version)


def savetxt(array=A, fmt="%g", **keywords):
    return written(np.savetxt, array, fmt, **keywords)


def table(separator=",", cell="{:g}".format, end="\n", rows=A):
    return "".join(separator.join(map(cell, row)) + end for row in rows.tolist()).encode()


def with_comma(value):
    return f"{value:g}".replace(".", ",")


def quoted(cell):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([map(cell, row) for row in A.tolist()])
    return text.getvalue().encode()


def cutlass(array):
    """As its TensorViewWrite prints: 6 digits, commas after rows too, and blank lines between blocks."""
    if array.ndim == 1:
        return ", ".join(f"{float(value):g}" for value in array)
    return (",\n" if array.ndim == 2 else ",\n\n").join(map(cutlass, array))


def zipped(members, method=zipfile.ZIP_DEFLATED, comment=b""):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.comment = comment
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def as_zip64(members):
    """With the records that only an archive of gigabytes needs."""
    limit, zipfile.ZIP64_LIMIT = zipfile.ZIP64_LIMIT, 16
    try:
        return zipped(members)
    finally:
        zipfile.ZIP64_LIMIT = limit


def fixture(name):
    return (FIXTURES / name).read_bytes()


def members_of(name):
    with zipfile.ZipFile(FIXTURES / name) as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def big_endian_pt():
    members = members_of("tensor.pt")
    members["tensor/byteorder"] = b"big"
    members["tensor/data/0"] = np.frombuffer(members["tensor/data/0"], "<u2").astype(">u2").tobytes()
    return zipped(members)


def labelled(header, label):
    return header + b"".join(label % i + row for i, row in enumerate(table().splitlines(keepends=True)))


PADDED = np.pad(BITS, ((0, 0), (0, 3)), constant_values=99)
WORDS = table("\n", "{:04x}".format, rows=BITS)
SHAPE = "--a-shape 5x8"

FORMS = {
    "npy f16": Form("a.npy", npy(A.astype("f2"))),
    "npy f64": Form("a.npy", npy(A.astype("f8")), format="e4m3"),
    "npy f32 as tf32": Form("a.npy", npy(A), format="tf32"),
    "npy big-endian": Form("a.npy", npy(A.astype(">f4")), format="bf16"),
    "npy column-major": Form("a.npy", npy(np.asfortranarray(A.astype(">f8")))),
    "npy version 2": Form("a.npy", npy(A, (2, 0))),
    "npy version 3": Form("a.npy", npy(A, (3, 0))),
    "npy bits": Form("a.npy", npy(BITS)),
    "npy signed bits": Form("a.npy", npy(BITS.view("i2")), "--a-read bits"),
    "npy V2": Form("a.npy", npy(A.astype(ml_dtypes.bfloat16)), format="bfloat16"),
    "npy V1": Form("a.npy", npy(A.astype(ml_dtypes.float8_e4m3fn)), format="float8_e4m3fn"),
    "npy transposed": Form("a.npy", npy(A.T.copy()), "--transpose-a"),
    "npy misnamed": Form("a.txt", npy(A)),
    "npz": Form("a.npz", written(np.savez, A)),
    "npz key": Form("a.npz", written(np.savez, a=A, names=np.array(["x"])), key="a"),
    "npz compressed": Form("a.npz", written(np.savez_compressed, b=-A, a=A.T.copy().T), key="a"),
    "npz V2": Form("a.npz", written(np.savez_compressed, A.astype(ml_dtypes.bfloat16)), format="bf16"),
    "npz zip64": Form("a.npz", as_zip64({"b.npy": npy(-A), "a.npy": npy(A)}), key="a"),
    "npz by hand": Form("a.zip", zipped({"d/a.npy": npy(A), "__MACOSX/d/._a.npy": b"?"}, comment=b"mine")),
    "safetensors": Form("a.safetensors", safetensors.numpy.save({"x": A.astype(ml_dtypes.bfloat16)})),
    "safetensors fp8": Form(
        "a.safetensors", safetensors.numpy.save({"x": A.astype(ml_dtypes.float8_e4m3fn)})
    ),
    "safetensors key": Form(
        "a.safetensors", safetensors.numpy.save({"w:0": A, "y": -A}, {"by": "me"}), key="w:0"
    ),
    "safetensors misnamed": Form("a.bin", safetensors.numpy.save({"x": A})),
    "pt": Form("a.pt", fixture("tensor.pt")),
    "pt named bin": Form("pytorch_model.bin", fixture("tensor.pt"), SHAPE),
    "pt big-endian": Form("a.pt", big_endian_pt()),
    "pt protocol 5": Form("a.pth", fixture("protocol5.pt")),
    "pt without checksums": Form("a.pt", fixture("unchecked.pt")),
    **{f"pt legacy {key}": Form("a.pt", fixture("legacy.pt"), key=key) for key in ("a", "t")},
    **{
        f"pt {key}": Form("a.pt", fixture("checkpoint.pt"), key=key)
        for key in ("model.weight", "state.0.1.0", "slice", "fp8_slice", "tagged")
    },
    "pt fnuz": Form("a.pt", fixture("types.pt"), key="float8_e4m3fnuz"),
    "raw": Form("a.bin", BITS.tobytes(), SHAPE),
    "raw of any name": Form("a.dat", BITS.tobytes(), SHAPE),
    "raw fp8": Form("a", A.astype(ml_dtypes.float8_e4m3fn).tobytes(), SHAPE, format="e4m3"),
    "raw padded": Form("a.bin", PADDED.tobytes(), f"{SHAPE} --lda 11"),
    "raw padded but last": Form("a.bin", PADDED.tobytes()[:-6], f"{SHAPE} --lda 11"),
    "raw offset": Form("a.bin", b"odd" + PADDED.tobytes() + b"more", f"{SHAPE} --lda 11 --a-offset 3"),
    "raw hex offset": Form("a.bin", bytes(32) + BITS.tobytes(), f"{SHAPE} --a-offset 0x20"),
    "raw big-endian": Form("a.bin", BITS.astype(">u2").tobytes(), f"{SHAPE} --a-read big-endian"),
    "hex rows": Form("a.hex", savetxt(BITS, "%04x")),
    "hex unpadded": Form("a.hex", savetxt(BITS, "%X", delimiter=", ", header="A")),
    "hex words": Form("a.mem", WORDS, SHAPE),
    "hex readmemh": Form(
        "a.vmem",
        b"/* two\nlines */ @10\n" + WORDS[:2] + b"_" + WORDS[2:14] + b"// a note\r\n@13 " + WORDS[15:],
        SHAPE,
    ),
    "hex titled": Form("a.txt", b"A in f16\n" + savetxt(BITS, "%04x"), "--a-read hex,skip-lines=1"),
    "hex utf-16": Form("a.hex", savetxt(BITS, "%04x").decode().encode("utf-16")),
    "text 0x": Form("a.csv", b"bits\n" + savetxt(BITS, "%#06x", delimiter=",").replace(b"0x0000", b"0")),
    "text bits": Form("a.csv", savetxt(BITS.view("i2"), "%d"), "--a-read bits"),
    "text hex floats": Form("a.txt", table(" ", float.hex)),
    "savetxt": Form("a.txt", written(np.savetxt, A)),
    "savetxt header": Form("a.out", savetxt(fmt="%9.4f", header="5 8\nA", footer="end")),
    "savetxt bare header": Form("a.csv", savetxt(delimiter=",", header="a,b,c,d,e,f,g,h", comments="")),
    "savetxt flat": Form("a.txt", savetxt(A.ravel()), SHAPE),
    "csv": Form("a.csv", table()),
    "csv crlf and mark": Form("a.CSV", b"\xef\xbb\xbf" + table(end="\r\n")),
    "csv cr": Form("a.csv", table(end="\r")[:-1]),
    "csv quoted": Form("a.csv", quoted(repr)),
    "csv quoted decimal commas": Form("a.csv", quoted(with_comma)),
    "csv semicolons": Form("a.csv", b"sep=;\n" + table(";")),
    "csv decimal commas": Form("a.csv", table(";", with_comma, ";\n")),
    "csv stated commas": Form("a.csv", table(";", with_comma), "--a-read decimal-comma"),
    "csv blank rows": Form("a.csv", b"\n" + table(end="\n,,,,,,,\n  \n")),
    "csv titles": Form("a.csv", b"Matrix A, 5 x 8\nMa\xdfe vom 3. Mai,,,\n\n" + table()),
    "csv comments": Form("a.csv", b"% one\n// two\n" + table(end=" # a row\n# 1,2\n")),
    "csv empty columns": Form("a.csv", b"".join(b"," + row + b",,\n" for row in table().split())),
    "csv signs": Form("a.csv", table(" , ", lambda value: f"{value:+}".replace("-", "\N{MINUS SIGN}"))),
    "csv of pandas": Form(
        "a.csv", labelled(b",0,1,2,3,4,5,6,7\n", b"%d,"), "--a-read skip-lines=1,skip-columns=1"
    ),
    "csv row names": Form(
        "a.csv", labelled(b"name,a,b,c,d,e,f,g,h\n", b"row %d,"), "--a-read skip-columns=1"
    ),
    "tsv": Form("a.tsv", table("\t", with_comma)),
    "tsv utf-16": Form("a.txt", table("\t", end="\r\n").decode().encode("utf-16")),
    "tsv utf-16 big-endian": Form("a.txt", b"\xfe\xff" + table("\t").decode().encode("utf-16-be")),
    "bars": Form("a.txt", table(" | ")),
    "blanks and decimal commas": Form("a.txt", table("  ", with_comma)),
    "fortran": Form("a.dat", table(" ", lambda value: f"{value:.8E}".replace("E", "D"))),
    "matlab rows": Form("a.txt", table(", ", end=";\n")),
    "cutlass": Form("cutlass_A.mat", cutlass(A).encode() + b"\n"),
}
