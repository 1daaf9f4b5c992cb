"""The recording format, on small files that are written here by the safetensors library."""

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
        {"runner": "cublaslt", "algorithm": {"id": 41}},
        {"extra_tensors": {"mask": np.ones(1, "f4")}},
        {"instruction": "mma.sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"},
        {"op": "op", "instruction": "div.approx.f32"},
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
