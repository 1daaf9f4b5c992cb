"""What `lastbit.triton` does around a kernel: arguments, the autotuner, scripts and faults."""

import inspect
import os
import subprocess
import sys

import lastbit as lb
import numpy as np
import pytest
from lastbit import ptx

if os.environ.get("LASTBIT_REQUIRE_TORCH"):
    import triton
triton = pytest.importorskip("triton", reason="NOT CHECKED WITH triton: run tools/test_torch.sh")
tl = triton.language


@triton.jit
def shifted_copy(x, out, shift):
    at = tl.arange(0, 128)
    tl.store(out + at, tl.load(x + at + shift))


@triton.jit
def last_block_wins(out):
    tl.store(out, tl.program_id(0))


@triton.jit
def scalars(out, pair, flag, one, half: tl.float16, big, absent):
    tl.store(out, pair[0] + tl.load(pair[1][0]) + pair[1][1])
    tl.store(out + 1, tl.where(flag, one, 0) + half)
    tl.store(out + 2, big >> 32)
    tl.device_print("big", big)


@triton.jit
def through_table(table, out):
    tl.store(out, tl.load(tl.load(table).to(tl.pointer_type(tl.float32))))


def tuned_fill():
    # The first is refused, and the last writes too much.
    @triton.autotune([triton.Config({"BLOCK": size}) for size in (16, 32, 64)], key=["n"], cache_results=True)
    @triton.jit
    def fill(out, n, BLOCK: tl.constexpr):
        tl.static_assert(BLOCK > 16)
        tl.store(out + tl.arange(0, BLOCK), BLOCK)

    return fill


def place_of(kernel, statement):
    lines, first = inspect.getsourcelines(kernel.fn)
    return f"test_triton_device.py:{first + next(i for i, line in enumerate(lines) if statement in line)}"


def test_faults_name_the_line_and_the_argument(torch):
    x, out = torch.zeros(128), torch.zeros(128)
    with lb.triton.device("h100"):
        with pytest.raises(ptx.KernelError, match=place_of(shifted_copy, "tl.load")) as caught:
            shifted_copy[(1,)](x, out, 3)
        assert caught.value.kind == "out-of-bounds"
        assert " x" in str(caught.value).replace("'", "")
        with pytest.raises(ptx.KernelError, match=place_of(last_block_wins, "tl.store")) as caught:
            last_block_wins[(2,)](out)
        assert caught.value.kind == "race"


def test_a_view_may_reach_its_whole_storage(torch):
    x, out = torch.arange(256.0), torch.zeros(128)
    with lb.triton.device("h100") as gpu:
        shifted_copy[(1,)](x[16:32], out, -3)
        shifted_copy[(0,)](x, out, 3)
    assert out.tolist() == list(range(13, 141))
    assert [(launch.kernel, launch.grid, launch.grade) for launch in gpu.launches] == [
        ("shifted_copy", (1, 1, 1), "certain")
    ]


def test_every_kind_of_argument(torch, capsys):
    out = torch.zeros(3)
    with lb.triton.device("a100"):
        scalars[(1,)](out, (0.5, (torch.tensor([2.0]), -7)), True, 1, 0.25, 5 << 32, None, num_warps=1)
    assert out.tolist() == [-4.5, 1.25, 5]
    assert f"big: {5 << 32}" in capsys.readouterr().out


def test_a_table_reaches_the_tensors_that_it_points_to(torch):
    hidden, out = torch.tensor([1.0, 3.0]), torch.zeros(1)
    with lb.triton.device("a100"):
        through_table[(1,)](torch.tensor([hidden[1:].data_ptr()]), out)
    assert out.item() == 3


def test_other_memory_behind_a_table_must_be_named(torch):
    hidden, out = np.array([3.0], np.float32), torch.zeros(1)
    table = torch.tensor([hidden.ctypes.data])
    with lb.triton.device("a100") as gpu:
        with pytest.raises(ptx.KernelError):
            through_table[(1,)](table, out)
        gpu.buffers.append(hidden)
        through_table[(1,)](table, out)
    assert out.item() == 3


def test_the_habits_of_scripts(torch):
    with lb.triton.device("h100", as_cuda=True):
        generator = torch.Generator(device="cuda").manual_seed(1)
        assert isinstance(generator, torch.Generator)
        x = torch.rand(131, device=0, generator=generator).pin_memory().to(0)
        out = torch.empty(128, pin_memory=True)
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        with torch.cuda.device(x.device), torch.cuda.stream(torch.cuda.Stream()):
            shifted_copy[(1,)](x, out, 3)
        end.record()
        torch.cuda.current_stream().synchronize()
    assert start.elapsed_time(end) > 0
    assert torch.equal(out, torch.rand(131, generator=torch.Generator().manual_seed(1))[3:])


def test_the_autotuner_takes_the_first_that_fits_and_keeps_nothing(torch, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    fill, out = tuned_fill(), torch.zeros(32)
    with lb.triton.device("h100") as gpu:
        fill[(1,)](out, 32)
        fill[(1,)](out, 32)
    assert out.tolist() == [32] * 32
    assert [launch.config.kwargs for launch in gpu.launches] == [{"BLOCK": 32}] * 2
    assert "autotuned to BLOCK: 32" in str(gpu)
    assert (fill.cache, list(tmp_path.rglob("*.autotune.json"))) == ({}, [])
    with lb.triton.device("h100", autotune="all"), pytest.raises(ptx.KernelError):
        fill[(1,)](out, 32)


def test_blocks_nest_and_leave_triton_as_it_was(torch):
    config, run = triton.runtime.driver, triton.runtime.Autotuner.run
    before = config._active
    with lb.triton.device("h100"):
        with lb.triton.device("rtx4090"):
            assert config.active.get_current_target().arch == 89
            assert config.active.utils.get_device_properties(0)["multiprocessor_count"] == 128
        assert config.active.get_current_target().arch == 90
    assert (config._active, triton.runtime.Autotuner.run) == (before, run)


def test_what_cannot_run_is_refused(torch, monkeypatch):
    with pytest.raises(lb.InputError, match="NVIDIA"), lb.triton.device("mi300x"):
        pass
    with pytest.raises(lb.InputError, match="x is no PyTorch tensor on the CPU"), lb.triton.device("h100"):
        shifted_copy[(1,)](torch.zeros(128, device="meta"), torch.zeros(128), 3)
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with pytest.raises(lb.InputError, match="TRITON_INTERPRET"), lb.triton.device("h100"):
        pass


SCRIPT = """
import sys, torch, triton, triton.language as tl

@triton.jit
def exponential(x, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), tl.exp2(tl.load(x + tl.arange(0, N))))

x = torch.ones(32, device="cuda") + torch.ones(32).cuda() + torch.ones(32).to("cuda:0")
assert x.is_cuda and torch.cuda.get_device_capability() == (9, 0)
exponential[(1,)](x, 32)
torch.cuda.synchronize()
print(x[0].item(), sys.argv[1:], triton.testing.do_bench(lambda: exponential[(1,)](x, 32), 1, 1) > 0)
exponential[(1,)](x, 64)
"""


def test_libraries_find_the_gpu_in_operators_and_backward_passes(torch):
    @torch.library.custom_op("lastbit_test::shift", mutates_args=(), device_types="cuda")
    def shift(x: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda and x.device.index == torch.cuda.current_device()
        out = torch.empty(128, device=x.device)
        with torch.cuda.device(x.device.index):
            shifted_copy[(1,)](x, out, 3)
        return out

    seen = []
    with lb.triton.device("h100", as_cuda=True):
        x = torch.arange(131.0, device="cuda", requires_grad=True)
        assert torch.cuda.is_available()
        assert x.device == triton.runtime.driver.active.get_active_torch_device()
        assert shift(x.detach()).tolist() == list(range(3, 131))
        x.register_hook(lambda gradient: seen.append(gradient.is_cuda))
        x.sum().backward()
        torch.optim.AdamW([x]).step()
    assert seen == [True]
    assert not x.is_cuda and x.device == torch.device("cpu")


def test_a_script_for_a_gpu_runs_as_it_is(torch, tmp_path):
    (tmp_path / "mine.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "lastbit.triton", "--arch", "h100", "mine.py", "--size", "3"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "8.0 ['--size', '3'] True\n", done.stderr
    assert done.returncode == 1
    assert "exponential: approximate" in done.stderr
    assert "mine.py:6" in done.stderr.splitlines()[-1]
