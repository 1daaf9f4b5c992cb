"""Arrays in files."""

import os
from typing import Any

from numpy.typing import NDArray
from typing_extensions import Unpack

from . import _core
from ._arrays import to_numpy
from ._types import ArrayLike, FormatLike, LoadOptions


def load(source: "str | os.PathLike[str]", **options: Unpack[LoadOptions]) -> NDArray[Any]:
    """Reads "PATH" or "PATH:KEY" as the command does. A PyTorch file's pickle is never executed."""
    return to_numpy(_core.load(os.fspath(source), options))


def save(
    destination: "str | os.PathLike[str]", array: ArrayLike, *, format: "FormatLike | None" = None
) -> None:
    """Writes .npy, .safetensors or .bin. A file that exists is replaced whole, or left as it was."""
    _core.save(os.fspath(destination), array, {"format": format})
