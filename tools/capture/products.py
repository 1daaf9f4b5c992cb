"""The operands of a GEMM: their sizes, and what their scales stand for."""

import struct
from collections.abc import Collection
from dataclasses import dataclass

from cases import Case
from lbrec import Tensor

SCALE_BLOCK = 128


@dataclass(frozen=True)
class Product:
    m: int
    n: int
    k: int
    # For each of scale_a and scale_b that the case has: `tensor`, `row`, `1x128` or `128x128`.
    scalings: dict[str, str]
    window: tuple[int, ...]  # The rows from the first number up to the second, then the columns likewise.

    @property
    def sizes(self) -> dict[str, int]:
        return {"m": self.m, "n": self.n, "k": self.k}

    def cut_window(self, output: bytes) -> bytes:
        size, (top, bottom, left, right) = len(output) // (self.m * self.n), self.window
        starts = (size * (row * self.n + left) for row in range(top, bottom))
        return b"".join(output[start : start + size * (right - left)] for start in starts)


def scale_shapes(key: str, lines: int, k: int) -> dict[str, tuple[int, int]]:
    """As [M, K/block] and [K/block, N], whether B is transposed or not."""
    blocks, bands = -(-k // SCALE_BLOCK), -(-lines // SCALE_BLOCK)
    shapes = {"tensor": (1, 1), "row": (lines, 1), "1x128": (lines, blocks), "128x128": (bands, blocks)}
    return {name: (x, y) if key == "scale_a" else (y, x) for name, (x, y) in shapes.items()}


def read_product(
    case: Case, transpose_b: bool, optional: Collection[str] = (), window: list[int] | None = None
) -> Product:
    """`optional` names the inputs besides `a` and `b` that the runner can take."""
    inputs, out = case.inputs, case.output["format"]
    (m, k), n = inputs["a"]["shape"], inputs["b"]["shape"][0 if transpose_b else 1]
    top, bottom, left, right = window or (0, m, 0, n)
    if not (0 <= top < bottom <= m and 0 <= left < right <= n):
        raise ValueError(f"its window must lie within the {m} rows and {n} columns")
    operands: dict[str, tuple[str, tuple[int, ...]]] = {
        "a": (inputs["a"]["format"], (m, k)),
        "b": (inputs["b"]["format"], (n, k) if transpose_b else (k, n)),
        "d": (out, (bottom - top, right - left)),
    }
    scalings = {}
    for key in set(optional) & set(inputs):
        if key in ("scale_a", "scale_b"):
            shapes = scale_shapes(key, m if key == "scale_a" else n, k)
            given = tuple(inputs[key]["shape"])
            scalings[key] = next((name for name, shape in shapes.items() if shape == given), "")
            if not scalings[key]:
                raise ValueError(f"the shape of '{key}' must be one of {shapes}")
            operands[key] = ("f32", given)
        else:
            operands[key] = (inputs[key]["format"], (n,)) if key == "bias" else (out, (m, n))
    case.require(operands)
    return Product(m, n, k, scalings, (top, bottom, left, right))


def cublas_scales(key: str, scaling: str, scales: Tensor) -> bytes:
    """Scales of 1x128 run along the rows or columns first. Those of 128x128 run along k, padded to fours."""
    words = [word for (word,) in struct.iter_unpack("4s", scales.data)]
    rows, columns = scales.shape
    by_row = [words[row * columns : (row + 1) * columns] for row in range(rows)]
    by_column = [words[column::columns] for column in range(columns)]
    along_k, along_lines = (by_row, by_column) if key == "scale_a" else (by_column, by_row)
    if scaling == "128x128":
        return b"".join(b"".join(run) + bytes(4 * (-len(run) % 4)) for run in along_k)
    return b"".join(b"".join(run) for run in along_lines)
