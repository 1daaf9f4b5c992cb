"""The same files under nvcc, and the newcomers' example. tests/capture compiles the other examples."""

import re
import shutil
import subprocess

import pytest

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="KERNELS NOT COMPILED FOR A GPU: no nvcc")


def nvcc(root, source, *options):
    command = ["nvcc", "-std=c++20", "--Werror=all-warnings", f"-I{root}/include", root / source, *options]
    subprocess.run(command, check=True)


def test_the_first_kernel_shows_three_units(lastbit):
    program = lastbit.path.with_name("lastbit_first_kernel")
    lines = subprocess.check_output([program, "v100", "a100", "h100"], text=True).splitlines()
    # Beside the 1, each term of 3/4 ulp is cut to 0, 1/2 and 3/4 ulp, and each step's sum is truncated.
    assert [int(line[-9:-1], 16) - 0x3F800000 for line in lines] == [0, 7, 11]
    refusal = subprocess.run([program, "z80"], capture_output=True, text=True)
    assert refusal.returncode == 2 and "unknown architecture" in refusal.stderr


@needs_nvcc
def test_nvcc_builds_the_first_kernel(root, release_build, tmp_path):
    nvcc(root, "examples/kernels/first_kernel.cu", "-arch=sm_80", "-o", tmp_path / "first")
    assert b"-arch sm_80" in (tmp_path / "first").read_bytes()


@needs_nvcc
def test_nvcc_assembles_every_wrapper(root, release_build, tmp_path):
    options = ["-cubin", "-arch=sm_120a", "--keep", "--keep-dir", tmp_path, "-o", tmp_path / "kernels.cubin"]
    nvcc(root, "tests/lanes/kernels.cu", *options)
    ptx = next(tmp_path.glob("*.ptx")).read_text()
    spellings = re.findall(
        r'"((?:mma|\w+matrix|cvt|mul|lg2|ex2|div)\.[^"]+)"', (root / "tests/lanes/kernels.cu").read_text()
    )
    assert len(spellings) > 10 and all(f"{spelling} " in ptx for spelling in spellings)
    assert "{c0,c1,c2,c3},e0,1;" in ptx and "{c0,c1,c2,c3},e0,{2,1},e1,{0,3};" in ptx
