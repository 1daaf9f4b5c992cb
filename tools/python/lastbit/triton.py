"""Runs unmodified Triton kernels on CPU tensors, with a GPU's bits and a sanitizer. See docs/triton.md."""

import argparse
import contextlib
import importlib.util
import os
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from ._errors import InputError
from ._triton_device import Device, Launch

__all__ = ["Device", "Launch", "device"]


@contextlib.contextmanager
def device(
    arch: str,
    *,
    autotune: Literal["first", "all"] = "first",
    as_cuda: bool = False,
    multiprocessors: int | None = None,
    check: bool = True,
    max_steps: int | None = None,
    threads: int = 0,
) -> Iterator[Device]:
    """Within the block, Triton compiles for that GPU, and its kernels run on CPU tensors.

    The autotuner takes the first configuration that fits; with `autotune="all"` the others run and are
    checked too. With `as_cuda`, PyTorch takes "cuda" for the CPU. `multiprocessors` is what scripts are told,
    and the other keywords are those of `ptx.Module.launch`.
    """
    if importlib.util.find_spec("triton") is None:
        raise ModuleNotFoundError("this needs Triton; run: pip install 'lastbit[triton]'", name="triton")
    if os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y"):
        raise InputError("TRITON_INTERPRET gives NumPy's arithmetic in place of the GPU's; unset it")
    if autotune not in ("first", "all"):
        raise InputError(f'autotune is {autotune!r}; choose "first" or "all"')
    from ._triton_driver import active_driver
    from ._triton_tuning import repeatable_tuning

    options = {"check": check, "threads": threads, **({} if max_steps is None else {"max_steps": max_steps})}
    gpu = Device(arch, multiprocessors)
    with contextlib.ExitStack() as stack:
        stack.enter_context(active_driver(gpu, options))
        stack.enter_context(repeatable_tuning(gpu, runs_all=autotune == "all"))
        if as_cuda:
            from ._triton_cuda import cpu_as_cuda

            stack.enter_context(cpu_as_cuda(gpu))
        yield gpu


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m lastbit.triton",
        description="Runs a script's Triton kernels on the CPU, with a GPU's bits.",
    )
    parser.add_argument("--arch", required=True, help="the GPU, such as h100 or sm90")
    parser.add_argument(
        "--autotune", choices=["first", "all"], default="first", help="which configurations run"
    )
    parser.add_argument("--no-check", action="store_true", help="look for no races or uninitialised reads")
    parser.add_argument("--max-steps", type=int, help="the most warp instructions of one block")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    if not given.script.is_file():
        parser.error(f"there is no file {given.script}")
    with contextlib.ExitStack() as stack:
        try:
            gpu = stack.enter_context(
                device(
                    given.arch,
                    autotune=given.autotune,
                    as_cuda=importlib.util.find_spec("torch") is not None,
                    check=not given.no_check,
                    max_steps=given.max_steps,
                    threads=given.threads,
                )
            )
        except (InputError, ModuleNotFoundError) as error:
            parser.error(error.args[0])
        sys.argv = [str(given.script), *given.arguments]
        sys.path[0] = str(given.script.resolve().parent)
        try:
            runpy.run_path(str(given.script), run_name="__main__")
        finally:
            sys.stdout.flush()
            print(gpu, file=sys.stderr)


if __name__ == "__main__":
    _main()
