"""The ways to run a case. Each runs it twice and judges nothing."""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import ptx
from cases import Case, Unsupported, byte_size
from driver import Argument, Device, DevicePointer
from fragments import MatrixInstruction, from_registers, to_registers
from lbrec import Tensor, word_bytes
from toolchain import Build

# Two different fills tell an element that was never written from one that happens to look like a fill.
POISONS = (0xA5, 0x5A)
GUARD_BYTES = 256
WORKSPACE_BYTES = 32 << 20
CONV_SETTINGS = {"layout": "nhwc", "stride": [1, 1], "pad": [0, 0], "dilation": [1, 1]}
# For each direction, the operands that stand for X, W and Y.
CONV_OPERANDS = {"fprop": ("x", "w", "d"), "dgrad": ("d", "w", "dy"), "wgrad": ("x", "d", "dy")}
# As in examples/kernels.
KERNEL_TILE, KERNEL_THREADS = 32, 128
KERNEL_OPERATIONS = ("add", "sub", "mul", "div")
KERNEL_INSTRUCTIONS = {
    "f16": "mma.m16n8k8",
    "bf16": "mma.m16n8k16",
    "tf32": "mma.m16n8k8",
    "e4m3": "mma.m16n8k32",
}


@dataclass(frozen=True)
class Result:
    output: bytes
    runs_agreed: bool
    provenance: dict[str, Any]


Runner = Callable[[Case, dict[str, Tensor]], Result]


def compare_runs(first: bytes, second: bytes, element_bytes: int) -> bool:
    """Whether they agree. Raises if an element holds each run's poison."""
    if first == second:
        return True
    poisoned = tuple(bytes([poison]) * element_bytes for poison in POISONS)
    unwritten = sum(
        (first[i : i + element_bytes], second[i : i + element_bytes]) == poisoned
        for i in range(0, len(first), element_bytes)
    )
    if unwritten:
        raise RuntimeError(f"{unwritten} of {len(first) // element_bytes} elements were never written")
    return False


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


def gemm_sizes(case: Case, transpose_b: bool, addend: str) -> dict[str, int]:
    """`addend` is the input of the output's shape and format that the runner can take."""
    formats = {key: operand["format"] for key, operand in case.inputs.items()}
    (m, k), (_, n), out = case.inputs["a"]["shape"], case.output["shape"], case.output["format"]
    operands = {"a": (formats["a"], (m, k)), "b": (formats["b"], (n, k) if transpose_b else (k, n))}
    case.require(operands | {key: (out, (m, n)) for key in ("d", addend) if key in {"d", *formats}})
    return {"m": m, "n": n, "k": k}


def conv_sizes(case: Case, settings: dict[str, Any]) -> dict[str, int]:
    """Of X [n, h, w, c], W [k, r, s, c] and Y [n, p, q, k], then the steps, as conv.cu lists them."""
    direction, groups = settings.get("direction", "fprop"), settings.get("groups", 1)
    if direction not in CONV_OPERANDS:
        raise ValueError(f"its direction must be one of {', '.join(CONV_OPERANDS)}")
    names, operands = CONV_OPERANDS[direction], case.inputs | {"d": case.output}
    if set(operands) != set(names):
        raise ValueError(f"{direction} takes the inputs {' and '.join(sorted(set(names) - {'d'}))}")
    (n, h, w, c), (k, r, s, _) = (operands[name]["shape"] for name in names[:2])
    if type(groups) is not int or groups < 1 or c % groups or k % groups:
        raise ValueError(f"its groups must divide both its {c} channels and its {k} filters")
    stride, pad, dilation = settings["stride"], settings["pad"], settings["dilation"]
    if settings["layout"] != "nhwc" or min(*stride, *dilation) < 1 or min(pad) < 0:
        raise ValueError("it needs the layout nhwc, a positive stride and dilation, and no negative pad")
    p = (h + 2 * pad[0] - dilation[0] * (r - 1) - 1) // stride[0] + 1
    q = (w + 2 * pad[1] - dilation[1] * (s - 1) - 1) // stride[1] + 1
    formats = dict.fromkeys(names, next(iter(case.inputs.values()))["format"]) | {"d": case.output["format"]}
    shapes = (n, h, w, c), (k, r, s, c // groups), (n, p, q, k)
    case.require({name: (formats[name], shape) for name, shape in zip(names, shapes, strict=True)})
    steps = {
        f"{key}_{axis}": settings[key][i]
        for key in ("stride", "pad", "dilation")
        for i, axis in enumerate("hw")
    }
    return {"n": n, "h": h, "w": w, "c": c, "k": k, "r": r, "s": s, "p": p, "q": q} | steps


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
        sizes, operands = gemm_sizes(case, True, "acc_init"), ["a", "b", "acc_init", "d"]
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


class LibraryRunner:
    """cuBLASLt or cuDNN, through the calling convention of vendor.hpp."""

    def __init__(self, name: str, device: Device, build: Build) -> None:
        self.name, self.device = name, device
        self.function = ctypes.CDLL(str(build.product(name))).lastbit_run
        self.function.argtypes, self.function.restype = [ctypes.c_char_p], ctypes.c_char_p
        self.workspace = device.allocate(WORKSPACE_BYTES)

    def request(self, case: Case) -> dict[str, Any]:
        if case.fields["op"] != {"cublaslt": "gemm", "cudnn": "conv"}[self.name]:
            raise ValueError(f"{self.name} has no {case.fields['op']}")
        request: dict[str, Any]
        if self.name == "cudnn":
            settings = case.settings(algorithm="heuristic", direction="fprop", groups=1, **CONV_SETTINGS)
            request = conv_sizes(case, settings)
            request |= {key: settings[key] for key in ("algorithm", "direction", "groups")}
        else:
            request = case.settings(
                transpose_b=False, alpha=1, beta=0, fast_accumulation=False, split_k=0, split_k_format="f32"
            )
            request |= gemm_sizes(case, request["transpose_b"], "c")
            if (request["beta"] != 0) != ("c" in case.inputs):
                raise ValueError("beta and the input c go together")
        return request | {"workspace": self.workspace, "workspace_bytes": WORKSPACE_BYTES}

    def __call__(self, case: Case, inputs: dict[str, Tensor]) -> Result:
        request, provenance = self.request(case), {}
        operands = case.inputs | {"d": case.output}
        letters = {key: key for key in operands}
        if self.name == "cudnn":
            letters = dict(zip(CONV_OPERANDS[request["direction"]], "xwy", strict=True))
        request |= {f"{letters[key]}_format": operand["format"] for key, operand in operands.items()}

        def call(pointers: dict[str, int]) -> None:
            fields = request | {f"{letters[key]}_address": pointer for key, pointer in pointers.items()}
            text = " ".join(f"{key} {int(x) if isinstance(x, bool) else x}" for key, x in fields.items())
            status, _, reply = self.function(text.encode()).decode().partition("\n")
            if status != "done":
                raise (Unsupported if status == "unsupported" else RuntimeError)(reply)
            provenance["library"], _, choices = reply.partition("\n")
            words = choices.split()
            provenance["algorithm"] = dict(zip(words[::2], map(int, words[1::2]), strict=True))

        size, element_bytes = byte_size(case.output), word_bytes(case.output["format"])
        return Result(*run_twice(self.device, plain_data(inputs), size, element_bytes, call), provenance)


def open_torch(_device: Device, _build: Build) -> Runner:
    try:
        import torch_runner  # Slow to import, and PyTorch is optional.
    except ImportError as error:
        raise Unsupported(f"PyTorch cannot be imported: {error}") from None
    return torch_runner.TorchRunner()


OPENERS: dict[str, Callable[[Device, Build], Runner]] = {
    "ptx": InstructionRunner,
    "kernel": KernelRunner,
    "cublaslt": partial(LibraryRunner, "cublaslt"),
    "cudnn": partial(LibraryRunner, "cudnn"),
    "torch": open_torch,
}
