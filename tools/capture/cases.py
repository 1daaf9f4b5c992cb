"""Reads the cases of docs/recordings.md, and makes their inputs."""

import ctypes
import json
import math
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lbrec import FORMAT_BITS, Tensor, word_bytes

CASE_VERSION = 1
RUNNERS = ("ptx", "kernel", "cublaslt", "cudnn", "torch", "triton")
MAX_TENSOR_BYTES = 1 << 30
STANDARD_FIELDS = {"lastbit_case", "name", "op", "runner", "min_sm", "max_sm", "inputs", "output"}


class CaptureError(Exception):
    """Nothing can be captured."""


class Unsupported(Exception):
    """This machine lacks what a case needs."""


@dataclass(frozen=True)
class Case:
    fields: dict[str, Any]
    folder: Path  # The files that it names lie here.

    @property
    def name(self) -> str:
        return str(self.fields["name"])

    @property
    def inputs(self) -> dict[str, Any]:
        return dict(self.fields["inputs"])

    @property
    def output(self) -> dict[str, Any]:
        return dict(self.fields["output"])

    def runs_on(self, sm: int) -> bool:
        return bool(self.fields.get("min_sm", 0) <= sm <= self.fields.get("max_sm", sm))

    def settings(self, **defaults: Any) -> dict[str, Any]:
        """A field that the runner ignored would describe a computation that did not run."""
        if unknown := set(self.fields) - STANDARD_FIELDS - set(defaults):
            raise ValueError(
                f"the {self.fields['runner']} runner has no setting {', '.join(sorted(unknown))}"
            )
        return {key: self.fields.get(key, default) for key, default in defaults.items()}

    def require(self, operands: dict[str, tuple[str, tuple[int, ...]]]) -> None:
        """Exactly these operands, each with a format and a shape, so that no kernel runs out of bounds."""
        given = {
            key: (operand["format"], tuple(operand["shape"]))
            for key, operand in (self.inputs | {"d": self.output}).items()
        }
        if given != operands:
            raise ValueError(f"its operands are {given}, but must be {operands}")


def byte_size(operand: dict[str, Any]) -> int:
    return int(math.prod(operand["shape"]) * word_bytes(operand["format"]))


def check_operand(key: str, operand: dict[str, Any]) -> None:
    if operand["format"] not in FORMAT_BITS:
        raise ValueError(f"'{key}' has an unknown format; choose from {', '.join(FORMAT_BITS)}")
    if not all(type(extent) is int and extent > 0 for extent in operand["shape"]):
        raise ValueError(f"the shape of '{key}' must be a list of positive counts")
    if byte_size(operand) > MAX_TENSOR_BYTES:
        raise ValueError(f"'{key}' exceeds the limit of {MAX_TENSOR_BYTES} bytes")


def check_case(fields: dict[str, Any]) -> None:
    if fields["lastbit_case"] != CASE_VERSION:
        raise ValueError(f"it has version {fields['lastbit_case']}, and this runner reads {CASE_VERSION}")
    if not re.fullmatch(r"\w[\w.-]{0,199}", fields["name"], re.ASCII):
        raise ValueError("its name must be up to 200 letters, digits, dots, hyphens and underscores")
    if fields["runner"] not in RUNNERS:
        raise ValueError(f"its runner must be one of {', '.join(RUNNERS)}")
    if fields["op"] not in ("mma", "gemm", "conv", "attention", "op", "cast", "quantize", "launch"):
        raise ValueError("its op must be mma, gemm, conv, attention, op, cast, quantize or launch")
    if any(type(fields.get(key, 0)) is not int for key in ("min_sm", "max_sm")):
        raise ValueError("min_sm and max_sm must be numbers such as 90")
    check_operand("output", fields["output"])
    for key, operand in fields["inputs"].items():
        check_operand(key, operand)
        if ("file" in operand) == ("fill" in operand):
            raise ValueError(f"'{key}' needs either a file or a fill")


def read_suite(path: Path) -> list[Case]:
    cases: dict[str, Case] = {}
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
            check_case(fields)
            if fields["name"] in cases:
                raise ValueError("an earlier case has its name")
        except KeyError as error:
            raise CaptureError(f"{path}, line {number}: it lacks {error}; see docs/recordings.md") from None
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise CaptureError(f"{path}, line {number}: {error}; see docs/recordings.md") from None
        cases[fields["name"]] = Case(fields, path.parent)
    return list(cases.values())


def digest(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


class InputMaker:
    """Calls the very generator that the replay uses, built on its own."""

    def __init__(self, library: Path) -> None:
        self.fill = ctypes.CDLL(str(library)).lastbit_fill
        self.fill.restype = ctypes.c_char_p
        self.fill.argtypes = [*[ctypes.c_char_p] * 2, ctypes.c_uint64, ctypes.c_int64, ctypes.c_void_p]

    def generate(self, operand: dict[str, Any]) -> bytes:
        buffer = ctypes.create_string_buffer(byte_size(operand))
        recipe = operand["format"].encode(), operand["fill"].encode(), operand.get("seed", 0)
        if error := self.fill(*recipe, math.prod(operand["shape"]), buffer):
            raise ValueError(error.decode())
        return buffer.raw

    def make(self, case: Case) -> dict[str, Tensor]:
        tensors = {}
        for key, operand in case.inputs.items():
            data = self.generate(operand) if "fill" in operand else read_raw(case.folder, operand)
            if operand.get("crc32", digest(data)) != digest(data):
                raise ValueError(
                    f"input '{key}' has the digest {digest(data)}, not {operand['crc32']}; "
                    "write the suite again with the lastbit of this checkout"
                )
            tensors[key] = Tensor(operand["format"], tuple(operand["shape"]), data)
        return tensors


def read_raw(folder: Path, operand: dict[str, Any]) -> bytes:
    path: Path = folder / operand["file"]
    if path.stat().st_size != byte_size(operand):
        raise ValueError(f"{path} must hold the bare elements, {byte_size(operand)} bytes")
    data, bits = path.read_bytes(), FORMAT_BITS[operand["format"]]
    if bits < 8 and max(data) >> bits:
        raise ValueError(f"{path} must hold one element in the low bits of each byte")
    return data
