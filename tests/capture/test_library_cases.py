"""The libraries' cases: that their inputs show an order, and how replay judges what comes back."""

import dataclasses
import itertools
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import CASES
from library_stand_in import DTYPES, codes_of, conv, gemm, values_of
from safetensors import safe_open

# isort: split
from cases import InputMaker
from products import read_product
from results import Result
from runners import OPENERS

NARROW_CONVOLUTIONS = [
    name for name, case in CASES.items() if case.fields["op"] == "conv" and "16" in case.output["format"]
]
ORDERS = (
    "",
    "--k-order crs",
    "--k-order tiled --k-tile 32",
    "--k-order tiled --k-tile 64",
    "--split-k 2 --k-tile 16",
    "--split-k 3 --k-tile 16 --split-k-deal round-robin",
    "--instruction fma",
    "--instruction fma --split-k 2 --split-k-grain 1",
)


def model_conv(program, case, arrays, flags):
    """The bits that lastbit gives under `flags`."""
    fields, direction = case.fields, case.fields.get("direction", "fprop")
    first, second = {"fprop": ("x", "w"), "dgrad": ("dy", "w"), "wgrad": ("x", "dy")}[direction]
    for key, array in arrays.items():
        np.save(key, array.view(f"u{array.itemsize}"))
    words = f"conv {first}.npy {second}.npy -o d.npy --arch sm90 --layout nhwc --direction {direction}"
    words += (
        f" --format {case.inputs[first]['format']} --groups {fields.get('groups', 1)} --threads 1 {flags}"
    )
    words += "".join(f" --{key} {fields[key][0]},{fields[key][1]}" for key in ("stride", "pad", "dilation"))
    if direction != "fprop":
        words += " --size {1},{2}".format(*case.output["shape"])
    subprocess.run([program, *words.split()], check=True)
    output = np.load("d.npy")
    return output.view(f"u{output.itemsize}")


@pytest.mark.parametrize("name", NARROW_CONVOLUTIONS)
def test_two_orders_of_a_16_bit_convolution_differ_in_a_tenth_of_its_outputs(lastbit, generator, name):
    """Flags that do not change this shape's order give the same f32 bits, and are one order."""
    case = CASES[name]
    arrays = values_of(InputMaker(generator.product("inputs")).make(case))
    flags = [order for order in ORDERS if "wgrad" not in name or "k-order" not in order]
    sums = {model_conv(lastbit.path, case, arrays, order).tobytes(): order for order in flags}
    with np.errstate(over="ignore"):
        outputs = {
            order: np.frombuffer(data, "f4").astype(DTYPES[case.output["format"]]).view("u2")
            for data, order in sums.items()
        }
    assert len(outputs) >= 3
    for x, y in itertools.combinations(outputs, 2):
        assert (outputs[x] != outputs[y]).mean() >= 0.1, (x, y)


@pytest.mark.parametrize(
    ("shapes", "window", "cause"),
    [
        ({"scale_a": [64, 5]}, None, "the shape of 'scale_a' must be one of"),
        ({"scale_b": [64, 1]}, None, "the shape of 'scale_b' must be one of"),
        ({"bias": [63]}, None, "but must be"),
        ({"mask": [64]}, None, "but must be"),
        ({}, [0, 64, 1, 65], "window must lie within"),
        ({}, [0, 32, 0, 64], "but must be"),
    ],
)
def test_operands_that_a_library_would_read_out_of_bounds_are_refused(shapes, window, cause):
    case = CASES["cublaslt.gemm.f32.e4m3.e4m3.64x64x1024.row-scales.bias"]
    inputs = case.inputs | {key: {"format": "f32", "shape": shape} for key, shape in shapes.items()}
    case = dataclasses.replace(case, fields=case.fields | {"inputs": inputs})
    with pytest.raises(ValueError, match=cause):
        read_product(case, True, ("bias", "scale_a", "scale_b"), window)


@pytest.fixture
def replay_of(lastbit, run, monkeypatch):
    """Captures with `compute(case, arrays)` in place of every library, and replays that."""

    def replay_of(names, compute, status=0, algorithm=None):
        def runner(case, inputs):
            output = codes_of(compute(case, values_of(inputs)), case.output["format"])
            return Result(output.tobytes(), True, {"algorithm": algorithm or {}})

        for name in ("cublaslt", "cudnn", "torch", "triton"):
            monkeypatch.setitem(OPENERS, name, lambda *_: runner)
        run(names)
        return lastbit.json("replay out", status)

    return replay_of


def in_another_order(case, arrays):
    return (conv if case.fields["op"] == "conv" else gemm)(case, arrays)


def test_a_library_with_an_order_of_its_own_has_no_schedule_and_passes(lastbit, replay_of):
    """NumPy computes each kind of case from its description, so this also holds what the fields mean."""
    names = [
        "cublaslt.gemm.f32.bf16.bf16.64x64x256.epilogue.bias",
        "cublaslt.gemm.f32.e4m3.e4m3.256x32x1024.128x128-1x128",
        "cudnn.conv.bf16.bf16.bf16.uneven.dgrad.heuristic",
        "cudnn.conv.f16.f16.f16.grouped.wgrad.heuristic",
        "torch.conv.f32.f32.f32.stem",
        "torch.gemm.f32.e4m3.e4m3.64x64x2048.fast",
        "triton.gemm.f32.e4m3.e4m3.64x64x1024.row-scales.bias",
    ]
    result = replay_of(names, in_another_order)
    assert result["passed"] and result["no_schedule_found"] == [f"out/{name}.lbrec" for name in sorted(names)]
    for one in result["recordings"]:
        assert [one[key] for key in ("verdict", "not_judged", "schedule", "unit")] == [
            "plausible",
            *[None] * 3,
        ]
    text = lastbit.run(["replay", f"out/{names[0]}.lbrec"]).stdout
    assert f"{names[0]}.lbrec: no schedule found" in text and "1 more plausible" in text


@pytest.mark.parametrize(
    ("name", "flags", "found"),
    [
        ("cudnn.conv.bf16.bf16.bf16.3x3", "--k-order tiled --k-tile 32", "--k-order tiled --k-tile 32"),
        ("cudnn.conv.f16.f16.f16.uneven.dgrad.heuristic", "--instruction fma", "--instruction fma"),
        ("torch.conv.f16.f16.f16.stem", "", ""),
    ],
)
def test_a_schedule_that_is_found_is_named_and_its_bits_are_kept(lastbit, replay_of, name, flags, found):
    def compute(case, arrays):
        return model_conv(lastbit.path, case, arrays, flags).view("f4")

    result = replay_of([name], compute)
    (one,) = result["recordings"]
    assert (one["verdict"], one["mismatches"], result["no_schedule_found"]) == ("exact", 0, [])
    assert (one["schedule"]["flags"], one["schedule"]["undetermined"]) == (found, False)
    assert f"exact {f'under {found}' if found else 'as one chain'}\n" in lastbit.run("replay out").stdout
    lastbit.run("compact out -o small")
    assert Path(f"small/{name}.lbrec").read_bytes() == Path(f"out/{name}.lbrec").read_bytes()


@pytest.mark.parametrize(
    "name", ["torch.gemm.f32.tf32.tf32.64x64x256.bias", "cudnn.conv.bf16.bf16.bf16.stem"]
)
def test_a_flipped_high_bit_is_wrong_and_fails(lastbit, replay_of, name):
    def compute(case, arrays):
        output = in_another_order(case, arrays).astype("f4")
        output.view("u4").flat[77] ^= 1 << 29
        return output

    result = replay_of([name], compute, status=1)
    (one,) = result["recordings"]
    assert not result["passed"] and result["no_schedule_found"] == []
    assert one["verdict"] == "wrong" and one["mismatches"] > 0 and one["first_mismatch"].startswith("wrong: ")


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("e4m3.e4m3.64x64x1024.add", "--promote-every 64"),
        ("e4m3.e4m3.64x64x1024.warps2", "--instruction mma --widen f16"),
        ("f32.f32.64x64x1024.tf32", "--tf32 truncate"),
        ("f32.f32.64x64x1024.tf32x3", "--tf32 split-triton --k-tile 32"),
        ("f32.f32.64x64x1024.ieee", "--instruction fma"),
    ],
)
def test_each_variant_of_triton_is_found(lastbit, replay_of, name, flags):
    def compute(case, arrays):
        for key, array in arrays.items():
            np.save(key, array.view(f"u{array.itemsize}"))
        words = f"--transpose-b --arch sm90 --format {case.inputs['a']['format']} {flags}"
        lastbit.run(f"gemm a.npy b.npy -o d.npy {words}")
        return np.load("d.npy")

    (one,) = replay_of([f"triton.gemm.f32.{name}"], compute)["recordings"]
    assert (one["verdict"], one["schedule"]["flags"]) == ("exact", flags.removeprefix("--tf32 truncate"))


def test_an_fp8_output_is_scaled_and_saturates(replay_of):
    result = replay_of(["cublaslt.gemm.e4m3.e4m3.e4m3.128x128x1024.tensor-scales.bias"], in_another_order)
    assert result["recordings"][0]["verdict"] in ("exact", "plausible")
    with safe_open(result["recordings"][0]["file"], "numpy") as file:
        assert 0.01 < (file.get_tensor("d") & 0x7F == 0x7E).mean() < 0.2


def test_a_window_is_judged_in_its_place(replay_of):
    fields = json.loads(json.dumps(CASES["cublaslt.gemm.f32.bf16.bf16.64x64x256.bias"].fields))
    fields |= {"window": [30, 34, 8, 64], "output": {"format": "f32", "shape": [4, 56]}}
    assert replay_of([fields], in_another_order)["recordings"][0]["verdict"] == "plausible"


def test_a_transform_is_no_order_and_is_declined(replay_of):
    result = replay_of(["cudnn.conv.f16.f16.f16.3x3"], in_another_order, status=1, algorithm={"id": 7})
    assert re.search("algorithm 7 is a Winograd", result["recordings"][0]["not_judged"])


def model_attention(program, case, arrays, flags):
    for key, array in arrays.items():
        np.save(key, array.astype("f4"))
    words = (
        f"attention q.npy k.npy v.npy -o o.npy --arch sm90 --format {case.output['format']} --align top-left"
    )
    words += " --causal" * case.fields.get("causal", False) + " --mask mask.npy" * ("mask" in arrays)
    if "softmax_scale" in case.fields:
        words += f" --softmax-scale {case.fields['softmax_scale']}"
    subprocess.run([program, *words.split(), "--threads", "1", *flags.split()], check=True)
    return np.load("o.npy").view(DTYPES[case.output["format"]])


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("flash.f16.128x256x64.peaked", "--kernel torch-flash --block-n 128"),
        ("flash.f16.64x1000x128", "--kernel torch-flash --block-n 128 --split-kv 4"),
        ("efficient.f16.96x200x64.causal", "--kernel torch-efficient --block-n 64"),
        ("efficient.f16.128x256x64.mask", "--kernel torch-efficient --block-n 64"),
    ],
)
def test_attention_in_its_back_ends_order_is_exact_and_in_another_is_not(lastbit, replay_of, name, flags):
    def replay(flags, status=0):
        def compute(case, arrays):
            return model_attention(lastbit.path, case, arrays, flags).astype("f4")

        (one,) = replay_of([f"torch.attention.{name}"], compute, status)["recordings"]
        Path("out.tar.xz").unlink()
        return one

    assert replay(flags)["schedule"]["flags"] == flags
    assert replay("--kernel flash2")["verdict"] == "plausible"
    assert replay(f"{flags} --window-right 0 --window-left 20", status=1)["verdict"] == "wrong"
