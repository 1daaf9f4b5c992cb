"""Each pattern has the property that its name promises, as NumPy and exact fractions see it."""

from fractions import Fraction

import numpy as np
import pytest
from safetensors.numpy import load_file


def tensor(lastbit, pattern, flags="--format f16 --shape 4096"):
    lastbit.run(f"generate -o x.npy --pattern {pattern} {flags}")
    return np.load("x.npy")


def product(lastbit, pattern, flags=""):
    lastbit.run(f"generate --gemm -o p.safetensors --format f16 --shape 12x10x40 --pattern {pattern} {flags}")
    tensors = load_file("p.safetensors")
    assert (tensors["a"].shape, tensors["b"].shape) == ((12, 40), (40, 10))
    return tensors["a"].astype(np.float64), tensors["b"].astype(np.float64)


def is_subnormal(x):
    return (x != 0) & (np.abs(x) < 2.0**-14)


def is_f32_tie(value):
    odd = abs(value.numerator)
    return odd != 0 and (odd // (odd & -odd)).bit_length() == 25


def test_a_seed_decides_the_bits(lastbit):
    first, again, other = (
        tensor(lastbit, "mixed", f"--format bf16 --shape 8x8 --seed {seed}") for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_elements_are_what_the_pattern_says(lastbit):
    assert 0.95 < tensor(lastbit, "normal").astype(float).std() < 1.05
    assert is_subnormal(tensor(lastbit, "subnormals")).mean() > 0.5
    assert (np.abs(tensor(lastbit, "overflow")) == 65504).any()
    edges = tensor(lastbit, "edges")
    assert np.isfinite(edges).all()
    assert len(set(np.frexp(edges[np.abs(edges) >= 2.0**-14])[1])) == 30
    specials = tensor(lastbit, "specials")
    assert {0, 0x8000, 0x7C00, 0xFC00} <= set(specials.view(np.uint16))
    assert np.isnan(specials).any()
    assert tensor(lastbit, "counting")[:2048].tolist() == [*range(1, 2048), 1]
    assert np.array_equal(tensor(lastbit, "one-hot", "--format f32 --shape 5x5"), np.eye(5))
    every = tensor(lastbit, "every-code", "--format f16 --shape 65536 --seed 9")
    assert len(set(every.view(np.uint16))) == 65536


def test_ties_lie_at_and_beside_the_midpoints_of_the_target(lastbit):
    lost = tensor(lastbit, "ties", "--format f32 --shape 4096 --target bf16").view(np.uint32) & 0xFFFF
    assert set(lost) == {0x7FFF, 0x8000, 0x8001}


def test_sums_are_what_the_pattern_says(lastbit):
    a, b = product(lastbit, "ties")
    sums = [sum(map(Fraction, row * column)) for row in a for column in b.T]
    assert sum(map(is_f32_tie, sums)) >= 10
    a, b = product(lastbit, "cancellation")
    assert np.median(np.abs(a @ b) / (np.abs(a) @ np.abs(b))) < 1e-3
    a, b = product(lastbit, "subnormals")
    assert (is_subnormal(a)[:, :, None] != is_subnormal(b)[None]).all()
    a, b = product(lastbit, "overflow", "--target f16")
    assert 0.05 < (np.abs(a @ b) > 65504).mean() < 0.95
    a, b = product(lastbit, "one-hot")
    assert np.array_equal(a @ b, b[:12])
    assert len(np.unique(b)) == b.size


def test_ragged_shapes_meet_the_edges_of_tiles(lastbit):
    flags = "--format u8 --shape 70x70 --ragged --seed"
    extents = {n for seed in range(30) for n in tensor(lastbit, "normal", f"{flags} {seed}").shape}
    assert min(extents) == 1
    assert max(extents) == 70
    assert {15, 0, 1} <= {n % 16 for n in extents if n > 8}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--shape 4 --pattern tricky", "every-code"),
        ("--shape 4x4 --gemm --b-output b.npy", "M, N and K"),
        ("--shape 4x4x4 --gemm", "--b-output"),
        ("--shape 4 --b-format f16", "need --gemm"),
        ("--shape 0 --ragged", "extents from 1"),
        ("--shape 1000000x1000000", "memory"),
    ],
)
def test_bad_requests_are_refused(lastbit, flags, cause):
    lastbit.refuses(f"generate -o x.npy --format f16 {flags}", cause)
