"""The parts of the runner that need the CUDA toolkit, but no GPU."""

import ctypes
import dataclasses
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import CASES, spread

# isort: split
import ptx
from cases import InputMaker, Unsupported
from driver import CudaError, Gpu
from runners import OPENERS, kernel_for
from toolchain import build_parts, find_nvcc

pytestmark = pytest.mark.skipif(
    not find_nvcc(), reason="THE CAPTURE RUNNER IS NOT COMPILED: there is no nvcc"
)

ARCHITECTURES = (75, 80, 89, 90, 100, 120)
DEFAULT_MATH, TENSOR_OP_MATH, FMA_MATH = 0, 1, 3


@pytest.fixture(scope="module")
def build(tmp_path_factory, release_build):
    parts = ["inputs", "kernels", "cublaslt", "cudnn"]
    return build_parts(tmp_path_factory.mktemp("build"), list(map(ptx.target_of, ARCHITECTURES)), parts)


def test_every_part_builds_for_every_architecture(build):
    absent = set(re.findall(r"leaving out (\w+)", build.log))
    assert set(build.failures) == absent and "warning" not in build.log, build.log
    targets = set(re.findall(rb"-arch (sm_\d+a?)", build.product("kernels").read_bytes()))
    assert targets == {ptx.target_of(sm).encode() for sm in ARCHITECTURES}


@pytest.mark.parametrize("sm", ARCHITECTURES)
def test_ptxas_takes_every_instruction_that_the_suite_claims_for(sm, release_build):
    cases = [case for case in CASES.values() if case.fields["runner"] == "ptx" and case.runs_on(sm)]
    distinct = {case.fields["instruction"]: case for case in cases}.values()
    assembler = ptx.Assembler(find_nvcc().with_name("ptxas"), sm)
    cubin = assembler.assemble({f"case_{i}": kernel_for(case) for i, case in enumerate(distinct)})
    assert len(distinct) > 100 and b"case_%d" % (len(distinct) - 1) in cubin


@pytest.fixture(scope="module")
def gpu(build):
    """The real binding, over mock_cuda.cpp. Its results stay in this process."""
    if build.failures:
        pytest.skip("needs cuBLASLt and cuDNN")
    cache = dict(re.findall(r"^(\w+):\w+=(.*)$", (build.folder / "CMakeCache.txt").read_text(), re.MULTILINE))
    libraries = [cache[f"{name}_library"] for name in ("cublaslt", "cudnn")]
    folders = [cache["cublaslt_include"], cache["cudnn_include"], find_nvcc().parents[1] / "include"]
    mock = build.folder / "libmock.so"
    command = ["c++", "-std=c++20", "-shared", "-fPIC", Path(__file__).with_name("mock_cuda.cpp"), "-o", mock]
    command += [*(f"-I{folder}" for folder in folders), *libraries, "-Wl,--disable-new-dtags"]
    subprocess.run([*command, *(f"-Wl,-rpath,{Path(library).parent}" for library in libraries)], check=True)
    ctypes.CDLL(str(mock), ctypes.RTLD_GLOBAL)
    return Gpu(str(mock))


def run(gpu, build, case):
    """The inputs and the output as floats, and the provenance."""
    inputs = InputMaker(build.product("inputs")).make(case)
    result = OPENERS[case.fields["runner"]](gpu, build)(case, inputs)
    arrays = {key: np.frombuffer(tensor.data, "f4").reshape(tensor.shape) for key, tensor in inputs.items()}
    return arrays | {"d": np.frombuffer(result.output, "f4").reshape(case.output["shape"])}, result.provenance


def test_the_driver_gets_what_cuda_h_declares(gpu, build):
    assert (gpu.sm, gpu.provenance["device"], gpu.provenance["driver"][:9]) == (89, "mock", "CUDA 13.1")
    arrays, _ = run(gpu, build, CASES["kernel.conv.f32.tf32.tf32.uneven"])
    blocks, threads, *sizes = arrays["d"].view("i4").ravel()[:17].tolist()
    assert (blocks, threads, sizes) == (4, 128, [2, 11, 9, 24, 24, 3, 2, 6, 10, 2, 1, 1, 2, 1, 3])
    with pytest.raises(CudaError, match="cuModuleGetFunction gave CUDA_ERROR_OF_THE_MOCK"):
        run(gpu, build, CASES["kernel.gemm.f32.f16.f16.45x37x203.wide"])


@pytest.mark.parametrize("transpose_b", [False, True])
def test_cublaslt_is_asked_for_the_product_that_the_case_states(gpu, build, transpose_b):
    shapes = {"a": [3, 7], "b": [5, 7] if transpose_b else [7, 5], "c": [3, 5]}
    fill = {"format": "f32", "fill": "choose 3f800000 c0000000 40400000 0"}
    inputs = {key: fill | {"shape": shape, "seed": ord(key)} for key, shape in shapes.items()}
    fields = {"inputs": inputs, "output": {"format": "f32", "shape": [3, 5]}, "transpose_b": transpose_b}
    case = CASES["cublaslt.gemm.f32.f32.f32.64x64x256"]
    case = dataclasses.replace(case, fields=case.fields | fields | {"alpha": 0.5, "beta": -3, "split_k": 4})
    x, provenance = run(gpu, build, case)
    assert (x["d"] == 0.5 * x["a"] @ (x["b"].T if transpose_b else x["b"]) - 3 * x["c"]).all()
    assert (provenance["algorithm"]["split_k"], provenance["algorithm"]["reduction_scheme"]) == (4, 2)


@pytest.mark.parametrize(
    "shapes",
    [
        ([1, 1], [1, 1]),
        ([256, 1], [1, 384]),
        ([256, 3], [3, 384]),
        ([256, 3], [3, 3]),
        ([2, 3], [3, 384]),
    ],
)
def test_cublaslt_gets_scales_a_bias_and_a_window_as_its_manual_lays_them_out(gpu, build, shapes):
    shapes = {"a": [256, 384], "b": [384, 384], "bias": [384], "scale_a": shapes[0], "scale_b": shapes[1]}
    fill = {"format": "f32", "fill": "choose 3f800000 c0000000 40400000 3f000000 c0a00000"}
    inputs = {key: fill | {"shape": shape, "seed": i} for i, (key, shape) in enumerate(shapes.items())}
    fields = {"inputs": inputs, "output": {"format": "f32", "shape": [6, 300]}, "out_scale": 0.25}
    case = CASES["cublaslt.gemm.f32.f32.f32.64x64x256"]
    x, _ = run(
        gpu, build, dataclasses.replace(case, fields=case.fields | fields | {"window": [125, 131, 7, 307]})
    )
    a, b = x["a"] * spread(x["scale_a"], (256, 384)), x["b"].T * spread(x["scale_b"], (384, 384))
    assert (x["d"] == ((a @ b + x["bias"]) / 4)[125:131, 7:307]).all()


def test_cublaslt_takes_the_descriptors_of_every_case(gpu, build):
    """The mock has no narrow types and no split by 3, and says so only after the rest has gone well."""
    runner, maker = OPENERS["cublaslt"](gpu, build), InputMaker(build.product("inputs"))
    for case in CASES.values():
        if case.fields["runner"] == "cublaslt" and case.inputs["a"]["format"] not in ("f32", "tf32"):
            with pytest.raises(
                Unsupported, match="no algorithm" if "split3" in case.name else "cublasLtMatmul gave"
            ):
                runner(case, maker.make(case))


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [("uneven", 2), ("stem", 2), ("3x3.implicit_precomp_gemm", 1), ("grouped", 2), ("depthwise", 2)],
)
def test_cudnn_is_asked_for_the_convolution_that_the_case_states(gpu, build, name, algorithm):
    x, provenance = run(gpu, build, CASES[f"cudnn.conv.f32.tf32.tf32.{name}"])
    assert (x["d"] == (x["x"][:, 2, 3, 1] - x["w"].flat[0])[:, None, None, None]).all()
    assert provenance["algorithm"]["id"] == algorithm


@pytest.mark.parametrize(
    ("name", "algorithm", "math_type"),
    [
        ("f16.f16.f16.stem", 2, DEFAULT_MATH),
        ("f16.f16.f16.3x3.implicit_gemm", 0, TENSOR_OP_MATH),
        ("f32.tf32.tf32.stem", 2, DEFAULT_MATH),
        ("f32.f32.f32.stem", 0, FMA_MATH),
    ],
)
def test_cudnn_runs_with_the_math_type_that_it_records(gpu, build, name, algorithm, math_type):
    """The mock ranks default math, then the tensor cores, then FMA. Only the last keeps f32 whole."""
    case = CASES[f"cudnn.conv.{name}"]
    result = OPENERS["cudnn"](gpu, build)(case, InputMaker(build.product("inputs")).make(case))
    assert [result.provenance["algorithm"][key] for key in ("id", "math_type")] == [algorithm, math_type]
    if name.startswith("f16"):
        assert set(np.frombuffer(result.output, "u2").tolist()) == {math_type}


@pytest.mark.parametrize(("direction", "other"), [("dgrad", "w"), ("wgrad", "x")])
def test_cudnn_is_asked_for_the_gradient_that_the_case_states(gpu, build, direction, other):
    cases = [case for name, case in CASES.items() if "tf32" in name and direction in name]
    assert len(cases) == 4
    for case in cases:
        x, provenance = run(gpu, build, case)
        assert (x["d"] == x["dy"].flat[0] - x[other].flat[0]).all()
        assert provenance["algorithm"]["id"] == case.name.endswith("deterministic")
    for change, cause in ({"groups": 7}, "must divide"), ({"direction": "fprop"}, "inputs w and x"):
        with pytest.raises(ValueError, match=cause):
            run(gpu, build, dataclasses.replace(cases[0], fields=cases[0].fields | change))
