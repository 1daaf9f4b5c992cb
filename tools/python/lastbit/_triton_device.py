"""The GPU that Triton is shown, and what ran on it."""

import time
from dataclasses import dataclass
from typing import Any

from . import _core, ptx
from ._errors import InputError

# For a name without a datasheet: the SMs of a V100, T4, A100, RTX 3090, Orin, RTX 4090, H100, B200,
# RTX 5090 and GB10.
_USUAL_SMS = {
    70: 80,
    75: 40,
    80: 108,
    86: 82,
    87: 16,
    89: 128,
    90: 132,
    100: 148,
    103: 148,
    120: 170,
    121: 48,
}


@dataclass
class Launch:
    """One launch of a kernel."""

    __module__ = "lastbit.triton"

    kernel: str
    grid: tuple[int, int, int]
    run: ptx.Run
    #: What the autotuner chose. A GPU may choose another, which can change the bits.
    config: Any = None

    @property
    def grade(self) -> str:
        return self.run.grade

    def __str__(self) -> str:
        lines = [f"{self.kernel}: {self.grade}"]
        lines += sorted({f"  {cause} at {place}" for cause, place, _ in self.run.dependences})
        lines += [f"  unit {evidence}" for evidence in self.run.evidence]
        if self.config is not None:
            lines.append(f"  autotuned to {self.config}")
        return "\n".join(lines)


class Event:
    """For `do_bench` and a script's own timing, which then time the emulator and no GPU."""

    def __init__(self, enable_timing: bool = True, blocking: bool = False) -> None:
        self.seconds = 0.0

    def record(self, stream: Any = None) -> None:
        self.seconds = time.perf_counter()

    def elapsed_time(self, end: "Event") -> float:
        return 1000 * (end.seconds - self.seconds)

    def synchronize(self) -> None:
        """A launch has ended when it returns."""


class Device:
    """What `device` gives. `print` lists its kernels, each with its grade and the lines that decide it."""

    __module__ = "lastbit.triton"

    def __init__(self, name: str, multiprocessors: int | None = None) -> None:
        self.arch, self.shared_bytes, published = _core.gpu_limits(name)
        if not self.arch.startswith("sm"):
            raise InputError(f"{name} does not run PTX; name an NVIDIA GPU, such as h100")
        self.capability = int(self.arch[2:])
        self.multiprocessors = multiprocessors or published or _USUAL_SMS[self.capability]
        #: In order, without the autotuner's trials.
        self.launches: list[Launch] = []
        #: Add the memory that kernels reach in other ways than by their arguments and tables among them.
        self.buffers: list[Any] = []

    @property
    def grade(self) -> str:
        """ "certain", or all that the bits of any launch depend on."""
        causes = dict.fromkeys(cause for launch in self.launches for cause, _, _ in launch.run.dependences)
        return ", ".join(causes) or "certain"

    def __str__(self) -> str:
        count = len(self.launches)
        alike = dict.fromkeys(map(str, self.launches))
        return "\n".join([f"lastbit ran {count} launch{'' if count == 1 else 'es'} as {self.arch}.", *alike])
