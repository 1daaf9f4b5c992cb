"""Legal orders of summation. Each gives the f32 sums and a few words on its details."""

from functools import reduce
from itertools import pairwise

import lastbit
import numpy as np
from inputs import scaled_operands
from machine import WHOLE
from numerics import f32
from plans import log_uniform


def in_turn(parts):
    return reduce(np.add, parts)


def neighbours(parts):
    while len(parts) > 1:
        parts = [in_turn(parts[i : i + 2]) for i in range(0, len(parts), 2)]
    return parts[0]


def butterfly(parts):
    while len(parts) > 1:
        half = -(-len(parts) // 2)
        parts = [in_turn(parts[i::half]) for i in range(half)]
    return parts[0]


def backwards(parts):
    return in_turn(parts[::-1])


def partial_sums(machine, slices, region=WHOLE):
    return [machine.sum(ks, region, first=i == 0) for i, ks in enumerate(ks for ks in slices if ks.size)]


def output_tiles(plan, random):
    """Small tiles, so that even these small outputs have a few."""
    height, width = random.choice([16, 32, 64]), random.choice([8, 16, 32])
    height, width = max(height, -(-plan.m // 2)), max(width, -(-plan.n // 4))
    return [
        np.s_[i : i + height, j : j + width]
        for i in range(0, plan.m, height)
        for j in range(0, plan.n, width)
    ]


def assemble(plan, regions, sums):
    result = np.empty((plan.m, plan.n), f32)
    for region, values in zip(regions, sums, strict=True):
        result[region] = values
    return result


def deal(tiles, count, how):
    if how == "round-robin":
        return [tiles[i::count] for i in range(count)]
    if how == "balanced":
        return np.array_split(tiles, count)
    length = -(-len(tiles) // count)
    return [tiles[i : i + length] for i in range(0, len(tiles), length)]


def chain(machine, random):
    if machine.plan.unit.format == "s8":
        return (machine.a.astype(np.float64) @ machine.b.astype(np.float64)).astype(f32), "an integer sum"
    return machine.sum(machine.tiles()), "ascending k"


def library(machine, random):
    count = random.choice([1, 1, 2, 3, 4, 6, 8])
    how = "round-robin" if machine.plan.unit.group == "ada-fp8" else "contiguous"
    return in_turn(partial_sums(machine, deal(machine.tiles(), count, how))), f"split {count} {how}"


def split(machine, random):
    count = random.choice([2, 2, 3, 4, 4, 5, 6, 8, 8, 12, 16, 24, 32])
    how = random.choice(["contiguous", "contiguous", "round-robin", "balanced"])
    parts = partial_sums(machine, deal(machine.tiles(), count, how))
    words = f"split {count} {how} by {machine.plan.tile}"
    if merge := random.choice([in_turn, in_turn, in_turn, neighbours, butterfly, backwards, None]):
        return merge(parts), f"{words} merged {merge.__name__}"
    regions = output_tiles(machine.plan, random)
    sums = [in_turn([part[region] for part in random.sample(parts, len(parts))]) for region in regions]
    return assemble(machine.plan, regions, sums), f"{words} merged by f32 atomics"


def stream_k(machine, random):
    tiles, regions = machine.tiles(), output_tiles(machine.plan, random)
    workers = random.randint(len(regions) + 1, 4 * len(regions) + 1)
    shares = np.array_split(np.arange(len(regions) * len(tiles)), workers)
    merge = random.choice([in_turn, backwards])
    sums = []
    for i, region in enumerate(regions):
        slices = [tiles[share[share // len(tiles) == i] % len(tiles)] for share in shares]
        sums.append(merge(partial_sums(machine, slices, region)))
    return assemble(machine.plan, regions, sums), f"stream-K of {workers} over {len(regions)} tiles"


def rotated(machine, random):
    tiles, regions = machine.tiles(), output_tiles(machine.plan, random)
    sums = [machine.sum(np.roll(tiles, random.randrange(len(tiles)), axis=0), region) for region in regions]
    return assemble(machine.plan, regions, sums), f"k rotated for each of {len(regions)} tiles"


def uneven(machine, random):
    tiles = machine.tiles()
    cuts = sorted(random.sample(range(1, len(tiles)), min(random.randint(1, 7), len(tiles) - 1)))
    slices = [tiles[begin:end] for begin, end in pairwise([0, *cuts, len(tiles)])]
    return in_turn(partial_sums(machine, slices)), f"{len(slices)} uneven slices"


def warps(machine, random):
    step = max(machine.plan.unit.step, 16)
    count = random.choice([count for count in (2, 4, 8) if count * step <= 128])
    stripe = max(machine.plan.tile // count, step)
    stripes = machine.tiles(count * stripe).reshape(-1, count, stripe)
    return in_turn(partial_sums(machine, stripes.swapaxes(0, 1))), f"{count} warps with stripes of {stripe}"


def shuffled(machine, random):
    tiles = machine.tiles()
    return machine.sum(tiles[random.sample(range(len(tiles)), len(tiles))]), "shuffled k tiles"


def reversed_tiles(machine, random):
    return machine.sum(machine.tiles()[::-1]), "k tiles in reverse"


def f32_operands(machine):
    """Exact: the scales of a block-scaled instruction have at most four bits."""
    if machine.plan.scaling == "mx":
        return [x.astype(f32) for x in scaled_operands(machine.plan, machine.inputs)]
    return machine.inputs.a.astype(f32), machine.inputs.b.astype(f32)


def scalar_sums(a, b, start=None):
    return lastbit.gemm(a, b, arch="h100", instruction="fma", acc_init=start, threads=1)


def started(machine, sums):
    return sums if machine.start is None else machine.start + sums


def scalar_chain(machine, random):
    return scalar_sums(*f32_operands(machine), machine.start), "a scalar f32 chain"


def scalar_tree(machine, random):
    lanes = 2 ** round(np.log2(log_uniform(random, 4, 256)))
    width = random.choice([1, 1, 4, 8])  # Of a lane's load.
    a, b = f32_operands(machine)
    padding = -machine.plan.k % (lanes * width)
    a, b = np.pad(a, [(0, 0), (0, padding)]), np.pad(b, [(0, padding), (0, 0)])
    ks = np.arange(len(b)).reshape(-1, lanes, width).swapaxes(0, 1).reshape(lanes, -1)
    merge = random.choice([neighbours, butterfly])
    sums = merge(list(scalar_sums(a.take(ks, axis=1).swapaxes(0, 1), b[ks])))
    return started(machine, sums), f"a scalar tree of {lanes} lanes merged {merge.__name__}"


def blas(machine, random):
    return started(machine, np.matmul(*f32_operands(machine))), "an f32 BLAS product"


ORDERS = {
    "chain": chain,
    "library": library,
    "split": split,
    "stream-k": stream_k,
    "rotated": rotated,
    "uneven": uneven,
    "warps": warps,
    "shuffled": shuffled,
    "reversed": reversed_tiles,
    "scalar-chain": scalar_chain,
    "scalar-tree": scalar_tree,
    "blas": blas,
}
