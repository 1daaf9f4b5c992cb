"""Kernels as people write them, with CUB, libcu++ and cooperative groups, raise no fault and are right."""

import os
import re

import numpy as np
import pytest
from ptx_kernels import HERE, compiled, needs_nvcc

pytestmark = needs_nvcc

SOURCE = "everyday_kernels.cu"
KERNELS = re.findall(r"^KERNEL\((\w+)\)", (HERE / SOURCE).read_text(), re.MULTILINE)
BUILDS = [("90", "-lineinfo"), ("80", "-G")]
if os.environ.get("LASTBIT_EVERY_GPU"):
    BUILDS += [("75", "-O3"), ("89", "-lineinfo"), ("100", "-G"), ("120", "--use_fast_math")]

X = np.random.default_rng(0).integers(0, 100, 256, np.int32)
BLOCKS = X.reshape(2, 128)
# By the first word of a kernel's name.
WANTED = {
    "double": 2 * X,
    "histogram": np.bincount(X),
    "largest": BLOCKS.max(1),
    "reverse": BLOCKS[:, ::-1],
    "scan": BLOCKS.cumsum(1),
    "sort": np.sort(BLOCKS),
    "square": X.reshape(16, 16) @ X.reshape(16, 16),
    "sum": BLOCKS.sum(1),
    "total": X.sum(),
    "whole": np.sort(X),
}


def launch(name, sm="90", flag="-lineinfo"):
    y = np.zeros(256, np.int32)
    return compiled(SOURCE, sm, flag).launch(name, 2, 128, [X.copy(), y], shared=512, threads=2), y


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(("sm", "flag"), BUILDS)
def test_a_kernel_is_right(name, sm, flag):
    wanted = np.ravel(WANTED[name.partition("_")[0]])
    np.testing.assert_array_equal(launch(name, sm, flag)[1], np.pad(wanted, (0, 256 - len(wanted))))


def test_only_what_meets_another_warp_depends_on_the_order():
    assert launch("sum_with_a_volatile_tail")[0].grade == "certain"
    assert launch("sum_by_shuffles")[0].grade == "certain"
    assert [d.instruction for d in launch("largest_after_a_look")[0].dependences] == ["ld.global.u32"]
