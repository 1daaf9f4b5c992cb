"""A whole kernel: an order of summation, an epilogue and a cast."""

from random import Random

import numpy as np
from inputs import true_result
from machine import Machine, last_scale
from numerics import cast, f32, fma, through
from orders import ORDERS


def epilogue(plan, inputs, x):
    factor = f32(1)
    if plan.scaling in ("tensor", "row-column"):
        x, factor = last_scale(plan.scale_order, x, inputs.scale_a, inputs.scale_b)
    factor = factor * f32(inputs.alpha or 1)
    # Adding -0 changes nothing, not even the sign of a zero.
    nothing = f32(-0.0)
    beta = f32(inputs.beta or 1)
    c = nothing if inputs.c is None else inputs.c.astype(f32)
    bias = nothing if inputs.bias is None else inputs.bias.astype(f32)
    match plan.form:
        case "fused":
            x = fma(factor, x, beta * c) + bias
        case "fused-zero":
            x = fma(factor, x, f32(0) if inputs.c is None else beta * c) + bias
        case "fused-beta":
            x = fma(beta, c, fma(factor, x, bias))
        case "unfused":
            x = (factor * x + beta * c) + bias
        case "cast-then-bias":
            x = through(factor * x, plan.out) + bias
    if inputs.relu:
        x = np.where(x < 0, f32(0), x)
    return x * f32(inputs.out_scale or 1)


def first_value(plan, inputs):
    if plan.form == "c-first":
        return f32(inputs.beta) * inputs.c.astype(f32)
    if plan.form == "bias-first" and inputs.bias is not None:
        return np.tile(inputs.bias.astype(f32), (plan.m, 1))
    return None


def before_cast(plan, inputs, **narrow):
    """The result as it reaches the output cast, and the order in words."""
    if plan.order == "true":
        return true_result(plan, inputs), "the true result rounded once"
    machine = Machine(plan, inputs, first_value(plan, inputs), **narrow)
    sums, words = ORDERS[plan.order](machine, Random(plan.seed))
    return epilogue(plan, inputs, sums), words


def store(plan, result):
    return cast(result, plan.out, plan.saturate)


def output(plan, inputs, **narrow):
    return store(plan, before_cast(plan, inputs, **narrow)[0])
