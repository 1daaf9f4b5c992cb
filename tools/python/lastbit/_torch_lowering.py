"""PyTorch's operators as tasks."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch._prims_common import suggest_memory_format

from . import _core
from ._errors import InputError
from ._scaled_mm import as_gemm
from ._torch_leeway import cublas_allows, cudnn_allows
from ._torch_scales import Scales, scales_of
from ._torch_tasks import Task

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


@dataclass(frozen=True)
class Lowering:
    tasks: list[Task]
    #: Makes the operator's output, laid out as PyTorch does, with room for the tasks' results.
    allocate: Callable[[], Any]
    #: The views of an output that hold the tasks' results.
    parts: Callable[[Any], list[Any]] = lambda output: [output]


class Operation:
    """One call of an operator, with its arguments by name."""

    def __init__(self, operator: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.name = name
        self.run: Callable[[], Any] = lambda: operator(*args, **kwargs)
        parameters = operator._schema.arguments if hasattr(operator, "_schema") else []
        self.given: dict[str, Any] = {p.name: p.default_value for p in parameters}
        self.given |= dict(zip((p.name for p in parameters), args, strict=False)) | kwargs
        inputs = [*args, *(value for key, value in kwargs.items() if key != "out")]
        self.tensors = [x for x in inputs if isinstance(x, torch.Tensor)]
        #: The tensor that the operator writes to, if the caller gave one.
        self.target = self.given.get("self" if name.endswith("_") else "out")

    def lower(self) -> Lowering:
        """Raises InputError, with the reason, for what has no model and for what PyTorch itself refuses."""
        lower = _LOWERINGS.get(self.name.removesuffix("_"))
        _require(lower is not None, "lastbit has no model of this operator")
        dense = all(x.layout == torch.strided and not (x.is_meta or x.is_nested) for x in self.tensors)
        _require(dense, "a tensor is sparse, nested or without data")
        assert lower is not None
        return lower(self.name.removesuffix("_"), self.given)


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise InputError(reason)


def _format(dtype: Any) -> str:
    return _core.parse_format(dtype).name


def _require_floats(*tensors: Any) -> None:
    dtypes = {x.dtype for x in tensors if x is not None}
    _require(len(dtypes) == 1 and dtypes <= {*_FLOATS}, "the operands are not floats of one dtype")


# The names of the two operands, and their ranks.
_PRODUCTS = {
    "mm": ("self", "mat2", 2, 2),
    "addmm": ("mat1", "mat2", 2, 2),
    "bmm": ("self", "mat2", 3, 3),
    "baddbmm": ("batch1", "batch2", 3, 3),
    "mv": ("self", "vec", 2, 1),
    "addmv": ("mat", "vec", 2, 1),
    "dot": ("self", "tensor", 1, 1),
    "vdot": ("self", "other", 1, 1),
    "_int_mm": ("self", "mat2", 2, 2),
}


def _product(name: str, given: dict[str, Any]) -> Lowering:
    first, second, *ranks = _PRODUCTS[name]
    a, b = given[first], given[second]
    fits = [a.ndim, b.ndim] == ranks and a.shape[-1] == b.shape[-min(b.ndim, 2)]
    _require(fits and a.shape[:-2] == b.shape[:-2], "the shapes do not fit")
    shape = (*a.shape[:-1], *(b.shape[-1:] if b.ndim > 1 else ()))
    if name == "_int_mm":
        _require(a.dtype in (torch.int8, torch.uint8) and b.dtype == torch.int8, "the operands are not int8")
        task = Task("gemm", {"a": a, "b": b}, {"a_format": _format(a.dtype)})
        return Lowering([task], lambda: a.new_empty(shape, dtype=torch.int32))

    dtype = given.get("out_dtype") or a.dtype
    _require_floats(a, b)
    tensors, options = {"a": a, "b": b}, dict[str, Any](out_format=_format(dtype))
    if "beta" in given:
        addend, alpha, beta = given["self"], given["alpha"], given["beta"]
        _require(addend.dtype in (a.dtype, dtype), "the addend has another dtype")
        if alpha != 1:
            options["alpha"] = float(alpha)
        if beta == 1 and b.ndim == 2 and addend.shape == shape[-1:]:
            tensors["bias"] = addend
        elif beta != 0:
            tensors["c"], options["beta"] = addend.expand(shape), float(beta)
    if a.ndim == 1:
        options["instruction"] = "fma"
    # cuBLAS's routines for vectors have none of the matrix units' shortcuts.
    task = Task("gemm", tensors, options, cublas_allows(a.dtype) if b.ndim > 1 else ())
    return Lowering([task], lambda: a.new_empty(shape, dtype=dtype))


def _scaled_task(a: Any, b: Any, scales: Scales, given: dict[str, Any], dtype: Any) -> Task:
    _require(a.itemsize == b.itemsize == 1, "the operands are not fp8 or fp4")
    extras = given["bias"], given.get("scale_result"), dtype, given["use_fast_accum"]
    a, b, keywords = as_gemm(a, b, scales.a, scales.b, *extras)
    keywords["alpha"] = scales.alpha
    options = {name: value for name, value in keywords.items() if value is not None}
    tensors: dict[str, Any] = {
        name: options.pop(name) for name in ("scale_a", "scale_b", "bias") if name in options
    }
    return Task("gemm", {"a": a, "b": b, **tensors}, options | {"out_format": _format(dtype)})


def _scaled(name: str, given: dict[str, Any]) -> Lowering:
    a, b = given["self"], given["mat2"]
    dtype = given["out_dtype"] or a.dtype
    task = _scaled_task(a, b, scales_of(given), given, dtype)
    shape = task.tensors["a"].shape[0], task.tensors["b"].shape[1]
    return Lowering([task], lambda: torch.empty(shape, dtype=dtype, device=a.device))


def _grouped(name: str, given: dict[str, Any]) -> Lowering:
    """One task for each group that has work. An operand is a stack, or one matrix that the offsets cut."""
    a, b, offsets = given["self"], given["mat2"], given["offs"]
    ranks = a.ndim, b.ndim
    known = {*ranks} <= {2, 3} and (offsets is None) == (ranks == (3, 3)) and given["bias"] is None
    _require(known and a.shape[-1] == b.shape[-2], "the shapes do not fit, or there is a bias")
    every = slice(None)
    ends = [] if offsets is None else [0, *offsets.tolist()]
    cuts = [every] * len(a) if offsets is None else [slice(*pair) for pair in pairwise(ends)]
    extent = {(2, 3): a.shape[0], (3, 2): b.shape[1]}.get(ranks, a.shape[-1])
    _require(ends == sorted(ends) and max(ends, default=0) <= extent, "the offsets do not fit")
    _require(all(x.ndim == 2 or len(x) == len(cuts) for x in (a, b)), "the numbers of groups differ")

    def places(group: int, cut: slice) -> tuple[Any, Any, Any]:
        """Where a group lies in A, in B and in the output."""
        return {
            (2, 3): (cut, group, cut),
            (3, 2): (group, (every, cut), (every, cut)),
            (2, 2): ((every, cut), cut, group),
            (3, 3): (group, group, group),
        }[ranks]

    is_scaled = name.startswith("_scaled")
    dtype = given["out_dtype"] or (torch.bfloat16 if is_scaled else a.dtype)
    tasks, outputs = [], []
    for group, cut in enumerate(cuts):
        in_a, in_b, in_output = places(group, cut)
        if a[in_a].numel() == 0 or b[in_b].numel() == 0:
            continue
        if is_scaled:
            scales = scales_of(given)[:2]
            lines = a.shape[-2], b.shape[-1]
            counts = [
                size * (1 if x.ndim == 2 and ranks != (2, 2) else len(cuts))
                for size, x in zip(lines, (a, b), strict=True)
            ]
            by_row = [(x.dtype, x.numel()) for x in scales] == [(torch.float32, each) for each in counts]
            _require(by_row, "only f32 scales by row are modelled")
            rows, columns = (
                x.flatten()[cut] if operand.ndim == 2 and ranks != (2, 2) else x.reshape(len(cuts), -1)[group]
                for x, operand in zip(scales, (a, b), strict=True)
            )
            tasks.append(_scaled_task(a[in_a], b[in_b], Scales(rows[:, None], columns[None]), given, dtype))
        else:
            _require_floats(a, b)
            options = {"out_format": _format(dtype)}
            tasks.append(Task("gemm", {"a": a[in_a], "b": b[in_b]}, options, cublas_allows(a.dtype)))
        outputs.append(in_output)
    shape = (*([len(cuts)] if a.ndim == b.ndim else []), a.shape[-2], b.shape[-1])
    return Lowering(tasks, lambda: a.new_zeros(shape, dtype=dtype), lambda out: [out[at] for at in outputs])


def _convolution(name: str, given: dict[str, Any]) -> Lowering:
    x, w, transposed = given["input"], given["weight"], given["transposed"]
    _require_floats(x, w, given.get("bias"), given.get("grad_output"))
    axes = x.ndim - 2
    stride, pad, dilation, extra = (
        list(given[key]) * (axes if len(given[key]) == 1 else 1)
        for key in ("stride", "padding", "dilation", "output_padding")
    )
    fits = w.ndim == x.ndim and len(stride) == len(pad) == len(dilation) == axes and min(stride) > 0
    _require(fits, "the shapes do not fit")
    overhangs = transposed and any(more >= step for more, step in zip(extra, stride, strict=False))
    _require(not overhangs, "its output padding is not less than its stride")
    geometry = {"stride": stride, "pad": pad, "dilation": dilation, "groups": given["groups"]}
    allows = cudnn_allows(x.dtype)
    layouts = {suggest_memory_format(x), suggest_memory_format(w)} - {torch.contiguous_format}

    def task(direction: str, a: Any, b: Any, shape: Any, bias: Any = None) -> Task:
        options = {**geometry, "direction": direction, "out_format": _format(x.dtype)}
        if direction != "fprop":
            options["size"] = list(shape[2:])
        if bias is None:
            return Task("conv", {"a": a, "b": b}, options, allows)
        # PyTorch adds the bias to cuDNN's output.
        return Task("conv", {"a": a, "b": b, "bias": bias}, options | {"epilogue": "cast-then-bias"}, allows)

    def empty(shape: Any) -> Any:
        layout = next(iter(layouts), torch.contiguous_format)
        return torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=layout)

    # A transposed convolution is the data gradient of a plain one, whose input and output change places.
    if name != "convolution_backward":
        reach = [d * (r - 1) + 1 - 2 * p for d, r, p in zip(dilation, w.shape[2:], pad, strict=True)]
        along = list(zip(x.shape[2:], stride, reach, strict=True))
        shape = [len(x), len(w), *((n - r) // s + 1 for n, s, r in along)]
        if transposed:
            sizes = ((n - 1) * s + r + more for (n, s, r), more in zip(along, extra, strict=True))
            shape = [len(x), w.shape[1] * given["groups"], *sizes]
        return Lowering(
            [task("dgrad" if transposed else "fprop", x, w, shape, given["bias"])], lambda: empty(shape)
        )

    dy, (wants_x, wants_w, wants_bias) = given["grad_output"], given["output_mask"]
    tasks = [task("fprop" if transposed else "dgrad", dy, w, x.shape)] if wants_x else []
    if wants_w:
        tasks.append(task("wgrad", dy, x, w.shape) if transposed else task("wgrad", x, dy, w.shape))
    return Lowering(
        tasks,
        lambda: (
            empty(x.shape) if wants_x else None,
            empty(w.shape) if wants_w else None,
            dy.sum([0, *range(2, dy.ndim)]) if wants_bias else None,
        ),
        lambda grads: [grad for grad, wanted in zip(grads, (wants_x, wants_w), strict=False) if wanted],
    )


def _attention(name: str, given: dict[str, Any]) -> Lowering:
    q, k, v = given["query"], given["key"], given["value"]
    _require_floats(q, k, v)
    _require(q.ndim == k.ndim == v.ndim == 4, "the shapes do not fit")
    _require(given["dropout_p"] == 0, "it has dropout")
    tensors, options = {"q": q, "k": k, "v": v}, dict[str, Any]()
    if (mask := given.get("attn_mask", given.get("attn_bias"))) is not None:
        tensors["mask"] = mask
    if given["scale"] is not None:
        options["softmax_scale"] = given["scale"]
    if given["is_causal"]:
        options["causal"] = "bottom-right" if name == "_scaled_dot_product_flash_attention" else "top-left"
    task = Task("attention", tensors, options, cublas_allows(q.dtype) if q.dtype == torch.float32 else ())

    def allocate() -> tuple[Any, Any]:
        batch, heads, rows, _ = q.shape
        wide = torch.promote_types(q.dtype, torch.float32)
        return torch.empty_like(q), q.new_empty((batch, rows, heads), dtype=wide).transpose(1, 2)

    return Lowering([task], allocate, lambda outputs: [outputs[0]])


_LOWERINGS: dict[str, Callable[[str, dict[str, Any]], Lowering]] = {
    **dict.fromkeys(_PRODUCTS, _product),
    "_scaled_mm": _scaled,
    "_scaled_mm_v2": _scaled,
    "_grouped_mm": _grouped,
    "_scaled_grouped_mm": _grouped,
    "_scaled_grouped_mm_v2": _grouped,
    "convolution": _convolution,
    "_convolution": _convolution,  # What a traced model calls.
    "convolution_backward": _convolution,
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "_scaled_dot_product_flash_attention": _attention,
    "_scaled_dot_product_efficient_attention": _attention,
    "_scaled_dot_product_cudnn_attention": _attention,
}
