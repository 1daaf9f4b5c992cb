"""The ways to run a case. Each runs it twice and judges nothing."""

import ctypes
import importlib
import math
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import ptx
from cases import Case, Unsupported, byte_size
from convolutions import CONV_OPERANDS, CONV_SETTINGS, conv_sizes
from driver import Argument, Device, DevicePointer
from fragments import MatrixInstruction, from_registers, to_registers
from lbrec import Tensor, word_bytes
from products import cublas_scales, read_product
from results import POISONS, Result, Runner, compare_runs
from toolchain import Build

GUARD_BYTES = 256
WORKSPACE_BYTES = 32 << 20
# As in examples/kernels.
KERNEL_TILE, KERNEL_THREADS = 32, 128
KERNEL_OPERATIONS = ("add", "sub", "mul", "div")
KERNEL_INSTRUCTIONS = {
    "f16": "mma.m16n8k8",
    "bf16": "mma.m16n8k16",
    "tf32": "mma.m16n8k8",
    "e4m3": "mma.m16n8k32",
}


@contextmanager
def device_memory(device: Device, size: int) -> Iterator[int]:
    pointer = device.allocate(size)
    yield pointer
    device.free(pointer)  # Not after an error, which a failing free would hide.


def run_twice(
    device: Device,
    inputs: dict[str, bytes],
    size: int,
    element_bytes: int,
    call: Callable[[dict[str, int]], None],
) -> tuple[bytes, bool]:
    """`call` gets the address of each input, and that of the output as `d`."""
    outputs = []
    with ExitStack() as stack:
        sizes = {key: len(data) for key, data in inputs.items()} | {"d": size + GUARD_BYTES}
        pointers = {key: stack.enter_context(device_memory(device, count)) for key, count in sizes.items()}
        for key, data in inputs.items():
            device.upload(pointers[key], data)
        for poison in POISONS:
            device.upload(pointers["d"], bytes([poison]) * sizes["d"])
            device.synchronize()
            call(pointers)
            device.synchronize()
            data = device.download(pointers["d"], sizes["d"])
            if data[size:] != bytes([poison]) * GUARD_BYTES:
                raise RuntimeError("it wrote past the end of its output")
            outputs.append(data[:size])
    return outputs[0], compare_runs(outputs[0], outputs[1], element_bytes)


def kernel_for(case: Case) -> ptx.Kernel:
    if case.fields["op"] == "mma":
        return ptx.matrix_kernel(MatrixInstruction.parse(case.fields["instruction"]))
    return ptx.elementwise_kernel(case.fields["instruction"], sorted(case.inputs))


class InstructionRunner:
    """One PTX instruction, on per-lane registers."""

    def __init__(self, device: Device, build: Build) -> None:
        self.device, self.assembler = device, ptx.Assembler(build.ptxas(), device.sm)
        self.provenance = {"compiler": self.assembler.describe()}

    def __call__(self, case: Case, inputs: dict[str, Tensor]) -> Result:
        run = self.run_matrix if case.fields["op"] == "mma" else self.run_elementwise
        return Result(*run(case, inputs), self.provenance)

    def launch(
        self, case: Case, data: dict[str, bytes], blocks: int, threads: int, size: int
    ) -> tuple[bytes, bool]:
        kernel = kernel_for(case)
        function = self.device.load(self.assembler.assemble({"run": kernel}), "run")

        def call(pointers: dict[str, int]) -> None:
            self.device.launch(
                function, blocks, threads, [DevicePointer(pointers[x]) for x in kernel.operands]
            )

        return run_twice(self.device, data, size, word_bytes(case.output["format"]), call)

    def run_matrix(self, case: Case, inputs: dict[str, Tensor]) -> tuple[bytes, bool]:
        settings = case.settings(instruction="", transpose_b=False)
        instruction = MatrixInstruction.parse(settings["instruction"])
        count = case.output["shape"][0]
        if not settings["transpose_b"] or count % instruction.blocks:
            raise ValueError(f"it needs transpose_b, and a multiple of {instruction.blocks} products")
        formats = {"a": instruction.a, "b": instruction.b, "acc_init": instruction.c, "d": instruction.d}
        scale = "ue4m3" if instruction.spelling.endswith("ue4m3") else "e8m0"
        formats |= {"metadata": "u32", "scale_a": scale, "scale_b": scale}
        case.require({key: (formats[key], (count, *shape)) for key, shape in instruction.shapes().items()})
        registers = {key: to_registers(instruction, key, tensor.data) for key, tensor in inputs.items()}
        blocks = count // instruction.blocks
        output, agreed = self.launch(case, registers, blocks, instruction.threads, byte_size(case.output))
        return from_registers(instruction, output), agreed

    def run_elementwise(self, case: Case, inputs: dict[str, Tensor]) -> tuple[bytes, bool]:
        (result, _), (source, _) = ptx.elementwise_types(case.settings(instruction="")["instruction"])
        shape = tuple(case.output["shape"])
        case.require({key: (source, shape) for key in "abc"[: len(inputs)]} | {"d": (result, shape)})
        blocks = -(-byte_size(case.output) // word_bytes(result) // ptx.ELEMENTWISE_THREADS)
        count = blocks * ptx.ELEMENTWISE_THREADS
        padded = {key: tensor.data.ljust(count * tensor.word_bytes, b"\0") for key, tensor in inputs.items()}
        output, agreed = self.launch(
            case, padded, blocks, ptx.ELEMENTWISE_THREADS, count * word_bytes(result)
        )
        return output[: byte_size(case.output)], agreed


def plain_data(inputs: dict[str, Tensor]) -> dict[str, bytes]:
    return {key: tensor.data for key, tensor in inputs.items()}


@dataclass(frozen=True)
class KernelCall:
    name: str
    sizes: list[int]  # The first parameter: a struct of ints.
    operands: list[str]
    blocks: int


def product_call(case: Case) -> KernelCall:
    if case.fields["op"] == "gemm":
        settings = case.settings(instruction="", transpose_b=False)
        sizes, operands = read_product(case, True, ["acc_init"]).sizes, ["a", "b", "acc_init", "d"]
        rows, columns = sizes["m"], sizes["n"]
    else:
        settings = case.settings(instruction="", **CONV_SETTINGS)
        sizes, operands = conv_sizes(case, settings), ["x", "w", "d"]
        rows, columns = sizes["n"] * sizes["p"] * sizes["q"], sizes["k"]
    name, other = (case.inputs[key]["format"] for key in operands[:2])
    given = (other, settings["instruction"], case.output["format"])
    if given != (name, KERNEL_INSTRUCTIONS.get(name), "f32") or not settings.get("transpose_b", True):
        raise ValueError(f"the kernels take B transposed, give f32 and use {KERNEL_INSTRUCTIONS}")
    tiles = -(-rows // KERNEL_TILE) * -(-columns // KERNEL_TILE)
    return KernelCall(f"{case.fields['op']}_{name}", list(sizes.values()), operands, tiles)


def binary_op_call(case: Case) -> KernelCall:
    name, shape = case.output["format"], tuple(case.output["shape"])
    spellings = [f"{operation}.rn.{name}" for operation in KERNEL_OPERATIONS]
    instruction = case.settings(instruction="")["instruction"]
    if name not in ("f32", "f16", "bf16") or instruction not in spellings:
        raise ValueError(
            f"the kernels compute {', '.join(KERNEL_OPERATIONS)} as .rn.f32, .rn.f16 or .rn.bf16"
        )
    case.require(dict.fromkeys("abd", (name, shape)))
    count = math.prod(shape)
    blocks = min(-(-count // KERNEL_THREADS), 1024)
    return KernelCall(f"op_{name}", [spellings.index(instruction), count], ["a", "b", "d"], blocks)


class KernelRunner:
    """The kernels of examples/kernels."""

    def __init__(self, device: Device, build: Build) -> None:
        self.device, self.image = device, build.product("kernels").read_bytes()
        self.provenance = {"compiler": ptx.Assembler(build.ptxas(), device.sm).describe()}

    def __call__(self, case: Case, inputs: dict[str, Tensor]) -> Result:
        if case.fields["op"] not in ("gemm", "conv", "op"):
            raise ValueError(f"there is no kernel for {case.fields['op']}")
        kernel = binary_op_call(case) if case.fields["op"] == "op" else product_call(case)
        function = self.device.load(self.image, kernel.name)

        def call(pointers: dict[str, int]) -> None:
            arguments: list[Argument] = [(ctypes.c_int * len(kernel.sizes))(*kernel.sizes)]
            arguments += [DevicePointer(pointers.get(operand, 0)) for operand in kernel.operands]
            self.device.launch(function, kernel.blocks, KERNEL_THREADS, arguments)

        size, element_bytes = byte_size(case.output), word_bytes(case.output["format"])
        return Result(*run_twice(self.device, plain_data(inputs), size, element_bytes, call), self.provenance)


class Library:
    """cuBLASLt or cuDNN, through the calling convention of vendor.hpp."""

    def __init__(self, name: str, device: Device, build: Build) -> None:
        self.device = device
        self.function = ctypes.CDLL(str(build.product(name))).lastbit_run
        self.function.argtypes, self.function.restype = [ctypes.c_char_p], ctypes.c_char_p
        self.workspace = {"workspace": device.allocate(WORKSPACE_BYTES), "workspace_bytes": WORKSPACE_BYTES}

    def run(
        self, case: Case, request: dict[str, Any], data: dict[str, bytes], count: int, names: dict[str, str]
    ) -> Result:
        """The output has `count` elements. `names` has the operands that the library calls otherwise."""
        operands, provenance = case.inputs | {"d": case.output}, dict[str, Any]()
        formats = {f"{names.get(key, key)}_format": operand["format"] for key, operand in operands.items()}

        def call(pointers: dict[str, int]) -> None:
            addresses = {f"{names.get(key, key)}_address": pointer for key, pointer in pointers.items()}
            fields = request | self.workspace | formats | addresses
            text = " ".join(f"{key} {int(x) if isinstance(x, bool) else x}" for key, x in fields.items())
            status, _, reply = self.function(text.encode()).decode().partition("\n")
            if status != "done":
                raise (Unsupported if status == "unsupported" else RuntimeError)(reply)
            provenance["library"], _, choices = reply.partition("\n")
            words = choices.split()
            provenance["algorithm"] = dict(zip(words[::2], map(int, words[1::2]), strict=True))

        element_bytes = word_bytes(case.output["format"])
        return Result(*run_twice(self.device, data, count * element_bytes, element_bytes, call), provenance)


def run_cublaslt(library: Library, case: Case, inputs: dict[str, Tensor]) -> Result:
    if case.fields["op"] != "gemm":
        raise ValueError(f"cublaslt has no {case.fields['op']}")
    request = case.settings(
        transpose_b=False,
        alpha=1,
        beta=0,
        fast_accumulation=False,
        split_k=0,
        split_k_format="f32",
        out_scale=None,
        window=None,
    )
    out_scale, window = request.pop("out_scale"), request.pop("window")
    product = read_product(case, request["transpose_b"], ("c", "bias", "scale_a", "scale_b"), window)
    if (request["beta"] != 0) != ("c" in inputs):
        raise ValueError("beta and the input c go together")
    data = plain_data(inputs)
    for key, scaling in product.scalings.items():
        data[key], request[f"{key}_mode"] = cublas_scales(key, scaling, inputs[key]), scaling
    if out_scale is not None:
        data["out_scale"] = struct.pack("<f", out_scale)
    result = library.run(case, request | product.sizes, data, product.m * product.n, {})
    return replace(result, output=product.cut_window(result.output))


def run_cudnn(library: Library, case: Case, inputs: dict[str, Tensor]) -> Result:
    if case.fields["op"] != "conv":
        raise ValueError(f"cudnn has no {case.fields['op']}")
    settings = case.settings(algorithm="heuristic", direction="fprop", groups=1, **CONV_SETTINGS)
    request = conv_sizes(case, settings) | {
        key: settings[key] for key in ("algorithm", "direction", "groups")
    }
    names = dict(zip(CONV_OPERANDS[settings["direction"]], "xwy", strict=True))
    return library.run(case, request, plain_data(inputs), math.prod(case.output["shape"]), names)


def open_optional(module: str, runner: str, needs: str, _device: Device, _build: Build) -> Runner:
    """Their libraries are slow to import, and may be missing."""
    try:
        opener: Callable[[], Runner] = getattr(importlib.import_module(module), runner)
    except ImportError as error:
        raise Unsupported(f"{needs} cannot be imported: {error}") from None
    return opener()


OPENERS: dict[str, Callable[[Device, Build], Runner]] = {
    "ptx": InstructionRunner,
    "kernel": KernelRunner,
    "cublaslt": lambda device, build: partial(run_cublaslt, Library("cublaslt", device, build)),
    "cudnn": lambda device, build: partial(run_cudnn, Library("cudnn", device, build)),
    "torch": partial(open_optional, "torch_runner", "TorchRunner", "PyTorch"),
    "triton": partial(open_optional, "triton_runner", "TritonRunner", "Triton or PyTorch"),
}
