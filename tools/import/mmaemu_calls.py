"""mmaemu's whole fp8 GEMMs of cuBLASLt, each with the split that the library logged: index.csv."""

import ast
import csv
import struct
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from lbrec import FORMAT_BITS, DataError, Provenance, Recording, Tensor, from_codes, word_bytes

MERGES = {"in-order": "parallel", "folded": "folded"}
METHODS = {"sm89": "published words", "sm90": "rebuilt from the published recipe, with the published SHA-256"}


def recognises(folder: Path) -> bool:
    return (folder / "index.csv").is_file() and (folder / "h100-digests.csv").is_file()


def stored_tensor(archive: ZipFile, key: str, format_name: str) -> Tensor:
    """From a .npy of version 1 that holds bit patterns, so that the importer needs no NumPy."""
    data = archive.read(f"{key}.npy")
    if data[:7] != b"\x93NUMPY\x01":
        raise DataError(f"{archive.filename}: {key} is not a .npy of version 1")
    end = 10 + int.from_bytes(data[8:10], "little")
    header = ast.literal_eval(data[10:end].decode("latin-1"))
    size = word_bytes(format_name)
    if header["fortran_order"] or header["descr"] not in (f"<u{size}", f"|u{size}"):
        raise DataError(
            f"{archive.filename}: {key} does not hold {format_name} bit patterns in row-major order"
        )
    return Tensor(format_name, header["shape"], data[end:])


def case_of(call: dict[str, str]) -> dict[str, object]:
    """The library's preset supplies its promotion, its epilogue and the saturation of fp8."""
    case: dict[str, object] = {key: call[key] for key in ("arch", "a_format", "b_format", "out_format")}
    case |= {"op": "gemm", "kernel": "cublaslt-fast" if int(call["fast_accum"]) else "cublaslt"}
    if int(call["split_k"]) > 1:
        case["schedule"] = (
            f"--split-k {call['split_k']} --split-k-grain {call['grain']} --split-k-deal {call['deal']} "
            f"--split-k-merge {MERGES[call['merge']]}"
        )
    # The library ignores the result's scale unless the output is fp8.
    if call["scale_result"] and FORMAT_BITS[call["out_format"]] == 8:
        (case["out_scale"],) = struct.unpack(">f", bytes.fromhex(call["scale_result"]))
    return case


def read_calls(path: Path, calls: list[dict[str, str]]) -> Iterator[Recording]:
    with ZipFile(path) as archive:
        shared = cache(stored_tensor)  # Many calls have the same operands.
        for call in calls:
            tensors = {key: shared(archive, call[key], call[f"{key}_format"]) for key in "ab"}
            tensors |= {key: from_codes("f32", (1,), [int(call[key], 16)]) for key in ("scale_a", "scale_b")}
            tensors["d"] = stored_tensor(archive, call["id"], call["out_format"])
            provenance = Provenance(
                device=call["device"],
                source="mmaemu, github.com/astding/mmaemu",
                method=METHODS[call["arch"]],
                licence="Apache-2.0",
                files=f"{path.name} ({call['source']})",
            )
            yield Recording(call["id"], case_of(call), tensors, provenance)


def read(folder: Path) -> Iterator[Recording]:
    with (folder / "index.csv").open(encoding="utf-8", newline="") as lines:
        calls = list(csv.DictReader(lines))
    for file in sorted({call["file"] for call in calls}):
        try:
            yield from read_calls(folder / file, [call for call in calls if call["file"] == file])
        except (BadZipFile, zlib.error) as error:
            raise DataError(f"{folder / file} is damaged ({error}); fetch it again") from error
