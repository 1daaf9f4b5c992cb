"""Faults that real kernels have. Each gives the faulty output and a few words on its details.

A fault takes the plan, the inputs, the fault-free result before its cast, and a source of random numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from inputs import true_product
from kernel import output, store
from numerics import FP8, f32, flushed, through, truncate
from plans import BLOCK_SCALES, HOST_ORDERS, log_uniform


@dataclass(frozen=True)
class Fault:
    name: str
    make: Callable
    weight: float
    applies: Callable
    subtle: bool  # It must be found whatever its error ratio.


FAULTS = []


def fault(weight, applies=lambda plan: True, subtle=False):
    def register(make):
        FAULTS.append(Fault(make.__name__.replace("_", "-"), make, weight, applies, subtle))
        return make

    return register


def has_f32_scales(plan):
    return plan.scaling not in (None, "mx")


def resolves_scales(plan):
    """An fp8 or a subnormal result has steps many times wider than the error of these faults."""
    return plan.out not in FP8 and plan.data != "tiny-results"


def has_bias(plan):
    return "bias" in plan.terms


def has_f32_unit_sums(plan):
    return plan.order not in HOST_ORDERS and plan.unit.accumulator == "f32"


def without_terms(inputs, ks):
    a = inputs.a.copy()
    a[:, ks] = 0
    return replace(inputs, a=a)


def some_tile(plan, random):
    length = min(plan.tile, 32 if plan.k <= 128 else 128)
    begin = random.randrange(plan.k // length) * length
    return slice(begin, begin + length)


@fault(14, lambda plan: has_f32_scales(plan) and resolves_scales(plan), subtle=True)
def bf16_scales(plan, inputs, result, random):
    rounded = replace(
        inputs, scale_a=through(inputs.scale_a, "bf16"), scale_b=through(inputs.scale_b, "bf16")
    )
    return output(plan, rounded), "both scales rounded to bf16"


@fault(
    14, lambda plan: (has_f32_scales(plan) or "alpha" in plan.terms) and resolves_scales(plan), subtle=True
)
def scale_off(plan, inputs, result, random):
    factor = f32(random.choice([1.004, 0.996]))
    name = random.choice(["scale_a", "scale_b"]) if has_f32_scales(plan) else "alpha"
    return output(
        plan, replace(inputs, **{name: getattr(inputs, name) * factor})
    ), f"{name} times {factor:.3f}"


# An f16 sum is already in the output's format.
@fault(14, lambda plan: plan.out != "f32" and plan.unit.accumulator != "f16", subtle=True)
def truncating_cast(plan, inputs, result, random):
    return truncate(result, plan.out), "the cast rounds toward zero"


@fault(8)
def constant_factor(plan, inputs, result, random):
    factor = 1 + random.choice([-1, 1]) * log_uniform(random, 0.01, 0.12)
    return store(plan, result * f32(factor)), f"every element times {factor:.3f}"


@fault(7)
def noise(plan, inputs, result, random):
    size = log_uniform(random, 1e-4 if plan.out == "f32" else 3e-3, 0.15)
    errors = np.random.default_rng(random.getrandbits(64)).uniform(-size, size, result.shape)
    return store(plan, result * (1 + errors)), f"random errors of up to {size:.2%}"


@fault(4, has_bias)
def bias_twice(plan, inputs, result, random):
    return output(plan, replace(inputs, bias=2 * inputs.bias.astype(f32))), "the bias added twice"


@fault(3, has_bias)
def bias_missing(plan, inputs, result, random):
    return output(plan, replace(inputs, bias=None)), "no bias"


@fault(1, has_bias)
def bias_shifted(plan, inputs, result, random):
    return output(plan, replace(inputs, bias=np.roll(inputs.bias, 1))), "the neighbouring column's bias"


@fault(1, lambda plan: "c" in plan.terms)
def c_twice(plan, inputs, result, random):
    return output(plan, replace(inputs, beta=2 * inputs.beta)), "two slices each add C"


@fault(1, lambda plan: plan.relu)
def relu_missing(plan, inputs, result, random):
    return output(plan, replace(inputs, relu=None)), "no ReLU"


@fault(3)
def tail_dropped(plan, inputs, result, random):
    count = plan.k % 32 or random.choice([1, 2, 8, 16])
    return output(plan, without_terms(inputs, slice(-count, None))), f"the last {count} terms dropped"


@fault(3)
def tile_dropped(plan, inputs, result, random):
    ks = some_tile(plan, random)
    return output(plan, without_terms(inputs, ks)), f"terms {ks.start} to {ks.stop} dropped"


@fault(2)
def tile_dropped_in_region(plan, inputs, result, random):
    ks, got = some_tile(plan, random), store(plan, result)
    got[-8:, -8:] = output(plan, without_terms(inputs, ks))[-8:, -8:]
    return got, f"terms {ks.start} to {ks.stop} dropped in the last 8 by 8"


@fault(4, lambda plan: not plan.relu)
def terms_doubled(plan, inputs, result, random):
    ks = some_tile(plan, random)
    ks = slice(ks.start, random.choice([ks.start + 1, ks.stop, ks.stop]))
    extra = true_product(plan, inputs) - true_product(plan, without_terms(inputs, ks))
    extra *= (inputs.alpha or 1) * (inputs.out_scale or 1)
    return store(plan, result + extra.astype(f32)), f"terms {ks.start} to {ks.stop} added twice"


@fault(2)
def stale_tile(plan, inputs, result, random):
    ks, b = some_tile(plan, random), inputs.b.copy()
    b[ks] = np.roll(b, ks.stop - ks.start, axis=0)[ks]
    return output(plan, replace(inputs, b=b)), f"terms {ks.start} to {ks.stop} use B's previous tile"


@fault(6, lambda plan: plan.unit.short_sums and plan.promotion == "stated" and plan.k > 128)
def promotion_lost(plan, inputs, result, random):
    return output(replace(plan, promote_every=None), inputs), "the stated promotion is lost"


@fault(5, lambda plan: has_f32_unit_sums(plan) and plan.order in ("split", "stream-k", "uneven", "warps"))
def narrow_partials(plan, inputs, result, random):
    format = random.choice(["bf16", "f16"])
    return output(plan, inputs, narrow_partials=format), f"partial sums in {format}"


@fault(5, lambda plan: has_f32_unit_sums(plan) and plan.order != "warps" and plan.scaling != "mx")
def narrow_running_sum(plan, inputs, result, random):
    format = random.choice(["bf16", "f16"])
    return output(plan, inputs, narrow_running=format), f"the sum rounded to {format} after each tile"


@fault(3, lambda plan: plan.data == "tiny-inputs")
def inputs_flushed(plan, inputs, result, random):
    a, b = (flushed(x, plan.unit.format) for x in (inputs.a, inputs.b))
    return output(plan, replace(inputs, a=a, b=b)), "subnormal inputs flushed"


@fault(2, lambda plan: plan.data == "tiny-results")
def results_flushed(plan, inputs, result, random):
    return flushed(store(plan, result), plan.out), "subnormal results flushed"


@fault(2, lambda plan: plan.unit.format in ("f16", "tf32"))
def operands_in_bf16(plan, inputs, result, random):
    a, b = (through(x, "bf16") for x in (inputs.a, inputs.b))
    return output(plan, replace(inputs, a=a, b=b)), "the operands rounded to bf16"


@fault(2, lambda plan: plan.out in ("f32", "f16"))
def result_through_bf16(plan, inputs, result, random):
    return store(plan, through(result, "bf16")), "the result stored in bf16 on the way"


@fault(2, lambda plan: plan.scaling in (*BLOCK_SCALES, "row-column", "mx"))
def scale_index(plan, inputs, result, random):
    return output(
        plan, replace(inputs, scale_b=np.roll(inputs.scale_b, 1))
    ), "B's scales are off by one place"


@fault(1)
def columns_exchanged(plan, inputs, result, random):
    got, j = store(plan, result), random.randrange(plan.n - 1)
    got[:, [j, j + 1]] = got[:, [j + 1, j]]
    return got, f"columns {j} and {j + 1} exchanged"


@fault(1)
def element_unwritten(plan, inputs, result, random):
    got, i, j = store(plan, result), random.randrange(plan.m), random.randrange(plan.n)
    got[i, j] = 0
    return got, f"element {i},{j} left at zero"
