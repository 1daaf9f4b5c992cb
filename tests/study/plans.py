"""The choices that make up a correct kernel and its problem, and how often each is drawn."""

import math
from dataclasses import dataclass, replace

from numerics import FP8


@dataclass(frozen=True)
class Unit:
    group: str  # Results are broken down by this.
    arch: str
    format: str
    step: int  # The instruction's K.
    accumulator: str = "f32"
    scale_format: str | None = None  # Of a block-scaled instruction.
    scale_block: int = 0

    @property
    def short_sums(self):
        """It keeps 14 bits of a sum, so libraries promote."""
        return self.group in ("hopper-fp8", "ada-fp8")


UNITS = {
    Unit("hopper-fp8", "h100", "e4m3", 32): 20,
    Unit("hopper-fp8", "h100", "e5m2", 32): 2,
    Unit("ada-fp8", "sm89", "e4m3", 32): 13,
    Unit("ada-fp8", "sm89", "e5m2", 32): 1,
    Unit("other-fp8", "b200", "e4m3", 32): 3,
    Unit("other-fp8", "sm120", "e4m3", 32): 3,
    Unit("other-fp8", "mi300x", "e4m3fnuz", 32): 2,
    Unit("other-fp8", "gfx1201", "e4m3", 16): 1,
    Unit("nvidia-16", "h100", "bf16", 16): 10,
    Unit("nvidia-16", "h100", "f16", 16): 4,
    Unit("nvidia-16", "a100", "bf16", 16): 4,
    Unit("nvidia-16", "a100", "f16", 16): 4,
    Unit("nvidia-16", "sm89", "f16", 16): 1,
    Unit("nvidia-16", "sm75", "f16", 8): 1,
    Unit("nvidia-16", "sm70", "f16", 4): 1,
    Unit("nvidia-16", "b200", "bf16", 16): 2,
    Unit("nvidia-16", "sm120", "bf16", 16): 2,
    Unit("tf32", "h100", "tf32", 8): 2,
    Unit("tf32", "a100", "tf32", 8): 2,
    Unit("tf32", "mi300x", "tf32", 8): 0.5,
    Unit("amd-16", "mi300x", "bf16", 16): 2,
    Unit("amd-16", "mi300x", "f16", 16): 1,
    Unit("amd-16", "gfx90a", "f16", 16): 0.5,
    Unit("amd-16", "gfx1100", "f16", 16): 1,
    Unit("amd-16", "gfx1100", "bf16", 16): 0.5,
    Unit("amd-16", "gfx1201", "bf16", 16): 1,
    Unit("f16-sums", "a100", "f16", 16, "f16"): 1,
    Unit("f16-sums", "h100", "f16", 16, "f16"): 0.5,
    Unit("f16-sums", "sm89", "f16", 16, "f16"): 1,
    Unit("mx", "b200", "e4m3", 32, scale_format="e8m0", scale_block=32): 1,
    Unit("mx", "sm120", "e4m3", 32, scale_format="e8m0", scale_block=32): 1,
    Unit("mx", "sm120", "e2m1", 64, scale_format="e8m0", scale_block=32): 0.5,
    Unit("mx", "b200", "e2m1", 64, scale_format="ue4m3", scale_block=16): 0.5,
    Unit("int8", "h100", "s8", 32, "s32"): 2,
    Unit("int8", "a100", "s8", 32, "s32"): 2,
    Unit("int8", "mi300x", "s8", 32, "s32"): 0.5,
}
UNIT_ORDERS = {
    "chain": 14,
    "split": 16,
    "stream-k": 11,
    "rotated": 10,
    "uneven": 8,
    "warps": 8,
    "shuffled": 6,
    "reversed": 4,
}
HOST_ORDERS = {"scalar-chain": 4, "scalar-tree": 6, "blas": 5, "true": 6}
DATA = {"normal": 34, "outlier": 17, "sparse": 14, "positive": 19, "tiny-inputs": 8, "tiny-results": 8}
# What each epilogue adds to the scaled sum, the forms that it may take, and its weight.
EPILOGUES = [
    ((), ("fused",), 30),
    ((), ("fused-zero",), 5),
    (("alpha",), ("fused", "fused-zero"), 9),
    (("alpha", "c"), ("fused", "fused-beta", "unfused"), 11),
    (("alpha", "c", "bias"), ("fused", "fused-beta", "unfused"), 5),
    (("bias",), ("fused", "fused-beta"), 13),
    (("bias",), ("cast-then-bias",), 11),
    (("alpha", "bias"), ("fused-beta", "cast-then-bias"), 4),
    (("c",), ("c-first",), 9),
    (("bias",), ("bias-first",), 7),
]
BLOCK_SCALES = ("1x128", "128x128")
BLOCK = 128
LONGEST = 14336


@dataclass(frozen=True)
class Plan:
    unit: Unit
    m: int
    n: int
    k: int
    data: str
    out: str
    saturate: bool
    scaling: str | None  # "tensor", "row-column", one of BLOCK_SCALES, or "mx".
    scale_order: str
    terms: tuple
    form: str
    relu: bool
    order: str
    tile: int
    promote_every: int | None
    stated: dict  # True facts about the kernel that the check is given.
    seed: int  # Of the order's details.

    @property
    def promotion(self):
        if self.scaling in BLOCK_SCALES:
            return "set by block scales"
        told = self.promote_every and {"kernel", "promote_every"} & self.stated.keys()
        return "stated" if told else "not stated"

    def __str__(self):
        unit = self.unit
        words = [
            f"{unit.arch} {unit.format}>{unit.accumulator}>{self.out} {self.m}x{self.n}x{self.k} {self.data}",
            self.promote_every and f"promoted every {self.promote_every}",
            self.scaling and f"{self.scaling} scales {unit.scale_format or self.scale_order}",
            " ".join([self.form, *self.terms]),
            self.relu and "relu",
            self.saturate and "saturating",
            *(f"states {name}={value}" for name, value in self.stated.items()),
        ]
        return ", ".join(filter(None, words))


def weighted(random, weights):
    return random.choices(list(weights), list(weights.values()))[0]


def log_uniform(random, low, high):
    return math.exp(random.uniform(math.log(low), math.log(high)))


def draw_shape(random, scaling):
    kind = weighted(random, {"small": 86, "vector": 10, "large": 4})
    m, n = (round(log_uniform(random, *((64, 128) if kind == "large" else (8, 64)))) for _ in "mn")
    if kind == "vector":
        m, n = 1, random.randint(32, 128)
    elif random.random() < 0.7:
        m, n = m + -m % 8, n + -n % 8
    k = round(log_uniform(random, 2 * BLOCK if scaling in BLOCK_SCALES else 64, LONGEST))
    length = weighted(random, {"whole": 78, "ragged": 17, "longest": 5})
    if length == "longest":
        return m, n, LONGEST
    return m, n, k if length == "ragged" and scaling != "mx" else k - k % 64


def draw_scaling(random, unit):
    if unit.scale_format:
        return "mx"
    if unit.format == "s8":
        return weighted(random, {"tensor": 1, "row-column": 3})
    if unit.format in FP8:
        return weighted(random, {None: 28, "tensor": 22, "row-column": 32, "1x128": 7, "128x128": 11})
    return None


def draw_order(random, unit, scaling):
    if unit.accumulator == "f16":  # A wider sum would contradict the stated accumulator.
        return weighted(random, UNIT_ORDERS)
    if unit.format == "s8":  # Every order gives the same integer.
        return weighted(random, {"chain": 5, "true": 1})
    if scaling in BLOCK_SCALES:  # Warps would cut the blocks.
        return weighted(random, UNIT_ORDERS | {"warps": 0, "true": HOST_ORDERS["true"]})
    return weighted(random, UNIT_ORDERS | HOST_ORDERS)


def draw_epilogue(random, unit, scaling, out, order):
    scaled_at_end = scaling in ("tensor", "row-column")
    while True:
        terms, forms, _ = random.choices(EPILOGUES, [weight for *_, weight in EPILOGUES])[0]
        form = random.choice(forms)
        if form == "cast-then-bias" and (out not in ("bf16", "f16") or order == "true"):
            continue
        if form.endswith("-first") and (scaled_at_end or unit.accumulator != "f32" or order == "true"):
            continue
        return terms, form


def draw_out(random, unit, data):
    if unit.accumulator == "f16":
        return "f16"
    fp8 = unit.format if unit.format in FP8 else random.choice(["e4m3", "e4m3", "e5m2"])
    return weighted(random, {"f32": 30, "bf16": 42, "f16": 18, fp8: 0 if data.startswith("tiny") else 10})


def feasible(data, unit, scaling, out):
    """Integers have no subnormals, and narrow operands reach no subnormal result unless f32 scales help."""
    if data == "tiny-inputs" and unit.format == "s8":
        return "tiny-results"
    if data == "tiny-results" and unit.format not in ("bf16", "tf32", out) and scaling in (None, "mx"):
        return "tiny-inputs"
    return data


def as_cublaslt(plan):
    """The library is named only for a kernel that it is known to have."""
    return replace(
        plan,
        order="library",
        form="fused-zero",
        saturate=plan.out in FP8,
        scale_order="together",
        tile=128 if plan.unit.group == "hopper-fp8" else 64,
        promote_every=128 if plan.unit.short_sums else None,
        stated={"kernel": "cublaslt"},
    )


def draw_plan(random):
    unit = weighted(random, UNITS)
    scaling = draw_scaling(random, unit)
    order = draw_order(random, unit, scaling)
    data = weighted(random, DATA)
    out = draw_out(random, unit, data)
    terms, form = draw_epilogue(random, unit, scaling, out, order)
    scaled_along_k = scaling in (*BLOCK_SCALES, "mx")
    may_promote = order in UNIT_ORDERS and unit.accumulator == "f32" and not scaled_along_k
    promotes = may_promote and random.random() < (0.65 if unit.short_sums else 0.06)
    promote_every = weighted(random, {128: 16, 32: 1, 64: 2, 256: 1}) if promotes else None
    saturate = out in FP8 and random.random() < 0.85
    stated = {}
    if promote_every == 128 and random.random() < 0.35:
        stated["promote_every"] = 128
    if saturate and random.random() < 0.2:
        stated["out_overflow"] = "saturate"
    plan = Plan(
        unit,
        *draw_shape(random, scaling),
        data=feasible(data, unit, scaling, out),
        out=out,
        saturate=saturate,
        scaling=scaling,
        scale_order=weighted(random, {"together": 2, "a-first": 1, "b-first": 1}),
        terms=terms,
        form=form,
        relu=random.random() < 0.1,
        order=order,
        tile=BLOCK if scaled_along_k else random.choice([32, 64, 64, 128]),
        promote_every=promote_every,
        stated=stated,
        seed=random.getrandbits(64),
    )
    share_of_library = {"hopper-fp8": 0.2, "ada-fp8": 0.2, "nvidia-16": 0.05}.get(unit.group, 0)
    known = may_promote and form.startswith("fused")
    return as_cublaslt(plan) if known and random.random() < share_of_library else plan
