"""Runs one of the Triton kernels that test the executor, and keeps what a replay needs to launch its PTX."""

import importlib
import struct
import sys
from pathlib import Path
from typing import Any

import triton
from cases import Case
from lbrec import Tensor
from results import Result
from torch_runner import Tensors

KERNELS = Path(__file__).resolve().parents[2] / "tests/python/with_torch"


def kernel_named(name: str) -> Any:
    if str(KERNELS) not in sys.path:
        sys.path.append(str(KERNELS))
    kernel = getattr(importlib.import_module("ordinary_kernels"), name, None)
    if not isinstance(kernel, triton.JITFunction):
        raise ValueError(f"ordinary_kernels.py has no kernel {name}")
    return kernel


def number(word: str) -> float:
    return int(word) if word.lstrip("-").isdigit() else float(word)


def parameters_of(compiled: Any, words: list[str]) -> list[str]:
    """Those of the PTX entry: names of tensors, and the bits of numbers."""
    parameters = [
        str(struct.unpack("<i", struct.pack("<f", float(word)))[0]) if kind == "fp32" else word
        for word, kind in zip(words, compiled.src.signature.values(), strict=True)
        if kind != "constexpr"
    ]
    # Triton adds pointers to scratch memory, and to memory for profiling.
    return [*parameters, "scratch" if compiled.metadata.global_scratch_size else "0", "0"]


def run_launch(tensors: Tensors, case: Case, inputs: dict[str, Tensor]) -> Result:
    settings = case.settings(kernel="", arguments="", grid=[], warps=4, fuse=True)
    kernel, grid, words = kernel_named(settings["kernel"]), settings["grid"], settings["arguments"].split()
    if len(grid) != 3 or not set(inputs) <= set("abc"):
        raise ValueError("its grid must have three sizes, and its inputs must be among a, b and c")
    operands, compiled, scratch = tensors.operands(case, inputs), [], [0]

    def allocate(size: int, alignment: int, stream: object) -> Any:
        scratch.append(size)
        return tensors.tensor(bytes(size), {"format": "e4m3", "shape": [size]})

    def call(out: object) -> None:
        named = operands | {"d": out}
        arguments = [named[word] if word in named else number(word) for word in words]
        options = {"num_warps": settings["warps"], "enable_fp_fusion": settings["fuse"]}
        compiled.append(kernel[tuple(grid)](*arguments, **options))

    triton.set_allocator(allocate)
    output, agreed = tensors.run_twice(case, call)
    metadata, text = compiled[0].metadata, compiled[0].asm["ptx"].encode()
    fields = {
        "entry": metadata.name,
        "threads": 32 * metadata.num_warps,
        "shared": metadata.shared,
        "scratch": max(scratch),
        "parameters": " ".join(parameters_of(compiled[0], words)),
    }
    ptx = Tensor("u8", (len(text),), text)
    return Result(output, agreed, {"library": f"Triton {triton.__version__}"}, fields, {"ptx": ptx})
