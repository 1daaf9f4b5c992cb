"""Lanes that store one butterfly sum, whose first addition the compiler has fused."""

import numpy as np
import pytest
from lastbit import ptx
from ptx_kernels import run

FUSED = "fma.rn.f32 %r1, %r0, %r0, %r3;"


def sum_of_squares(x, first_addition, distances):
    body = "mad.wide.u32 %p0, %t, 4, %p0; ld.global.f32 %r0, [%p0]; mul.rn.f32 %r1, %r0, %r0;"
    for i, distance in enumerate(distances):
        body += f"shfl.sync.bfly.b32 %r2, %r1, {distance}, 31, -1; mov.b32 %r3, %r2;"
        body += "add.rn.f32 %r1, %r1, %r3;" if i else first_addition
    out = np.zeros(1, "f4")
    return run(body + "st.global.f32 [%p1], %r1;", [x, out], block=len(x)), out[0]


def test_the_lowest_lane_wins_and_the_grade_says_so():
    graded = []
    for x in np.random.default_rng(3).standard_normal((32, 2), "f4"):
        result, got = sum_of_squares(x, FUSED, [1])
        sums = [np.float32(float(own) ** 2 + float(other * other)) for own, other in (x, x[::-1])]
        assert (got, result.certain) == (sums[0], sums[0] == sums[1])
        graded.append(result.grade)
    assert set(graded) == {"certain", "fusion"}


@pytest.mark.parametrize(
    ("addition", "distances"), [(FUSED, [8, 4, 2, 1]), ("sub.rn.f32 %r1, %r1, %r3;", [16, 8, 4, 2, 1])]
)
def test_other_values_still_race(addition, distances):
    with pytest.raises(ptx.KernelError, match="different values"):
        sum_of_squares(np.arange(32, dtype="f4"), addition, distances)
