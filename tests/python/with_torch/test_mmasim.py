"""Our bits against those of MMA-Sim (the package mmasim), for every instruction that it has.

docs/peers.md explains each difference that is allowed here.
"""

import re
from dataclasses import dataclass

import lastbit as lb
import numpy as np
import pytest

NVIDIA = {
    "sm70": "Volta",
    "sm75": "Turing",
    "sm80": "Ampere",
    "sm89": "Ada Lovelace",
    "sm90": "Hopper",
    "sm100": "Blackwell",
    "sm120": "RTX Blackwell",
}
AMD = {"gfx908": "CDNA1", "gfx90a": "CDNA2", "gfx942": "CDNA3"}
AMD_FORMATS = {"xf32": "tf32", "fp8": "e4m3fnuz", "bf8": "e5m2fnuz"}
SIDE = 32


@dataclass
class Instruction:
    theirs: object
    ours: str
    a: str
    b: str
    c: str
    d: str
    scale: str | None = None


def nvidia_instructions(optional, arch):
    sim = optional("mmasim.nv_ptx.sim")
    for kind, model, table in [
        ("mma", sim.MMA, sim.isa_mma.mma_shape_and_type),
        ("mma", sim.MMABlockScale, sim.isa_mma.mma_block_scale_shape_and_type),
        ("wgmma", sim.WGMMA, sim.isa_wgmma.wgmma_shape_and_type),
        ("tcgen05", sim.TCGen05MMA, sim.isa_tcgen05mma.tcgen05mma_shape_and_type),
        ("tcgen05", sim.TCGen05MMABlockScale, sim.isa_tcgen05mma.tcgen05mma_block_scale_shape_and_type),
    ]:
        # M and N change the arithmetic of neither model, so one of their sizes is enough.
        for name in {re.sub(r"^m(64|128)n\d+", "", name): name for name in table.get(arch, [])}.values():
            types = [word for word in name.split(".")[1:] if not word.startswith(("kind", "block"))]
            scale = types.pop().replace("ue8m0", "e8m0") if "block" in name else None
            d, a, b, c = [*types, types[0]][:4]
            ours = name.replace(".block", ".block_scale.block")
            yield Instruction(model(arch, name), f"{kind}.{ours}", a, b, c, d, scale)


def amd_instructions(optional, arch):
    sim = optional("mmasim.amd.sim")
    for name in sim.isa_mfma.arch_mfma_suffix[arch]:
        d, *inputs = (AMD_FORMATS.get(word, word) for word in re.findall(r"bf16|xf32|f\d\d|fp8|bf8", name))
        yield Instruction(sim.MFMA(arch, name), f"v_mfma_{name}", inputs[0], inputs[-1], d, d)


def words(array):
    return array.view(f"u{array.itemsize}")


def rounded(values, format):
    return lb.cast(values, format, overflow="saturate")


def any_codes(random, format, shape):
    like = rounded(np.ones(shape), format)
    width = {"e3m2": 6, "e2m3": 6, "e2m1": 4, "ue4m3": 7}.get(format, 8 * like.itemsize)
    return random.integers(0, 2**width, shape, words(like).dtype).view(like.dtype)


def hard_inputs(unit):
    """Batches of A, B and C. They come from NumPy, not from generators that were written with our model."""
    random, k = np.random.default_rng(1), unit.theirs.k
    operands = [(unit.a, (SIDE, k)), (unit.b, (k, SIDE)), (unit.c, (SIDE, SIDE))]
    top = {format: np.log2(float(rounded(np.inf, format))) for format in (unit.a, unit.b, unit.c, unit.d)}

    def spread(shape, low, high, bits=60, kept=1.0):
        """Signed values of `bits` significant bits, with exponents from `low` to `high`."""
        significands = np.floor(random.uniform(1, 2, shape) * 2.0 ** (bits - 1)) / 2.0 ** (bits - 1)
        exponents = np.minimum(random.integers(int(low), int(high) + 1, shape), 1023)
        return (
            np.ldexp(significands, exponents) * random.choice([-1, 1], shape) * (random.random(shape) < kept)
        )

    def make(values):
        return [rounded(values(shape, top[format]), format) for format, shape in operands]

    batches = [
        make(lambda shape, _: random.standard_normal(shape)),
        make(lambda shape, _: spread(shape, -9, 7)),
        make(lambda shape, _: spread(shape, -14, 7, bits=2, kept=0.6)),  # Ties.
        make(lambda shape, _: spread(shape, -2, 2, kept=0.1)),  # Zeros of both signs.
        make(lambda shape, _: random.uniform(1.9, 2, shape)),  # The largest sums.
        make(lambda shape, high: spread(shape, -high - 10, -high + 3, kept=0.7)),  # Subnormal inputs.
        [any_codes(random, format, shape) for format, shape in operands],
    ]
    edge = top[unit.d]
    for sign in (-1, 1):  # Results around the smallest and the largest values.
        a, b = (
            spread(shape, sign * edge / 2 - 9, sign * edge / 2 + 1, kept=0.7) for _, shape in operands[:2]
        )
        c = spread((SIDE, SIDE), sign * edge - 20, sign * edge, kept=0.5)
        batches.append([rounded(a, unit.a), rounded(b, unit.b), rounded(c, unit.c)])
    a, b, _ = make(lambda shape, _: spread(shape, -3, 3))
    batches.append([a, b, rounded(-a.astype("f8") @ b.astype("f8"), unit.c)])  # C cancels the products.
    a, b, c = make(lambda shape, _: spread(shape, -6, 6))
    a[:, k // 2 :][:, : k // 2], b[k // 2 :][: k // 2] = (
        a[:, : k // 2],
        -b[: k // 2],
    )  # They cancel each other.
    batches.append([a, b, c])
    specials = make(lambda shape, _: spread(shape, -2, 2, kept=0.8))
    for array, (format, shape) in zip(specials, operands, strict=True):
        chosen = random.random(shape) < 1 / (k + 2)
        if format not in ("e3m2", "e2m3", "e2m1"):
            array[chosen] = lb.cast(random.choice([np.inf, -np.inf, np.nan], chosen.sum()), format)
    batches.append(specials)
    return [np.stack(arrays) for arrays in zip(*batches, strict=True)]


def block_scales(unit, batch, shape, seed):
    """Near 1, so that the inputs keep their aim, but every fourth row or column has any codes."""
    random = np.random.default_rng(seed)
    scales = rounded(2.0 ** random.uniform(-3, 3, (batch, *shape)), unit.scale)
    scales[:, ::4] = any_codes(random, unit.scale, scales[:, ::4].shape)
    return scales


def their_result(torch, unit, a, b, c, scales):
    model = unit.theirs

    def tensor(array, dtype):
        codes = words(array)
        if array.dtype.name == "float4_e2m1fn":  # In pairs, or in bits 2 to 5 of a byte.
            codes = codes[..., ::2] | codes[..., 1::2] << 4 if model.k == 64 else codes << 2
        return torch.from_numpy(np.ascontiguousarray(codes)).view(dtype)

    def pairs(rows, columns):
        return torch.broadcast_tensors(rows[:, :, None], columns[:, None])

    inputs = pairs(tensor(a, model.a_type), tensor(b.swapaxes(1, 2), model.b_type))
    scales = pairs(*(tensor(scale, model.s_type) for scale in scales)) if scales else ()
    return model.dpa(*inputs, tensor(c, model.c_type), *scales).numpy()


def differences(torch, arch, unit):
    a, b, c = hard_inputs(unit)
    options = dict(arch=arch, instruction=unit.ours, a_format=unit.a, b_format=unit.b, acc_init=c)
    scales = []
    if unit.scale:
        scales = [
            block_scales(unit, len(a), (SIDE, unit.theirs.k // unit.theirs.block_size), s) for s in (1, 2)
        ]
        options.update(scale_a=scales[0], scale_b=scales[1].swapaxes(1, 2))
    ours, theirs = lb.gemm(a, b, **options), their_result(torch, unit, a, b, c, scales)
    assert ours.dtype == theirs.dtype
    unlike = words(ours) != words(theirs)
    if arch in AMD or unit.d == "f64":
        unlike &= ~(np.isnan(ours) & np.isnan(theirs))
    if arch == "gfx942" and unit.a.endswith("fnuz"):
        # The C of a second step is the result of the first, which a NaN among its 16 terms spoils.
        earlier = unit.theirs.k - 16
        spoilt = np.isnan(a[:, :, :earlier]).any(2, keepdims=True) | np.isnan(b[:, :earlier]).any(
            1, keepdims=True
        )
        unlike &= (np.isfinite(c) & ~spoilt) | np.isfinite(ours)
    if unit.c != unit.d:
        unlike &= ~((c != 0) & (np.abs(c) < np.finfo(c.dtype).smallest_normal))
    return [
        f"{unit.ours}: {unlike.sum()} differ; for a={a[i, m]}, b={b[i, :, n]} and c={c[i, m, n]}, "
        f"ours is {words(ours)[i, m, n]:#x} and theirs {words(theirs)[i, m, n]:#x}"
        for i, m, n in np.argwhere(unlike)[:1]
    ]


@pytest.mark.parametrize("arch", [*NVIDIA, *AMD])
def test_every_instruction_of_mmasim(torch, optional, arch):
    torch.set_num_threads(1)
    units = list(
        amd_instructions(optional, AMD[arch]) if arch in AMD else nvidia_instructions(optional, NVIDIA[arch])
    )
    assert units
    assert [line for unit in units for line in differences(torch, arch, unit)] == []
