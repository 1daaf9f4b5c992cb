"""The recording format, on small files that are written here by the safetensors library."""

import functools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file


def write_recording(
    name, result=11.0, version="1", origin="model", extra_tensors=None, algorithm=None, **changes
):
    case = {"op": "gemm", "arch": "sm90", "instruction": "", "a_format": "f16", "b_format": "f16"}
    case |= {"acc_format": "f32", "out_format": "f32"} | changes
    tensors = {
        "a": np.array([[1, 2]], "f2"),
        "b": np.array([[3], [4]], "f2"),
        "d": np.array([[result]], "f4"),
    }
    provenance = {"origin": origin, "device": "none", "source": "this test", "method": "arithmetic"}
    if algorithm:
        provenance["algorithm"] = algorithm
        del case["acc_format"]
    metadata = {"lastbit_recording": version, "case": json.dumps(case), "provenance": json.dumps(provenance)}
    save_file(tensors | (extra_tensors or {}), name, metadata)


def test_a_match_passes_and_keeps_its_provenance(lastbit):
    write_recording("one.lbrec")
    (recording,) = lastbit.json("replay .")["recordings"]
    assert [recording[key] for key in ("op", "origin", "device", "source", "elements", "mismatches")] == [
        *("gemm", "model", "none", "this test", 1, 0)
    ]
    assert "come from a model, not a GPU" in lastbit.run("replay one.lbrec").stdout


def test_one_flipped_bit_fails(lastbit):
    write_recording("good.lbrec")
    write_recording("bad.lbrec", result=11 + 2**-20)
    assert "the recording has 41300001 and the model 41300000" in lastbit.run("replay .", status=1).stdout


@pytest.mark.parametrize(("scheme", "result", "mismatches"), [(2, 2050, 0), (1, 2048, 0), (4, 2050, 1)])
def test_cublaslt_is_judged_by_the_split_that_it_took(lastbit, scheme, result, mismatches):
    """The slices sum to 2049 and 1. In f16 the first is 2048, and adding 1 to that changes nothing."""
    a = np.zeros((1, 128), "f2")
    a[0, [0, 1, 64]] = 2048, 1, 1
    tensors = {"a": a, "b": np.ones((128, 1), "f2"), "d": np.array([[result]], "f2")}
    algorithm = {"id": 66, "split_k": 2, "reduction_scheme": scheme}
    write_recording(
        "one.lbrec", extra_tensors=tensors, algorithm=algorithm, runner="cublaslt", out_format="f16"
    )
    assert lastbit.json("replay one.lbrec", status=mismatches)["recordings"][0]["mismatches"] == mismatches


def write_cublaslt(a, b, d, **algorithm):
    inputs = {key: {"format": "f16", "shape": x.shape} for key, x in (("a", a), ("b", b))}
    tensors, algorithm = {"a": a, "b": b, "d": d}, {"split_k": 1, "reduction_scheme": 0} | algorithm
    write_recording("one.lbrec", extra_tensors=tensors, algorithm=algorithm, runner="cublaslt", inputs=inputs)


def normal_operands(m, n, k):
    random = np.random.default_rng(k)
    return random.normal(size=(m, k)).astype("f2"), random.normal(size=(k, n)).astype("f2")


def outcome(lastbit, status=0):
    (recording,) = lastbit.json("replay one.lbrec", status)["recordings"]
    return recording["mismatches"], recording["verdict"]


@pytest.mark.parametrize(("stages", "tile"), [(0, 32), (6, 16), (9, 32), (13, 64), (19, 128), (25, 32)])
def test_cublaslt_is_judged_by_the_k_tile_of_its_stages(lastbit, stages, tile):
    """The partial tile comes first, which one chain imitates with zeros after it."""
    a, b = normal_operands(64, 64, 1001)
    zeros = [1001 % tile] * (-1001 % tile)
    np.save("a.npy", np.insert(a, zeros, 0, axis=1))
    np.save("b.npy", np.insert(b, zeros, 0, axis=0))
    lastbit.run(f"gemm a.npy b.npy -o d.npy --arch sm90 --instruction mma.m16n8k{16 if stages else 8}")
    write_cublaslt(a, b, np.load("d.npy"), id=21, stages=stages)
    assert outcome(lastbit) == (0, None)
    write_cublaslt(a, b, np.load("d.npy"), id=21, stages=19 if tile < 128 else 9)
    assert outcome(lastbit, 1)[0] > 100


def in_turn(terms):
    return functools.reduce(np.add, terms)


def in_chains(terms, length):
    return in_turn([in_turn(terms[first : first + length]) for first in range(0, len(terms), length)])


def butterfly(lanes):
    half = len(lanes) // 2
    return butterfly([x + y for x, y in zip(lanes[:half], lanes[half:], strict=True)]) if half else lanes[0]


def dealt(terms, lanes, run):
    return [terms[np.arange(len(terms)) // run % lanes == lane] for lane in range(lanes)]


@pytest.mark.parametrize(
    ("algorithm", "custom_option", "order"),
    [
        (16, 0, in_turn),
        (11, 0, lambda terms: in_turn([in_chains(lane, 256) for lane in dealt(terms, 2, 501)])),
        (11, 1, lambda terms: in_turn([in_chains(lane, 128) for lane in dealt(terms, 4, 251)])),
        (13, 5, lambda terms: in_turn([in_chains(lane, 16) for lane in dealt(terms, 32, 32)])),
        (13, 7, lambda terms: in_chains(terms, 256)),
        (13, 11, lambda terms: in_turn([in_chains(lane, 32) for lane in dealt(terms, 16, 1)])),
        (13, 89, lambda terms: butterfly([in_turn(lane) for lane in dealt(terms, 8, 1)])),
        (13, 68, lambda terms: butterfly([in_turn(lane) for lane in dealt(terms, 4, 64)])),
        (13, 74, lambda terms: butterfly([in_turn(lane) for lane in dealt(terms, 32, 32)])),
    ],
)
def test_cublaslts_scalar_algorithms_are_judged_by_their_lanes(lastbit, algorithm, custom_option, order):
    """Products of f16 are exact in f32, so NumPy's additions are the kernel's."""
    a, b = normal_operands(1, 64, 1001)
    d = order(a.T.astype("f4") * b.astype("f4"))[None]
    write_cublaslt(a, b, d, id=algorithm, custom_option=custom_option)
    assert outcome(lastbit) == (0, None)


@pytest.mark.parametrize(
    "algorithm", [{"id": 41}, {"id": 14, "custom_option": 0}, {"id": 21, "stages": 32}, {}], ids=str
)
def test_cublaslts_other_algorithms_are_judged_by_a_check(lastbit, algorithm):
    a, b = normal_operands(16, 16, 512)
    np.save("a.npy", a)
    np.save("b.npy", b)
    lastbit.run("gemm a.npy b.npy -o d.npy --arch sm90 --split-k 4")
    write_cublaslt(a, b, np.load("d.npy"), **algorithm)
    assert outcome(lastbit) == (0, "exact")
    schedule = lastbit.json("replay one.lbrec")["recordings"][0]["schedule"]
    assert (schedule["flags"], schedule["found"]) == ("--split-k 4", True)


@pytest.mark.parametrize(("scheme", "verdict"), [(4, "exact"), (2, "wrong")])
def test_narrow_partial_sums_are_wrong_unless_cublaslt_says_that_it_took_them(lastbit, scheme, verdict):
    a, b = normal_operands(16, 16, 512)
    np.save("a.npy", a)
    np.save("b.npy", b)
    lastbit.run("gemm a.npy b.npy -o d.npy --arch sm90 --split-k 4 --split-k-format f16 --out-format f16")
    tensors = {"a": a, "b": b, "d": np.load("d.npy")}
    algorithm = {"id": 41, "split_k": 4, "reduction_scheme": scheme}
    write_recording(
        "one.lbrec", extra_tensors=tensors, algorithm=algorithm, runner="cublaslt", out_format="f16"
    )
    assert outcome(lastbit, int(verdict == "wrong"))[1] == verdict


@pytest.mark.parametrize(
    ("recipe", "row", "output"),
    [
        ("deepgemm", [3, 1], np.array([[0x3BDB6DB8]], "u4")),
        ("vllm", [3, 1], np.array([[0x3BDB6DB7]], "u4")),
        ("torchao-primitives", [3, 1], np.array([[0x3BDB0000]], "u4")),
        ("torchao-float8", [3, 1], (1 / np.array([[448 / 3]], "f4")).view("u4")),
        ("vllm", [13, 9.75], np.array([[0x7E, 0x7A]], "u1")),  # 448 and 320.
    ],
)
def test_a_quantiser_is_judged_by_its_recipe(lastbit, recipe, row, output):
    case = {"op": "quantize", "runner": "torch", "recipe": recipe, "a_format": "bf16"}
    case["out_format"] = "f32" if output.itemsize == 4 else "e4m3"
    provenance = {"origin": "model", "device": "none", "source": "this test", "method": "arithmetic"}
    metadata = {"lastbit_recording": "1", "case": json.dumps(case), "provenance": json.dumps(provenance)}
    save_file({"a": np.array([row], "f4"), "d": output}, "one.lbrec", metadata)
    assert outcome(lastbit) == (0, None)


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"schedule": "--split-k 2"}, 0x7F),
        ({"schedule": "", "out_overflow": "saturate"}, 0x7E),
        ({"kernel": "cublaslt"}, 0x7E),
        ({"kernel": "cublaslt", "out_scale": 0.25}, 0x73),
    ],
)
def test_a_case_may_state_a_whole_gemm(lastbit, settings, code):
    """With its scales the result is 704, which is beyond e4m3. A quarter of it is 176."""
    tensors = {"scale_a": np.array([4], "f4"), "scale_b": np.array([16], "f4"), "d": np.array([[code]], "u1")}
    write_recording("one.lbrec", extra_tensors=tensors, out_format="e4m3", **settings)
    assert lastbit.json("replay one.lbrec")["passed"]


@pytest.mark.parametrize(
    "changes",
    [
        {"op": "conv"},
        {"arch": "sm999"},
        {"order": "spiral"},
        {"schedule": "--split-k"},
        {"schedule": "--spiral 2"},
        {"kernel": "spiral"},
        {"runner": "cublaslt"},
        {"runner": "cublaslt", "algorithm": {"id": 41}, "order": "spiral"},
        {"runner": "cublaslt", "algorithm": {"id": 41}, "arch": "sm999"},
        {"runner": "torch", "algorithm": {"id": 0}, "function": "einsum"},
        {"runner": "torch", "algorithm": {"id": 0}, "window": [0, 1]},
        {"extra_tensors": {"mask": np.ones(1, "f4")}},
        {"instruction": "mma.sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"},
        {"op": "op", "instruction": "rsqrt.approx.f64"},
        {"op": "op", "instruction": "min.xorsign.abs.f16"},
        {"op": "op", "runner": "torch", "function": "pow"},
    ],
)
def test_what_is_not_modelled_is_not_judged_and_never_passes(lastbit, changes):
    write_recording("one.lbrec", **changes)
    result = lastbit.json("replay one.lbrec", status=1)
    assert not result["passed"]
    assert result["recordings"][0]["mismatches"] is None
    assert result["recordings"][0]["not_judged"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": "99"}, "upgrade lastbit"),
        ({"origin": "guess"}, "gpu or model"),
        ({"arch": 90}, "field 'arch'"),
        ({"lastbit_case": 2}, "upgrade lastbit"),
        ({"inputs": {"a": {"format": "f16", "shape": [1, 2], "crc32": "0"}}}, "input 'a': has the digest"),
        (
            {"inputs": {"a": {"format": "f16", "shape": [1, 2], "fill": "normal", "crc32": "0"}}},
            "has the digest",
        ),
        ({"inputs": {"a": {"format": "f16", "shape": [1, 2], "fill": "spiral"}}}, "a fill is unknown"),
        (
            {"inputs": {"a": {"format": "f16", "shape": [1 << 20, 1 << 20], "fill": "bits"}}},
            "beyond the limit",
        ),
        (
            {"op": "conv", "output": {"format": "f32", "shape": [1, 1], "crc32": "0"}},
            "its output: has the digest",
        ),
    ],
)
def test_a_damaged_recording_is_refused(lastbit, changes, cause):
    write_recording("one.lbrec", **changes)
    lastbit.refuses("replay one.lbrec --json out.json", cause)


def test_the_importer_reads_a_checkout_and_names_a_damaged_line(lastbit, root):
    folder = Path("checkout/model_validation/L40S/fp16")
    folder.mkdir(parents=True)
    (folder / "a_L40S_fp16.txt").write_text("3f800000 40000000 \r\n")
    (folder / "b_L40S_fp16.txt").write_text("40400000 40800000 \n\n")
    (folder / "c_L40S_fp32.txt").write_text(f"{0x3F800001:032b}\n")
    (folder / "d_L40S_fp16.txt").write_text(f"{0x41400000:032b}\n")
    command = [sys.executable, root / "tools/import/import_recordings.py", "checkout", "-o", "out"]
    subprocess.run(command, check=True)
    (recording,) = lastbit.json("replay out")["recordings"]
    assert (recording["unit"]["name"], recording["mismatches"]) == ("sm89.wmma.f16.f16.f16", 0)

    (folder / "b_L40S_fp16.txt").write_text("40400000 4080")
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert "b_L40S_fp16.txt, line 1" in result.stderr


def test_a_case_states_the_options_of_gemm(lastbit):
    """relu(0.5 * 11 + 2 * -4 + 10) * 3"""
    tensors = {"c": np.array([[-4]], "f4"), "bias": np.array([10], "f4")}
    options = {"alpha": 0.5, "beta": 2, "relu": True, "out_scale": 3, "split_k": 2, "epilogue": "unfused"}
    write_recording("one.lbrec", result=22.5, extra_tensors=tensors, **options)
    assert outcome(lastbit)[0] == 0
    write_recording("one.lbrec", result=22.5, extra_tensors=tensors, **options | {"out_scale": 4})
    assert outcome(lastbit, status=1)[0] == 1
