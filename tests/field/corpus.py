"""Faults of real GPU kernels, each rebuilt from the mechanism that a public bug report gives."""

import importlib
import zlib
from dataclasses import dataclass
from pathlib import Path

import lastbit
import numpy as np

FAULTS = {}


@dataclass(frozen=True)
class Call:
    """The check that the kernel's user would make."""

    operation: str
    arguments: tuple
    keywords: dict

    def check(self, **more):
        return getattr(lastbit, f"check_{self.operation}")(*self.arguments, **self.keywords, **more)


def call(operation, *arguments, **keywords):
    return Call(operation, arguments, keywords)


@dataclass(frozen=True)
class Fault:
    name: str
    round: int
    causes: tuple  # Any of these ids is right as the first cause.
    build: object

    def case(self, seed=0, faulty=True):
        """With `faulty=False`, the same kernel is mended."""
        return self.build(np.random.default_rng([zlib.crc32(self.name.encode()), seed]), faulty)


def fault(*causes):
    """Registers `build(rng, faulty) -> Call`, in a module that is named `round_N_...`."""

    def register(build):
        number = int(build.__module__.split("_")[1])
        name = f"{number}:{build.__name__}"
        if name in FAULTS:
            raise ValueError(f"two faults are named {name}")
        FAULTS[name] = Fault(name, number, causes, build)
        return build

    return register


def load(pattern="round_*"):
    for path in sorted((Path(__file__).parent / "rounds").glob(f"{pattern}.py")):
        importlib.import_module(f"rounds.{path.stem}")
    return FAULTS
