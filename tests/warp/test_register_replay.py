"""Recordings that hold the registers of lanes. Their outputs are made here, not by a GPU."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

ONES = 0x3C003C00


def record(case, tensors):
    provenance = {"origin": "model", "device": "none", "source": "this test", "method": "arithmetic"}
    case = {"op": "mma", "arch": "sm80"} | case
    metadata = {"lastbit_recording": "1", "case": json.dumps(case), "provenance": json.dumps(provenance)}
    save_file(tensors, "one.lbrec", metadata)


def record_ones(settings=None, **changes):
    tensors = {key: np.full((2, 32, count), ONES, "u4") for key, count in (("a", 2), ("b", 1), ("c", 2))}
    tensors["d"] = np.full((2, 32, 4), 9, "f2").view("u4")
    case = {"instruction": "mma.m16n8k8.row.col.f16.f16.f16.f16", "registers": True} | (settings or {})
    record(case, tensors | changes)
    return tensors


def test_a_flipped_bit_is_found_by_call_lane_and_register(lastbit):
    d = record_ones()["d"]
    assert lastbit.json("replay one.lbrec")["passed"]
    d[1, 7, 0] ^= 1
    record_ones(d=d)
    assert "at [1,7,0] the recording has 48804881" in lastbit.run("replay one.lbrec", 1).stdout


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"a": np.zeros((2, 32, 4), "u4")}, "A has 4 for each lane; the instruction takes 2 registers"),
        ({"a": np.zeros((2, 64, 1), "u4")}, "it must be [2,32,1]"),
        ({"b": np.zeros((2, 32, 2), "u2")}, "it must be u32"),
        ({"d": np.zeros((2, 32, 4), "u4")}, "it must be [calls,32,2]"),
    ],
)
def test_wrong_registers_are_refused(lastbit, changes, cause):
    record_ones(**changes)
    lastbit.refuses("replay one.lbrec", cause)


@pytest.mark.parametrize(
    ("settings", "cause"), [({"arch": "sm70"}, "illegal on sm70"), ({"abid": 1}, "abid")]
)
def test_what_is_not_modelled_is_not_judged(lastbit, settings, cause):
    record_ones(settings)
    assert cause in lastbit.json("replay one.lbrec", 1)["recordings"][0]["not_judged"]


def test_a_source_may_keep_a_few_words_and_what_d_held_before(lastbit):
    """RDNA3 writes 16 ones' sum, 4C00, to the high half of a register and leaves the low half."""
    ones = np.full((1, 32, 8), ONES, "u4")
    before = np.arange(256, dtype="u4").reshape(1, 32, 8)
    tensors = {"a": ones, "b": ones, "c": 0 * ones, "d_before": before}
    tensors |= {
        "places": np.array([[0, 0, 1], [0, 31, 7]], "u4"),
        "d": np.array([0x4C000001, 0x4C0000FF], "u4"),
    }
    case = {"arch": "gfx1100", "instruction": "v_wmma_f16_16x16x16_f16 op_sel:[0,0,1]", "registers": True}
    record(case, tensors)
    assert lastbit.json("replay one.lbrec")["passed"]
    tensors["places"][1, 1] = 30
    record(case, tensors)
    assert "at [1] the recording has 4c0000ff" in lastbit.run("replay one.lbrec", 1).stdout.lower()
    tensors["places"][1, 1] = 32
    record(case, tensors)
    lastbit.refuses("replay one.lbrec", "place 1 lies outside D")
    record(case, tensors | {"d_before": before[:, :, :4].copy()})
    lastbit.refuses("replay one.lbrec", "it must be [1,32,8]")


def test_sparse_tiles_as_the_capture_runner_keeps_them(lastbit):
    random = np.random.default_rng(1)
    a, b, c = (random.integers(-4, 5, (3, rows, columns)) for rows, columns in ((16, 8), (8, 16), (16, 8)))
    fields = random.choice([4, 8, 9, 12, 13, 14], (3, 32, 8))
    dense = np.zeros((3, 16, 16))
    for tile, row, stored in np.ndindex(a.shape):
        field = fields[tile, 4 * (row % 8), 4 * (row // 8) + stored // 2]
        dense[tile, row, 4 * (stored // 2) + (field >> 2 * (stored % 2)) % 4] = a[tile, row, stored]
    tensors = {"a": a, "b": b, "acc_init": c, "d": dense @ b.transpose(0, 2, 1) + c}
    tensors = {key: tensor.astype("f2") for key, tensor in tensors.items()}
    tensors["metadata"] = (fields << 4 * np.arange(8)).sum(2, keepdims=True).astype("u4")
    case = {"instruction": "mma.sp.m16n8k16.row.col.f16.f16.f16.f16", "transpose_b": True}
    case["inputs"] = {"metadata": {"format": "u32", "shape": [3, 32, 1]}}
    record(case, tensors)
    assert lastbit.json("replay one.lbrec")["passed"]
    tensors["metadata"][2, 4] = 0
    record(case, tensors)
    lastbit.refuses("replay one.lbrec", "lane 4 has the bad sparsity metadata")
