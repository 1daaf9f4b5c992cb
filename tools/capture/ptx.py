"""A kernel for one instruction: each thread loads its registers, runs the instruction and stores the result.

The kernels are written and assembled case by case, so an instruction that ptxas refuses costs only its own.
"""

import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from fragments import MatrixInstruction
from lbrec import FORMAT_BITS, word_bytes

ELEMENTWISE_THREADS = 128
PTX_VERSIONS = ("9.0", "8.8", "8.7", "8.5", "8.4", "8.3", "8.1", "8.0", "7.8")


@dataclass
class Kernel:
    """Its parameters are pointers, one for each operand, in the order of their first use."""

    operands: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    def add(self, *lines: str) -> None:
        self.lines += lines

    def point(self, operand: str, index: str, stride: int) -> None:
        self.operands.append(operand)
        self.add(
            f"ld.param.u64 address, [{operand}_pointer];",
            "cvta.to.global.u64 address, address;",
            f"mad.wide.u32 address, {index}, {stride}, address;",
        )

    def declare(self, operand: str, count: int, bits: int) -> list[str]:
        names = [f"{operand}_{i}" for i in range(count)]
        self.add(f".reg .b{bits} {', '.join(names)};")
        return names

    def load(self, operand: str, count: int, bits: int, stored_bits: int = 0) -> list[str]:
        """Narrower elements are extended with zeros."""
        names, size = self.declare(operand, count, bits), (stored_bits or bits) // 8
        self.point(operand, "thread", count * size)
        self.add(*(f"ld.global.u{8 * size} {name}, [address+{i * size}];" for i, name in enumerate(names)))
        return names

    def store(self, names: list[str], bits: int) -> None:
        self.point("d", "thread", len(names) * bits // 8)
        self.add(*(f"st.global.b{bits} [address+{i * bits // 8}], {name};" for i, name in enumerate(names)))

    def text(self, name: str) -> str:
        parameters = ", ".join(f".param .u64 {operand}_pointer" for operand in self.operands)
        prologue = [
            ".reg .b32 block, lane, thread;",
            ".reg .b64 address;",
            "mov.u32 block, %ctaid.x;",
            "mov.u32 lane, %tid.x;",
            "mov.u32 thread, %ntid.x;",
            "mad.lo.u32 thread, block, thread, lane;",
        ]
        body = "".join(f"  {line}\n" for line in [*prologue, *self.lines, "ret;"])
        return f".visible .entry {name}({parameters})\n{{\n{body}}}\n"


def vector(names: list[str]) -> str:
    return "{" + ", ".join(names) + "}"


def lane_registers(instruction: MatrixInstruction, operand: str) -> tuple[int, int]:
    """Their number and width."""
    bits = instruction.element_bits(operand)
    width = max(bits, 32)
    return len(instruction.places(operand)) * bits // instruction.threads // width, width


def mma_kernel(instruction: MatrixInstruction) -> Kernel:
    kernel = Kernel()
    loaded = {
        operand: kernel.load(operand, *lane_registers(instruction, operand))
        for operand in instruction.shapes()
        if operand != "d"
    }
    count, width = lane_registers(instruction, "d")
    d = kernel.declare("d", count, width)
    arguments = [vector(names) for names in (d, loaded["a"], loaded["b"], loaded["acc_init"])]
    if instruction.sparse:
        arguments += [loaded["metadata"][0], "0"]
    if instruction.scales:
        arguments += [loaded["scale_a"][0], "{0, 0}", loaded["scale_b"][0], "{0, 0}"]
    kernel.add(f"{instruction.spelling} {', '.join(arguments)};")
    kernel.store(d, width)
    return kernel


def wmma_kernel(instruction: MatrixInstruction) -> Kernel:
    kernel = Kernel()
    shape = f"m{instruction.m}n{instruction.n}k{instruction.k}"

    def fragment(operand: str) -> str:
        count, width = lane_registers(instruction, operand)
        kernel.point(operand, "block", count * width // 8 * 32)
        # An f16 fragment of A or B has eight registers on every architecture, half of them copies.
        repeated = operand in ("a", "b") and instruction.a == "f16"
        return vector(kernel.declare(operand, 8 if repeated else count, width))

    def load(operand: str, letter: str, layout: str, type_name: str) -> str:
        names = fragment(operand)
        kernel.add(f"wmma.load.{letter}.sync.aligned.{layout}.{shape}.global.{type_name} {names}, [address];")
        return names

    a, b = load("a", "a", "row", instruction.a), load("b", "b", "col", instruction.b)
    c, d = load("acc_init", "c", "row", instruction.c), fragment("d")
    kernel.add(
        f"{instruction.spelling} {d}, {a}, {b}, {c};",
        f"wmma.store.d.sync.aligned.row.{shape}.global.{instruction.d} [address], {d};",
    )
    return kernel


def wgmma_kernel(instruction: MatrixInstruction) -> Kernel:
    """A comes from registers and B from shared memory, to which each thread copies its share."""
    kernel = Kernel()
    tile_bytes = instruction.n * instruction.k * instruction.element_bits("b") // 8
    share_bits = 8 * tile_bytes // instruction.threads
    a = kernel.load("a", *lane_registers(instruction, "a"))
    (b,) = kernel.load("b", 1, share_bits)
    d = kernel.load("acc_init", *lane_registers(instruction, "acc_init"))
    arguments = [vector(d), vector(a), "descriptor"]
    if instruction.sparse:
        arguments += [*kernel.load("metadata", 1, 32), "0"]
    arguments.append("accumulate")
    if instruction.d != "s32":
        arguments += ["1", "1"]  # Neither A nor B is negated,
    if instruction.element_bits("b") == 16:
        arguments.append("0")  # and B is K-major.
    # The leading offset steps 128 bytes to the next core matrix along k. With 8 rows the stride is not used.
    offsets = (128 // 16) << 16 | (128 // 16) << 32
    kernel.add(
        f".shared .align 128 .b8 tile[{tile_bytes}];",
        ".reg .b32 start, slot;",
        ".reg .b64 descriptor;",
        ".reg .pred accumulate;",
        "mov.u32 start, tile;",
        f"mad.lo.u32 slot, lane, {share_bits // 8}, start;",
        f"st.shared.b{share_bits} [slot+0], {b};",
        "fence.proxy.async.shared::cta;",
        "bar.sync 0;",
        "and.b32 start, start, 0x3ffff;",
        "shr.u32 start, start, 4;",
        "cvt.u64.u32 descriptor, start;",
        f"or.b64 descriptor, descriptor, {offsets:#x};",
        "setp.eq.u32 accumulate, 0, 0;",
        "wgmma.fence.sync.aligned;",
        f"{instruction.spelling} {', '.join(arguments)};",
        "wgmma.commit_group.sync.aligned;",
        "wgmma.wait_group.sync.aligned 0;",
    )
    kernel.store(d, 32)
    return kernel


def matrix_kernel(instruction: MatrixInstruction) -> Kernel:
    return {"mma": mma_kernel, "wmma": wmma_kernel, "wgmma": wgmma_kernel}[instruction.kind](instruction)


def elementwise_types(spelling: str) -> list[tuple[str, bool]]:
    """Of the result and of the operands: a format, and whether it comes in pairs."""
    parts = [re.sub("^ue8m0", "e8m0", part) for part in spelling.split(".")]
    types = [(part.removesuffix("x2"), part.endswith("x2")) for part in parts]
    types = [found for found in types if found[0] in FORMAT_BITS]
    if len(types) != (2 if parts[0] == "cvt" else 1):
        raise ValueError(f"'{spelling}' is not the full PTX spelling of an elementwise instruction")
    return [types[0], types[-1]]


def elementwise_kernel(spelling: str, operands: list[str]) -> Kernel:
    """Of a packed pair, the low element is the one that is given and kept. The high one is +0."""

    def register_bits(name: str, paired: bool) -> int:
        return 8 if name == "e2m1" else 8 * word_bytes(name) * (2 if paired else 1)

    kernel = Kernel()
    result, source = elementwise_types(spelling)
    width = register_bits(*source)
    arguments = [kernel.load(operand, 1, width, 8 * word_bytes(source[0]))[0] for operand in operands]
    if result[1] and not source[1]:
        arguments.insert(0, *kernel.declare("high", 1, width))
        kernel.add(f"mov.b{width} {arguments[0]}, 0;")
    d = kernel.declare("d", 1, register_bits(*result))
    kernel.add(f"{spelling} {', '.join(d + arguments)};")
    kernel.store(d, 8 * word_bytes(result[0]))
    return kernel


def target_of(sm: int) -> str:
    """From sm_90 on, the suffix admits the instructions that only this architecture has."""
    return f"sm_{sm}a" if sm >= 90 else f"sm_{sm}"


class AssemblyError(Exception):
    """ptxas refused a kernel."""


class Assembler:
    def __init__(self, ptxas: Path, sm: int) -> None:
        self.ptxas, self.target = ptxas, target_of(sm)
        for version in PTX_VERSIONS:
            self.version = version
            try:
                self.assemble({"empty": Kernel()})
                return
            except AssemblyError as error:
                refusal = error
        raise refusal

    def describe(self) -> str:
        text = subprocess.run([self.ptxas, "--version"], capture_output=True, text=True, check=True).stdout
        release = re.search(r"V(\d[\d.]+)", text)
        return f"ptxas {release[1] if release else text.strip()} for {self.target}"

    def assemble(self, kernels: dict[str, Kernel]) -> bytes:
        header = f".version {self.version}\n.target {self.target}\n.address_size 64\n\n"
        with tempfile.TemporaryDirectory() as folder:
            source, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
            source.write_text(header + "\n".join(kernel.text(name) for name, kernel in kernels.items()))
            command = [str(self.ptxas), f"-arch={self.target}", source.name, "-o", cubin.name]
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if result.returncode != 0:
                raise AssemblyError(result.stderr.strip())
            return cubin.read_bytes()
