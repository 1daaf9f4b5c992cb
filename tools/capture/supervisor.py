"""Runs cases in child processes, so that a crash, a hang or a sticky CUDA error loses only one of them."""

import multiprocessing
import signal
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from cases import RUNNERS, CaptureError, Case, InputMaker, Unsupported, digest
from driver import CudaError, Device
from lbrec import Tensor, recording_bytes
from results import Runner
from runners import OPENERS
from toolchain import Build

# Of the time limit, kept for each runner that has not had its turn.
RESERVED_SHARE = 0.13


@dataclass(frozen=True)
class Outcome:
    status: str  # recorded, skipped or failed.
    reason: str = ""
    recording: bytes = b""
    details: str = ""


@dataclass(frozen=True)
class Setup:
    open_device: Callable[[], Device]
    build: Build
    provenance: dict[str, Any]


class Child:
    """A forked process. The parent never touches CUDA, which does not survive a fork."""

    def __init__(self, serve: Callable[[Connection], None]) -> None:
        context = multiprocessing.get_context("fork")
        self.connection, theirs = context.Pipe()

        def run() -> None:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent stops us.
            self.connection.close()
            serve(theirs)

        self.process = context.Process(target=run, daemon=True)
        self.process.start()
        theirs.close()

    def ask(self, request: object, timeout: float) -> Any:
        try:
            self.connection.send(request)
            if self.connection.poll(timeout):
                return self.connection.recv()
        except (EOFError, OSError):
            self.process.join(5)
            raise ChildProcessError(f"its process ended with status {self.process.exitcode}") from None
        raise ChildProcessError(f"it did not finish in {timeout:.0f} s")

    def stop(self) -> None:
        self.process.kill()
        self.process.join(10)
        self.connection.close()


def identify(open_device: Callable[[], Device], timeout: float) -> tuple[int, dict[str, Any]]:
    def serve(connection: Connection) -> None:
        connection.recv()
        try:
            device = open_device()
            connection.send((device.sm, device.provenance))
        except CudaError as error:
            connection.send((0, str(error)))

    child = Child(serve)
    try:
        sm, answer = child.ask(None, timeout)
    except ChildProcessError as error:
        sm, answer = 0, str(error)
    finally:
        child.stop()
    if not sm:
        raise CaptureError(f"no usable GPU: {answer}. Run this on a machine with an NVIDIA GPU")
    return sm, answer


def record(case: Case, setup: Setup, device: Device, runner: Runner) -> bytes:
    inputs = InputMaker(setup.build.product("inputs")).make(case)
    result = runner(case, inputs)
    output = Tensor(case.output["format"], tuple(case.output["shape"]), result.output)
    operands = case.inputs | {
        key: {"format": made.format, "shape": list(made.shape)} for key, made in result.made.items()
    }
    inputs |= result.made
    description = (
        case.fields
        | result.fields
        | {
            "arch": f"sm{device.sm}",
            "inputs": {
                key: operand | {"crc32": digest(inputs[key].data)} for key, operand in operands.items()
            },
            "output": case.output | {"crc32": digest(output.data)},
        }
    )
    # The device has the last word, so that only a real one can claim the origin `gpu`.
    provenance = (
        setup.provenance | result.provenance | {"runs_agreed": result.runs_agreed} | device.provenance
    )
    stored = {key: tensor for key, tensor in inputs.items() if "fill" not in operands[key]}
    return recording_bytes(description, provenance, stored | {"d": output})


def outcome_of(error: Exception) -> Outcome:
    if isinstance(error, Unsupported):
        return Outcome("skipped", str(error))
    return Outcome("failed", f"{type(error).__name__}: {error}", details=traceback.format_exc())


def serve_cases(connection: Connection, runner_name: str, setup: Setup) -> None:
    """Answers each case with its outcome, and whether this process is fit for another."""
    device = setup.open_device()
    try:
        runner = OPENERS[runner_name](device, setup.build)
    except Exception as error:
        refusal = outcome_of(error)
        while connection.recv():
            connection.send((refusal, True))
        return
    while case := connection.recv():
        try:
            outcome = Outcome("recorded", recording=record(case, setup, device, runner))
        except Exception as error:
            outcome = outcome_of(error)
        try:
            device.synchronize()  # A sticky error fails every later call in this context.
            connection.send((outcome, True))
        except CudaError:
            connection.send((outcome, False))


def run_group(
    cases: list[Case], setup: Setup, deadline: float, timeout: float
) -> Iterator[tuple[Case, Outcome]]:
    child = None
    try:
        for case in cases:
            left = deadline - time.monotonic()
            if left <= 0:
                yield case, Outcome("failed", "the time limit came first; raise --minutes")
                continue
            child = child or Child(lambda pipe: serve_cases(pipe, cases[0].fields["runner"], setup))
            try:
                outcome, fit = child.ask(case, min(timeout, left))
            except ChildProcessError as error:
                outcome, fit = Outcome("failed", str(error)), False
            if not fit:
                child.stop()
                child = None
            yield case, outcome
    finally:
        if child:
            child.stop()


def run_cases(
    cases: list[Case], sm: int, setup: Setup, deadline: float, timeout: float, save: Callable[[], None]
) -> Iterator[tuple[Case, Outcome]]:
    """Calls `save` between one runner and the next."""
    for case in cases:
        if not case.runs_on(sm):
            low, high = case.fields.get("min_sm", 0), case.fields.get("max_sm")
            needed = f"sm{low}" + ("" if low == high else f" to sm{high}" if high else " or later")
            yield case, Outcome("skipped", f"it needs {needed}")
    # Each runner has a process of its own: PyTorch brings its own cuBLASLt and cuDNN.
    groups = [
        [case for case in cases if case.fields["runner"] == name and case.runs_on(sm)] for name in RUNNERS
    ]
    groups = [group for group in groups if group]
    reserve = RESERVED_SHARE * (deadline - time.monotonic())
    for done, group in enumerate(groups, 1):
        yield from run_group(group, setup, deadline - reserve * (len(groups) - done), timeout)
        if done < len(groups):
            save()
