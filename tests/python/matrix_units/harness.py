"""Wraps some PTX in a kernel that loads its registers and shared memory, and stores both again."""

import numpy as np
import pytest
from lastbit import ptx

RANDOM = np.random.default_rng(17)


def words(*shape):
    return RANDOM.integers(0, 1 << 32, shape, np.uint32)


def tame(shape, format):
    """Random words whose elements are finite and of like size, so that every term shows in a sum."""
    if format in ("f32", "tf32", "f16", "f64"):
        kind = {"f16": np.float16, "f64": np.float64}.get(format, np.float32)
        count = int(np.prod(shape)) * 4 // np.dtype(kind).itemsize
        return RANDOM.standard_normal(count).astype(kind).view(np.uint32).reshape(shape)
    keep, force = {
        "bf16": (0x81FF81FF, 0x3E003E00),
        "e4m3": (0xB7B7B7B7, 0),
        "e5m2": (0x8F8F8F8F, 0x30303030),
        "e8m0": (0x03030303, 0x7C7C7C7C),
        "ue4m3": (0x0F0F0F0F, 0x30303030),
    }.get(format, (0xFFFFFFFF, 0))
    return words(*shape) & np.uint32(keep) | np.uint32(force)


def vector(name, count, first=0):
    return "{" + ", ".join(f"%{name}{i}" for i in range(first, first + count)) + "}"


def run(arch, body, shared=None, spare=0, wide="", threads=None, more=(), results=None, **registers):
    """Each keyword is a register file, [threads, count], which the body calls %name0 and so on.

    The registers in `wide` have 64 bits. %smem is the address of `shared`, after which lie `spare`
    unwritten bytes. %more0 and so on hold the arguments in `more`. The files in `results` are stored;
    by default, all.
    """
    options = registers.pop("options", {})
    memory = np.zeros(16, np.uint8) if shared is None else np.array(shared).view(np.uint8).reshape(-1)
    files = {name: np.array(file, np.uint32) for name, file in registers.items()}
    threads = threads or len(next(iter(files.values())))
    parameters = [f".param .u64 {name}_at" for name in ["memory", *files]]
    head, tail = [], []
    for name, file in files.items():
        size = 8 if name in wide else 4
        count = file.shape[1] * 4 // size
        head += [
            f".reg .b{8 * size} %{name}<{count}>; .reg .b64 %{name}_at;",
            f"ld.param.u64 %{name}_at, [{name}_at];",
        ]
        head += [f"mad.wide.u32 %{name}_at, %thread, {count * size}, %{name}_at;"]
        head += [f"ld.global.b{8 * size} %{name}{i}, [%{name}_at + {size * i}];" for i in range(count)]
        if results is None or name in results:
            tail += [f"st.global.b{8 * size} [%{name}_at + {size * i}], %{name}{i};" for i in range(count)]
    for i, argument in enumerate(more):
        is_map = isinstance(argument, bytes)
        parameters += [f".param .align 64 .b8 more{i}[128]" if is_map else f".param .u64 more{i}"]
        head += [f".reg .b64 %more{i};"]
        head += [
            f"mov.b64 %more{i}, more{i}; cvta.param.u64 %more{i}, %more{i};"
            if is_map
            else f"ld.param.u64 %more{i}, [more{i}];"
        ]

    def each_word(label, statements):
        return f"""mul.lo.u32 %at, %thread, 4; {label}: setp.ge.u32 %p, %at, {memory.size};
            @%p bra {label}_end;
            cvt.u64.u32 %far, %at; add.u64 %far, %far, %memory; add.u32 %near, %at, %smem;
            {statements} add.u32 %at, %at, {4 * threads}; bra {label}; {label}_end:"""

    drain = each_word("drain", "ld.shared.b32 %word, [%near]; st.global.b32 [%far], %word;")

    target = f"sm_{arch[2:]}" + ("a" if int(arch[2:]) >= 90 else "")
    text = f""".version 8.8 .target {target} .address_size 64
        .extern .shared .align 1024 .b8 smem[];
        .entry k({", ".join(parameters)}) {{
        .reg .b32 %thread, %smem, %at, %near, %word, %t<4>; .reg .b64 %far, %memory, %w<4>;
        .reg .pred %p, %first;
        mov.u32 %thread, %tid.x; mov.u32 %smem, smem; ld.param.u64 %memory, [memory_at];
        setp.eq.u32 %first, %thread, 0;
        {each_word("fill", "ld.global.b32 %word, [%far]; st.shared.b32 [%near], %word;")}
        {" ".join(head)} bar.sync 0;
        {body}
        bar.sync 0; {" ".join(tail)}
        {drain if shared is not None else ""}
        ret; }}"""
    module = ptx.Module(text, arch=arch)
    done = module.launch("k", 1, threads, [memory, *files.values(), *more], memory.size + spare, **options)
    return {**files, "shared": memory, "run": done}


def assert_fault(kind, cause, *arguments, **keywords):
    with pytest.raises(ptx.KernelError, match=cause) as caught:
        run(*arguments, **keywords)
    assert caught.value.kind == kind


def descriptor(name, offset, fields):
    """Sets a register to a descriptor of the tile that lies `offset` bytes after %smem."""
    return f"""add.u32 %t0, %smem, {offset}; shr.u32 %t0, %t0, 4; cvt.u64.u32 {name}, %t0;
        or.b64 {name}, {name}, {fields:#x};"""


def wait_for(barrier, parity=0):
    return f"""{{ .reg .pred %done;
        again: mbarrier.try_wait.parity.shared.b64 %done, [{barrier}], {parity}; @!%done bra again; }}"""
