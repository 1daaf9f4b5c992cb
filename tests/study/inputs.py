"""The arrays of a problem, and their true result."""

from dataclasses import dataclass, replace

import numpy as np
from numerics import DTYPES, FP8, cast, f32, f64, largest, operand, smallest_normal
from plans import BLOCK, BLOCK_SCALES, log_uniform


@dataclass(frozen=True)
class Inputs:
    """The fields after `b` are named as lastbit's keywords."""

    a: np.ndarray
    b: np.ndarray
    scale_a: np.ndarray | None = None
    scale_b: np.ndarray | None = None
    alpha: float | None = None
    beta: float | None = None
    c: np.ndarray | None = None
    bias: np.ndarray | None = None
    relu: bool | None = None
    out_scale: float | None = None


def scaled_operands(plan, inputs):
    """A and B in f64, with their scales."""
    a, b = inputs.a.astype(f64), inputs.b.astype(f64)
    if plan.scaling is None:
        return a, b
    scale_a, scale_b = inputs.scale_a.astype(f64), inputs.scale_b.astype(f64)
    if plan.scaling in (*BLOCK_SCALES, "mx"):
        blocks = np.arange(plan.k) // (plan.unit.scale_block or BLOCK)
        scale_a, scale_b = scale_a[:, blocks], scale_b[blocks]
    return a * scale_a, b * scale_b


def true_product(plan, inputs):
    return np.matmul(*scaled_operands(plan, inputs))


def true_epilogue(inputs, product):
    result = product * (inputs.alpha or 1)
    if inputs.c is not None:
        result = result + inputs.beta * inputs.c.astype(f64)
    if inputs.bias is not None:
        result = result + inputs.bias.astype(f64)
    return (np.maximum(result, 0) if inputs.relu else result) * (inputs.out_scale or 1)


def true_result(plan, inputs):
    return true_epilogue(inputs, true_product(plan, inputs))


def draw_values(plan, random, generator):
    shapes = (plan.m, plan.k), (plan.k, plan.n)
    if plan.data == "positive":
        return [generator.random(shape, f32) for shape in shapes]
    a, b = (generator.standard_normal(shape, f32) for shape in shapes)
    if plan.data == "outlier":  # Whole channels, as in a language model's activations, or single elements.
        where = plan.k if random.random() < 0.6 else a.shape
        a *= np.where(generator.random(where, f32) < 0.01, f32(log_uniform(random, 10, 100)), f32(1))
        b *= np.where(generator.random(b.shape, f32) < 0.002, f32(8), f32(1))
    if plan.data == "sparse":
        a = np.where(generator.random(a.shape, f32) < log_uniform(random, 0.02, 0.5), a, f32(0))
        if random.random() < 0.5:
            b = np.where(generator.random(b.shape, f32) < 0.5, b, f32(0))
    return a, b


def draw_scales(plan, generator):
    """Scales near 1."""
    blocks = -(-plan.k // (plan.unit.scale_block or BLOCK))
    shapes = {
        "tensor": [(1, 1), (1, 1)],
        "row-column": [(plan.m, 1), (1, plan.n)],
        "128x128": [(plan.m, blocks), (blocks, 1)],
    }.get(plan.scaling, [(plan.m, blocks), (blocks, plan.n)])
    return [np.exp2(generator.uniform(-1.5, 1.5, shape)) for shape in shapes]


def draw_operands(plan, random, generator):
    a, b = draw_values(plan, random, generator)
    format, scaled = plan.unit.format, plan.scaling not in (None, "mx")
    # A quantiser fills the format's range, and its scales undo that.
    gains = [min(127 if format == "s8" else largest(format), 448) / max(abs(x).max(), 1) for x in (a, b)]
    gains = gains if scaled else [1, random.choice([1, 1, 1 / 8])]
    factors = [1 / gain for gain in gains]
    if plan.data == "tiny-inputs":
        gains[0] = smallest_normal(format) * log_uniform(random, 0.25, 2)
        gains[1] = 2.0**120 if format in ("bf16", "tf32") else gains[1]
    if plan.data == "tiny-results":
        shrink = (smallest_normal(plan.out) * log_uniform(random, 1 / 8, 2) / plan.k**0.5) ** 0.5
        gains, factors = (gains, [x * shrink for x in factors]) if scaled else ([shrink, shrink], factors)
    inputs = Inputs(operand(a * f32(gains[0]), format), operand(b * f32(gains[1]), format))
    if plan.scaling is None:
        return inputs
    scale_a, scale_b = (
        (scale * factor).astype(f32).astype(DTYPES[plan.unit.scale_format or "f32"])
        for scale, factor in zip(draw_scales(plan, generator), factors, strict=True)
    )
    return replace(inputs, scale_a=scale_a, scale_b=scale_b)


def draw_inputs(plan, random):
    """The inputs and their true result. C and the bias are sized by the product, so that both matter."""
    generator = np.random.default_rng(random.getrandbits(64))
    inputs = draw_operands(plan, random, generator)
    product = true_product(plan, inputs)
    alpha = float(f32(random.choice([0.125, -1, log_uniform(random, 0.05, 2), log_uniform(random, 0.05, 2)])))
    alpha = alpha if "alpha" in plan.terms else None
    size = np.sqrt(np.mean(product**2)) * abs(alpha or 1)
    starts_sum = plan.form.endswith("-first")

    def addend(*shape):
        magnitude = size * log_uniform(random, *((0.3, 300) if starts_sum else (0.03, 3)))
        in_out_format = plan.out not in FP8 and (plan.form == "cast-then-bias" or random.random() < 0.7)
        values = generator.standard_normal(shape) * min(magnitude, 8000 if plan.out == "f16" else np.inf)
        return cast(values, plan.out if in_out_format else "f32")

    inputs = replace(inputs, alpha=alpha, relu=plan.relu or None)
    if "c" in plan.terms:
        beta = random.choice([1, 1, 1, 0.5] if starts_sum else [1, 0.5, random.uniform(-2, 2)])
        inputs = replace(inputs, c=addend(plan.m, plan.n), beta=float(f32(beta)))
    if "bias" in plan.terms:
        inputs = replace(inputs, bias=addend(plan.n))
    if plan.out in FP8:  # A stale output scale, under which the largest results often overflow.
        peak = max(np.quantile(abs(true_epilogue(inputs, product)), random.uniform(0.9, 1)), size / 8)
        scale = largest(plan.out) / peak * random.choice([1, 1, log_uniform(random, 0.1, 1)])
        inputs = replace(inputs, out_scale=float(f32(min(scale, np.finfo(f32).max))))
    return inputs, true_epilogue(inputs, product)
