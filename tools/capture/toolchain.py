"""Builds what the runners need. A part that does not build costs only the cases that use it."""

import importlib.util
import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from cases import CaptureError, Unsupported

PRODUCTS = {
    "inputs": "libcapture_inputs.so",
    "kernels": "kernels.fatbin",
    "cublaslt": "libcapture_cublaslt.so",
    "cudnn": "libcapture_cudnn.so",
}


def find_nvcc() -> Path | None:
    folders = [os.environ.get("PATH", ""), f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
    found = shutil.which("nvcc", path=os.pathsep.join(folders))
    return Path(found).resolve() if found else None


@dataclass
class Build:
    folder: Path
    failures: dict[str, str] = field(default_factory=dict)
    log: str = ""

    def product(self, part: str) -> Path:
        if part in self.failures:
            raise Unsupported(f"the part '{part}' was not built; see build.log")
        return self.folder / PRODUCTS[part]

    def ptxas(self) -> Path:
        nvcc = find_nvcc()
        if not nvcc:
            raise Unsupported("the CUDA toolkit was not found")
        return nvcc.with_name("ptxas")


def wheel_folders() -> list[Path]:
    """PyTorch's wheels bring cuBLASLt and cuDNN with their headers, which serve if the toolkit lacks them."""
    package = importlib.util.find_spec("nvidia")
    roots = package.submodule_search_locations or [] if package else []
    return [folder for root in roots for folder in sorted(Path(root).iterdir()) if (folder / "lib").is_dir()]


def build_parts(folder: Path, targets: list[str], parts: list[str]) -> Build:
    """`targets` are architectures such as sm_90a."""

    def cmake(*arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["cmake", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    if not shutil.which("cmake"):
        raise CaptureError("CMake was not found; install it, for example with `pip install cmake`")
    # A fresh configuration, since the folder may have come from another machine.
    (folder / "CMakeCache.txt").unlink(missing_ok=True)
    nvcc = find_nvcc()
    options = [
        f"-DCUDAToolkit_ROOT={nvcc.parents[1]}" if nvcc else "-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON",
        f"-DLASTBIT_CUDA_TARGETS={';'.join(targets)}",
        f"-DLASTBIT_CUDA_WHEELS={';'.join(map(str, wheel_folders()))}",
    ]
    if not shutil.which("make"):
        options.append("-GNinja")
    configured = cmake("-S", str(Path(__file__).parent), "-B", str(folder), *options)
    if configured.returncode != 0:
        raise CaptureError(f"CMake failed:\n{configured.stdout}")
    build = Build(folder.resolve(), log=configured.stdout)
    for part in parts:
        result = cmake("--build", str(folder), "--target", f"capture_{part}")
        build.log += result.stdout
        if result.returncode != 0:
            build.failures[part] = result.stdout
    if "inputs" in build.failures:
        raise CaptureError(f"the input generator did not build; it needs C++20:\n{build.failures['inputs']}")
    return build
