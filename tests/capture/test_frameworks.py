"""The runners that need PyTorch or Triton, on the CPU. tools/test_torch.sh installs both."""

import dataclasses
import importlib.util
import os
import re
import types
from pathlib import Path

import numpy as np
import pytest
from harness import CASES
from library_stand_in import DTYPES, codes_of, conv, gemm, values_of

# isort: split
from cases import InputMaker

pytestmark = pytest.mark.skipif(
    not os.environ.get("LASTBIT_REQUIRE_TORCH")
    and not all(map(importlib.util.find_spec, ("torch", "triton"))),
    reason="THE RUNNERS FOR PYTORCH AND TRITON ARE NOT CHECKED: run tools/test_torch.sh",
)


def named(pattern):
    return [name for name in CASES if re.match(pattern, name)]


def assert_near_numpy(runner, case, generator):
    """A CPU rounds otherwise than a GPU, so this holds only what was computed, and not its bits."""
    inputs, name = InputMaker(generator.product("inputs")).make(case), case.output["format"]
    got = np.frombuffer(runner(case, inputs).output, DTYPES[name]).astype("f8")
    want = (conv if case.fields["op"] == "conv" else gemm)(case, values_of(inputs))
    want = codes_of(want, name).view(DTYPES[name]).astype("f8").ravel()
    assert np.linalg.norm(got - want) < 0.02 * np.linalg.norm(want)


@pytest.mark.parametrize("name", named(r"torch\.(gemm|conv\.f32)(?!.*cancelling)"))
def test_pytorch_is_asked_for_the_product_that_the_case_states(generator, monkeypatch, name):
    import torch
    import torch_runner

    def scaled_mm(a, b, scale_a, scale_b, bias, out_dtype, use_fast_accum, out):
        """The CPU's takes no blocks. These strides are what ScaledBlas.cpp demands."""
        assert a.stride(1) == b.stride(0) == 1 and (bias is None or out_dtype != torch.float32)
        scaled = []
        for operand, scales in (
            (a, scale_a),
            (b.T, scale_b.reshape(1, 1) if scale_b.numel() == 1 else scale_b.T),
        ):
            scales = scales.reshape(1, 1) if scales.numel() == 1 else scales
            (lines, k), (rows, blocks) = operand.shape, scales.shape
            if blocks > 1:
                assert not use_fast_accum and blocks * 128 == k
                assert scales.stride() == ((1, lines) if rows == lines else (blocks, 1))
            spread = scales.repeat_interleave(lines // rows, 0).repeat_interleave(k // blocks, 1)
            scaled.append(operand.float() * spread)
        result = scaled[0] @ scaled[1].T + (0 if bias is None else bias)
        out.copy_(result.clamp(torch.finfo(out_dtype).min, torch.finfo(out_dtype).max))

    monkeypatch.setattr(torch, "_scaled_mm", scaled_mm)
    monkeypatch.setattr(torch_runner, "kernel_names", lambda _: [])
    assert_near_numpy(torch_runner.TorchRunner("cpu"), CASES[name], generator)


def test_the_quantisers_replay_but_for_the_division_that_cuda_does_otherwise(lastbit, run, monkeypatch):
    import torch_runner
    from runners import OPENERS

    monkeypatch.setitem(OPENERS, "torch", lambda *_: torch_runner.TorchRunner("cpu"))
    run(named(r"torch\.quantize"))
    recordings = lastbit.json("replay out", 1)["recordings"]
    assert [one["not_judged"] for one in recordings] == [None] * 8
    assert {one["file"].split(".")[2] for one in recordings if one["mismatches"]} == {"deepgemm"}


def test_pytorchs_cpu_attention_replays_as_a_legal_order(lastbit, run, monkeypatch):
    """Only the flash back end exists on a CPU, so it also stands in for the other."""
    import torch_runner
    from runners import OPENERS

    monkeypatch.setitem(OPENERS, "torch", lambda *_: torch_runner.TorchRunner("cpu"))
    monkeypatch.setitem(torch_runner.ATTENTION_BACKENDS, "efficient", "FLASH_ATTENTION")
    monkeypatch.setattr(torch_runner, "kernel_names", lambda _: [])
    names = named(r"torch\.attention")
    run(names)
    verdicts = [one["verdict"] for one in lastbit.json("replay out")["recordings"]]
    assert len(verdicts) == len(names) and set(verdicts) == {"exact", "plausible"}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_back_end_that_pytorch_lacks_is_skipped(generator):
    import torch_runner
    from cases import Unsupported

    case = CASES["torch.attention.efficient.f16.128x256x64"]
    with pytest.raises(Unsupported, match="efficient attention"):
        torch_runner.TorchRunner("cpu")(case, InputMaker(generator.product("inputs")).make(case))


@pytest.mark.parametrize("name", named(r"triton\.gemm\.f32\.(f16|e4m3|f32)(?!.*spiked)"))
def test_tritons_interpreter_gives_the_product_that_the_case_states(generator, monkeypatch, name):
    import triton_runner
    from triton.runtime.interpreter import InterpretedFunction

    monkeypatch.setattr(triton_runner, "matmul", InterpretedFunction(triton_runner.matmul.fn))
    assert_near_numpy(triton_runner.TritonRunner("cpu"), CASES[name], generator)


# For an H100: the matrix instruction, and whether sums are added outside it.
VARIANTS = {
    "f32.bf16.bf16.64x64x1024.add": ("wgmma.*k16.f32.bf16.bf16", False),
    "f32.e4m3.e4m3.64x64x1024": ("wgmma.*k32.f32.e4m3.e4m3", False),
    "f32.e4m3.e4m3.64x64x1024.add": ("wgmma.*k32.f32.e4m3.e4m3", True),
    "f32.e4m3.e4m3.64x64x1024.imprecise32": ("wgmma.*k32.f32.e4m3.e4m3", True),
    "f32.e4m3.e4m3.64x64x1024.block-m32": ("mma.*k16.row.col.f32.f16.f16.f32", False),
    "f32.e4m3.e4m3.64x64x1024.warps2": ("mma.*k16.row.col.f32.f16.f16.f32", False),
    "f32.f32.f32.64x64x1024.tf32x3": ("wgmma.*k8.f32.tf32.tf32", True),
}


@pytest.mark.parametrize("name", named(r"triton\.gemm"))
def test_triton_compiles_each_case_for_an_h100(generator, monkeypatch, tmp_path, name):
    import triton
    import triton_runner
    from triton.backends.compiler import GPUTarget

    class CompileOnly:
        def __getitem__(self, grid):
            def launch(*arguments, **options):
                arguments[5].view(-1).zero_()
                return matmul.warmup(*arguments, grid=grid, **options)

            return launch

    driver = types.SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
    )
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    matmul, case = triton_runner.matmul, CASES[name]
    monkeypatch.setattr(triton_runner, "matmul", CompileOnly())
    result = triton_runner.TritonRunner("cpu")(case, InputMaker(generator.product("inputs")).make(case))
    instructions = result.provenance["algorithm"]["instructions"]
    matrix = [instruction for instruction in instructions if "mma" in instruction]
    assert len(matrix) == (0 if name.endswith("ieee") else 1), instructions
    if variant := VARIANTS.get(name.removeprefix("triton.gemm.")):
        adds = any(re.match(r"add.*f32", instruction) for instruction in instructions)
        assert re.fullmatch(variant[0], matrix[0]) and adds == variant[1], instructions


@pytest.fixture
def launched(run, monkeypatch):
    """The executor stands in for the GPU, so a replay shows only that the launch is stored whole."""
    import lastbit.triton
    import triton_runner
    from runners import OPENERS

    def launched(names, change=lambda result: result):
        def runner(case, inputs):
            with lastbit.triton.device("sm90"):
                return change(triton_runner.TritonRunner("cpu")(case, inputs))

        monkeypatch.setitem(OPENERS, "triton", lambda *_: runner)
        run(names)

    return launched


def test_each_launch_replays_from_its_stored_ptx(lastbit, launched):
    names = named(r"triton\.launch")
    launched(names)
    found = [(one["origin"], one["mismatches"]) for one in lastbit.json("replay out")["recordings"]]
    assert found == [("model", 0)] * len(names)
    lastbit.run("compact out -o small")
    assert lastbit.json("replay small")["recordings"][0]["mismatches"] == 0


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [(b"add.f32", b"sub.f32", "the model"), (b"setp.lt.s32", b"setp.ne.s32", "no result")],
)
def test_replay_runs_the_stored_ptx_and_no_other(lastbit, launched, old, new, cause):
    def change(result):
        ptx = result.made["ptx"]
        assert old in ptx.data
        return dataclasses.replace(
            result, made={"ptx": dataclasses.replace(ptx, data=ptx.data.replace(old, new))}
        )

    launched(["triton.launch.add"], change)
    assert cause in lastbit.json("replay out", 1)["recordings"][0]["first_mismatch"]
    path = Path("out/triton.launch.add.lbrec")
    path.write_bytes(path.read_bytes().replace(new, b"?" * len(new)))
    lastbit.refuses("replay out", "damaged")
