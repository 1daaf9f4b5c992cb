"""A device that interprets the runner's PTX on the CPU. Its results have the origin `model`.

It shares nothing with the runner: lanes follow the vendor's tables, and addresses are checked.
"""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
from harness import layout

TYPE_BITS = {"f32": 32, "tf32": 32, "f16": 16, "bf16": 16, "e4m3": 8, "e5m2": 8}
SHARED_BASE = 0x400
INTEGER_OPERATIONS = {
    "mov": lambda a: a,
    "cvta": lambda a: a,
    "mad": lambda a, b, c: a * b + c,
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "shr": lambda a, b: a >> b,
    "setp": lambda a, b: (a == b).astype("u8"),
}


class StandIn:
    def __init__(self, program, sm=90):
        self.program, self.sm = program, sm
        self.provenance = {"origin": "model", "device": "stand-in"}
        self.memory = {}
        self.next_address = 1 << 40

    def allocate(self, size):
        self.next_address += 1 << 32
        self.memory[self.next_address] = np.zeros(size, "u1")
        return self.next_address

    def free(self, pointer):
        del self.memory[pointer]

    def upload(self, pointer, data):
        self.memory[pointer][np.arange(len(data))] = np.frombuffer(data, "u1")

    def download(self, pointer, size):
        return self.memory[pointer][np.arange(size)].tobytes()

    def load(self, image, name):
        return image.decode()

    def launch(self, function, blocks, threads, arguments):
        Launch(self, blocks, threads).run(function, [argument.value for argument in arguments])

    def synchronize(self):
        pass


class Emulator(StandIn):
    """Runs the kernels of examples/kernels lane by lane, in this process."""

    def load(self, image, name):
        return name

    def launch(self, function, blocks, threads, arguments):
        module = ctypes.CDLL(str(self.program.parents[1] / "tests/liblastbit_emulated_kernels.so"))
        module.launch_emulated.restype = ctypes.c_char_p
        sizes, *pointers = arguments
        values = [sizes, *(ctypes.c_void_p(x.value and self.memory[x.value].ctypes.data) for x in pointers)]
        packed = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        if error := module.launch_emulated(function.encode(), b"sm%d" % self.sm, blocks, threads, packed):
            raise RuntimeError(error.decode())


def canonical(values, word):
    """With NVIDIA's NaN."""
    return np.where(np.isnan(values), np.iinfo(word).max >> 1, values.view(word)).astype("u8")


def as_f32(words):
    return words.astype("u4").view("f4")


def to_e4m3(words):
    return canonical(as_f32(words).clip(-448, 448).astype(ml_dtypes.float8_e4m3fn), "u1")


ELEMENTWISE = {
    "sub.rn.f32": lambda a, b: canonical(as_f32(a) - as_f32(b), "u4"),
    "cvt.rn.f16.f32": lambda a: canonical(as_f32(a).astype("f2"), "u2"),
    "cvt.f32.f16": lambda a: canonical(a.astype("u2").view("f2").astype("f4"), "u4"),
    "cvt.rn.satfinite.e4m3x2.f32": lambda high, low: to_e4m3(high) << 8 | to_e4m3(low),
}


class Launch:
    """All threads in step: a register is an array of [block, thread]."""

    def __init__(self, device, blocks, threads):
        self.device, self.blocks = device, blocks
        block, thread = np.indices((blocks, threads), "u8")
        self.registers = {"%ctaid.x": block, "%tid.x": thread, "%ntid.x": 0 * thread + threads}
        self.shared = None
        self.fragments = {}
        self.executed = []

    def value(self, operand):
        if operand in self.registers:
            return self.registers[operand]
        return 0 * self.registers["%tid.x"] + int(operand, 0)

    def bytes_at(self, operand, size):
        """The allocation, and the places in it of `size` bytes for each thread."""
        name, _, offset = operand.strip("[]").partition("+")
        addresses = self.value(name).astype("i8") + int(offset or 0)
        assert not (addresses % min(size, 32)).any(), "misaligned"
        base = int(addresses.flat[0]) >> 32 << 32
        return self.device.memory.get(base), (addresses - base)[..., None] + np.arange(size)

    def run(self, text, arguments):
        parameters = dict(zip(re.findall(r"\.param \.u64 (\w+)", text), arguments, strict=True))
        for line in re.findall(r"^  (.*);$", text, re.MULTILINE):
            opcode, _, rest = line.partition(" ")
            operands = re.findall(r"\{[^}]*\}|[^, ]+", rest)
            if opcode == "ld.param.u64":
                self.registers[operands[0]] = self.value(str(parameters[operands[1].strip("[]")]))
            elif opcode == ".shared":
                self.shared = np.zeros((self.blocks, int(re.search(r"\[(\d+)\]", rest)[1])), "u1")
                self.registers["tile"] = self.value(str(SHARED_BASE))
            elif not re.match(r"\.reg|ret|bar|fence|wgmma\.(fence|commit|wait)", opcode):
                self.execute(opcode, operands)
            self.executed.append(opcode)

    def execute(self, opcode, operands):
        kind = opcode.split(".")[0]
        if kind in ("ld", "st"):
            self.move(opcode, *operands)
        elif kind == "wmma":
            self.wmma(opcode, operands)
        elif kind in ("mma", "wgmma"):
            self.mma(opcode, operands)
        else:
            operation = (
                ELEMENTWISE.get(opcode) or INTEGER_OPERATIONS["mov" if opcode == "cvt.u64.u32" else kind]
            )
            with np.errstate(all="ignore"):
                self.registers[operands[0]] = operation(*map(self.value, operands[1:]))

    def move(self, opcode, target, source):
        size = int(re.search(r"\d+$", opcode)[0]) // 8
        if opcode.startswith("ld.global"):
            memory, places = self.bytes_at(source, size)
            self.registers[target] = memory[places].view(f"u{size}")[..., 0].astype("u8")
            return
        memory, places = self.bytes_at(target, size)
        data = self.value(source).astype(f"u{size}")[..., None].view("u1")
        if opcode.startswith("st.shared"):
            self.shared[np.arange(self.blocks)[:, None, None], places - SHARED_BASE] = data
        else:
            memory[places] = data

    def product(self, opcode, types, a, b, c):
        """Of batches of bit patterns, with B as [k, n]."""
        with tempfile.TemporaryDirectory() as folder:
            for name, codes, format_name in zip("abc", (a, b, c), types[1:], strict=True):
                np.save(Path(folder, name), codes.astype(f"u{TYPE_BITS[format_name] // 8}"))
            if types[3] != types[0]:
                np.save(Path(folder, "c"), c.astype("u2").view("f2"))
            words = f"gemm a.npy b.npy --acc-init c.npy -o d.npy --a-format {types[1]} --b-format {types[2]}"
            words += f" --arch sm{self.device.sm} --instruction {opcode}"
            subprocess.run([self.device.program, *words.split()], cwd=folder, check=True)
            return np.load(Path(folder, "d.npy")).view(f"u{TYPE_BITS[types[0]] // 8}")

    def wmma(self, opcode, operands):
        m, n, k = map(int, re.search(r"\.m(\d+)n(\d+)k(\d+)", opcode).groups())
        _, action, letter, *words = opcode.split(".")
        if action == "mma":
            (a, a_type), (b, b_type), (c, c_type) = (self.fragments[name] for name in operands[1:])
            self.fragments[operands[0]] = self.product(opcode, [c_type, a_type, b_type, c_type], a, b, c)
            return
        rows, columns = {"a": (m, k), "b": (k, n)}.get(letter, (m, n))
        size = TYPE_BITS[words[-1]] // 8
        memory, places = self.bytes_at(operands[action == "load"], rows * columns * size)
        assert (places == places[:, :1]).all(), "every lane must give one address"
        if action == "store":
            assert "row" in words
            memory[places[:, 0]] = self.fragments[operands[1]].reshape(self.blocks, -1).view("u1")
            return
        codes = memory[places[:, 0]].view(f"u{size}")
        matrix = codes.reshape(-1, rows, columns) if "row" in words else codes.reshape(-1, columns, rows).mT
        self.fragments[operands[0]] = matrix, words[-1]

    def gather(self, opcode, operand, bits, vector):
        lane, register, bit, block, row, column = np.array(layout(opcode, operand, bits)).T
        words = np.stack([self.registers[name] for name in vector.strip("{}").split(", ")], axis=-1)
        matrices = np.zeros((self.blocks, block.max() + 1, row.max() + 1, column.max() + 1), "u8")
        matrices[:, block, row, column] = words[:, lane, register] >> bit.astype("u8") & (1 << bits) - 1
        return matrices.reshape(-1, *matrices.shape[2:])

    def shared_tile(self, descriptor, size, depth):
        """B as a descriptor of a K-major tile without swizzle describes it."""
        word = int(descriptor.flat[0])
        assert word >> 46 == 0 and (descriptor == word).all()
        assert self.executed.index("fence.proxy.async.shared::cta") < self.executed.index("bar.sync")
        assert self.executed[-1] == "wgmma.fence.sync.aligned"
        start, leading = 16 * (word & 0x3FFF), 16 * (word >> 16 & 0x3FFF)
        row, byte = np.indices((8, depth * size))
        places = start - SHARED_BASE + leading * (byte // 16) + 16 * row + byte % 16
        return np.ascontiguousarray(self.shared[:, places]).view(f"u{size}").mT

    def mma(self, opcode, operands):
        types = [word for word in opcode.split(".") if word in TYPE_BITS]
        types += types[:1] if len(types) == 3 else []
        d_bits, a_bits, b_bits, c_bits = (TYPE_BITS[name] for name in types)
        a = self.gather(opcode, "A", a_bits, operands[1])
        if opcode.startswith("wgmma"):
            assert self.value(operands[3]).all() and operands[4:] in (["1", "1"], ["1", "1", "0"])
            b, c = self.shared_tile(self.value(operands[2]), b_bits // 8, a.shape[2]), operands[0]
        else:
            b, c = self.gather(opcode, "B", b_bits, operands[2]), operands[3]
        d = self.product(opcode, types, a, b, self.gather(opcode, "D", c_bits, c))
        d = d.reshape(self.blocks, -1, *d.shape[1:]).astype("u8")
        names = operands[0].strip("{}").split(", ")
        self.registers |= {name: self.value("0") for name in names}
        for lane, register, bit, block, row, column in layout(opcode, "D", d_bits):
            self.registers[names[register]][:, lane] |= d[:, block, row, column] << bit
