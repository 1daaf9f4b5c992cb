"""Small kernels, written in PTX or compiled from CUDA."""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from lastbit import ptx

HERE = Path(__file__).parent
NVCC = shutil.which("nvcc")
needs_nvcc = pytest.mark.skipif(not NVCC, reason="NO CUDA KERNEL WAS RUN: there is no nvcc")


def kernel(body, pointers=1, before=""):
    """An entry `k`. Its pointers are in %p0, %p1..., %t is the thread in its block, and %i in the grid."""
    return "\n".join(
        [
            ".version 8.8 .target sm_70 .address_size 64",
            before + f".entry k({', '.join(f'.param .u64 p{i}' for i in range(pointers))}) {{"
            " .reg .b64 %p<8>, %d<9>; .reg .b32 %t, %i, %n, %r<9>;"
            " .reg .b16 %h<9>; .reg .b8 %b<9>; .reg .pred %q<9>;"
            + "".join(f"ld.param.u64 %p{i}, [p{i}];" for i in range(pointers))
            + "mov.u32 %t, %tid.x; mov.u32 %i, %ctaid.x; mov.u32 %n, %ntid.x; mad.lo.u32 %i, %i, %n, %t;"
            + body,
            "}",
        ]
    )


def run(body, args, grid=1, block=32, before="", arch="sm100", **options):
    return ptx.Module(kernel(body, len(args), before), arch).launch("k", grid, block, args, **options)


def each(instruction, result, *operands, **options):
    """Runs an instruction on each element. {0} is its result, and {1} onward are the operands."""
    out = np.zeros(len(operands[0]), result)
    arrays = [out, *map(np.ascontiguousarray, operands)]
    names = [
        f"%{'bh r   d'[array.itemsize - 1] if array.itemsize != 4 else 'r'}{i}"
        for i, array in enumerate(arrays)
    ]
    body = f"setp.ge.u32 %q8, %i, {len(out)}; @%q8 ret;"
    for i, array in enumerate(arrays):
        body += f"mad.wide.u32 %p{i}, %i, {array.itemsize}, %p{i};"
        body += f"ld.global.b{8 * array.itemsize} {names[i]}, [%p{i}];"
    if "{" not in instruction:
        instruction += " " + ", ".join(names)
    body += f"{instruction.format(*names)}; st.global.b{8 * out.itemsize} [%p0], {names[0]};"
    run(body, arrays, -(-len(out) // 128), 128, threads=1, **options)
    return out


@functools.cache
def compiled(name, sm="90", flag="-lineinfo"):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "kernels.ptx"
        subprocess.run([NVCC, "-ptx", flag, f"-arch=sm_{sm}", "-o", output, HERE / name], check=True)
        return ptx.Module(output.read_text(), f"sm{sm}")


def marked(name, mark):
    """`file:line` of the line that ends with the comment `mark`."""
    lines = (HERE / name).read_text().splitlines()
    (number,) = [i + 1 for i, line in enumerate(lines) if line.endswith(f"// {mark}")]
    return f"{name}:{number}"
