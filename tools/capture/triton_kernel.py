"""One GEMM in Triton, whose constants choose among the ways that people write it."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import triton
import triton.language as tl
from cases import Case
from products import SCALE_BLOCK, Product, read_product

# The scales of A and of B that it takes.
SCALINGS = {(None, None): "none", ("row", "row"): "row", ("1x128", "128x128"): "block"}


@triton.jit  # type: ignore[untyped-decorator]
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    scale_a: tl.tensor,
    scale_b: tl.tensor,
    bias: tl.tensor,
    d: tl.tensor,
    n: tl.constexpr,
    k: tl.constexpr,
    out_scale: tl.tensor,
    block_m: tl.constexpr,
    block_n: tl.constexpr,
    block_k: tl.constexpr,
    accumulate: tl.constexpr,
    precision: tl.constexpr,
    imprecise: tl.constexpr,
    scaling: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * block_m + tl.arange(0, block_m)
    columns = tl.program_id(1) * block_n + tl.arange(0, block_n)
    total = tl.full((block_m, block_n), 0, tl.float32)
    for tile in range(k // block_k):
        terms = tile * block_k + tl.arange(0, block_k)
        x = tl.load(a + rows[:, None] * k + terms[None, :])
        y = tl.load(b + columns[None, :] * k + terms[:, None])
        if scaling == "block":
            row_scales = tl.load(scale_a + rows * (k // block_k) + tile)
            column_scales = tl.load(scale_b + tile * (n // block_k) + columns // block_k)
            part = tl.dot(x, y, input_precision=precision, max_num_imprecise_acc=imprecise)
            total += part * row_scales[:, None] * column_scales[None, :]
        elif accumulate == "add":
            total += tl.dot(x, y, input_precision=precision, max_num_imprecise_acc=imprecise)
        else:
            total = tl.dot(x, y, total, input_precision=precision, max_num_imprecise_acc=imprecise)
    if scaling == "row":
        total = total * tl.load(scale_a + rows)[:, None] * tl.load(scale_b + columns)[None, :]
    if bias is not None:
        total += tl.load(bias + columns)[None, :]
    if out_scale is not None:
        total *= out_scale
    tl.store(d + rows[:, None] * n + columns[None, :], total.to(d.dtype.element_ty))


@dataclass(frozen=True)
class Launch:
    product: Product
    out_scale: float | None
    constants: dict[str, Any]
    warps: int

    @property
    def grid(self) -> tuple[int, int]:
        return self.product.m // self.constants["block_m"], self.product.n // self.constants["block_n"]


def launch_for(case: Case) -> Launch:
    settings = case.settings(
        transpose_b=False,
        block=[64, 64, 64],
        warps=4,
        accumulate="argument",
        input_precision=None,
        max_num_imprecise_acc=None,
        out_scale=None,
    )
    product = read_product(case, True, ("scale_a", "scale_b", "bias"))
    block = dict(zip(("block_m", "block_n", "block_k"), settings["block"], strict=True))
    ragged = any(size % step for size, step in zip(product.sizes.values(), block.values(), strict=True))
    if case.fields["op"] != "gemm" or not settings["transpose_b"] or ragged:
        raise ValueError("it must be a gemm with transpose_b, whose sizes are multiples of its block")
    if settings["accumulate"] not in ("argument", "add"):
        raise ValueError("accumulate must be argument or add")
    scalings = (product.scalings.get("scale_a"), product.scalings.get("scale_b"))
    if scalings not in SCALINGS:
        raise ValueError("its scales must be by row and column, or 1x128 for A and 128x128 for B")
    if SCALINGS[scalings] == "block" and (
        settings["accumulate"] != "add" or block["block_k"] != SCALE_BLOCK or product.n % SCALE_BLOCK
    ):
        raise ValueError(f"block scales need accumulate add, and a block of k and an N in {SCALE_BLOCK}s")
    constants = block | {
        "accumulate": settings["accumulate"],
        "precision": settings["input_precision"],
        "imprecise": settings["max_num_imprecise_acc"],
        "scaling": SCALINGS[scalings],
    }
    return Launch(product, settings["out_scale"], constants, settings["warps"])


def arithmetic_of(ptx: str) -> dict[str, int]:
    """How often it has each matrix instruction, and each operation that may round between them."""
    matrix = r"(?:wgmma\.mma_async|mma|tcgen05\.mma)\.[\w.:]+"
    scalar = r"(?:add|sub|mul|fma|cvt)\.[\w.]*(?:f32|f16|e4m3|e5m2)[\w.]*"
    return dict(Counter(re.findall(rf"(?<![\w.])(?:{matrix}|{scalar})", ptx)))
