"""The commands on convolutions and schedules, judged by ONNX's test data and by NumPy."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

ONNX_DATA = Path("/usr/share/libonnx-testdata/data")
ONNX_CASES = sorted(
    model.parent
    for model in ONNX_DATA.glob("*/*[cC]onv*/model.onnx")
    if [node.op_type for node in onnx.load(model).graph.node] in (["Conv"], ["ConvTranspose"])
)


def onnx_case(folder):
    graph = onnx.load(folder / "model.onnx").graph
    node = graph.node[0]
    tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    fed = [value.name for value in graph.input if value.name not in tensors]
    for index, name in enumerate(fed):
        tensors[name] = numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/input_{index}.pb"))
    wanted = numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0/output_0.pb"))
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return node.op_type, [tensors[name] for name in node.input], attributes, wanted


def automatic_pads(wide, narrow, w, attributes):
    stride = np.array(attributes.get("strides", 1))
    total = (np.array(narrow.shape[2:]) - 1) * stride + np.array(w.shape[2:]) - np.array(wide.shape[2:])
    small, large = list(total // 2), list(total - total // 2)
    return small + large if attributes["auto_pad"] == b"SAME_UPPER" else large + small


def listed(numbers):
    return ",".join(map(str, numbers))


def test_the_onnx_data_is_there():
    if not ONNX_DATA.is_dir():
        pytest.skip("NOT CHECKED AGAINST ONNX: install libonnx-testdata")
    assert len(ONNX_CASES) >= 40


@pytest.mark.parametrize("folder", ONNX_CASES, ids=lambda folder: folder.name)
def test_onnx_case(lastbit, folder):
    kind, (x, w, *bias), attributes, wanted = onnx_case(folder)
    backward = kind == "ConvTranspose"
    pads = attributes.get("pads", [0])
    if "auto_pad" in attributes:
        pads = automatic_pads(*((wanted, x) if backward else (x, wanted)), w, attributes)
    np.save("x.npy", x)
    np.save("w.npy", w)
    flags = f"x.npy w.npy --arch h100 --instruction fma --pad {listed(pads)}"
    flags += f" --stride {listed(attributes.get('strides', [1]))} --groups {attributes.get('group', 1)}"
    flags += f" --dilation {listed(attributes.get('dilations', [1]))}"
    if backward:
        flags += f" --direction dgrad --size {listed(wanted.shape[2:])}"
    if bias:
        np.save("bias.npy", bias[0])
        flags += " --bias bias.npy"
    lastbit.run(f"conv {flags} -o y.npy")
    np.testing.assert_allclose(np.load("y.npy"), wanted, rtol=1e-5, atol=1e-6, strict=True)
    np.save("wanted.npy", wanted)
    lastbit.run(f"check conv {flags} --got wanted.npy --accept plausible")


def whole_numbers(name, shape, dtype=np.float16):
    values = np.random.default_rng(sum(name.encode())).integers(-4, 5, shape).astype(dtype)
    np.save(name, values)
    return values.astype(np.float64)


def test_every_flag_of_the_epilogue_reaches_the_result(lastbit):
    a, b = whole_numbers("a.npy", (5, 256)), whole_numbers("b.npy", (256, 6))
    c, bias = whole_numbers("c.npy", (5, 6)), whole_numbers("bias.npy", 6)
    scale = whole_numbers("scale.npy", (5, 1), np.float32)
    flags = "a.npy b.npy --arch h100 --alpha 0.5 --beta -2 --c c.npy --bias bias.npy --relu --out-scale 0x1p2"
    flags += " --scale-a scale.npy --scale-b 3 --split-k 2 --promote-every 32 --window 1:,2:5"
    lastbit.run(f"gemm {flags} -o d.npy")
    np.testing.assert_array_equal(
        np.load("d.npy"), 4 * np.maximum(1.5 * scale * (a @ b) - 2 * c + bias, 0)[1:, 2:5]
    )
    schedule = lastbit.json(f"check gemm {flags} --got d.npy")["schedule"]
    assert (schedule["split_k"], schedule["promote_every"]) == (2, 32)


def test_a_kernel_prints_its_schedule_and_evidence(lastbit):
    whole_numbers("a.npy", (4, 4))
    printed = lastbit.run("gemm a.npy a.npy -o d.npy --arch h100 --format e4m3 --kernel deepgemm").stdout
    assert "--promote-every 128" in printed and "published" in printed
    assert "--partial-tile first" in lastbit.run("kernels --arch a100 --format f16").stdout


def test_the_im2col_matrix_is_never_built(lastbit, release_build):
    """It would take 220 MiB."""
    np.save("x.npy", np.ones((16, 256, 56, 56), np.float16))
    np.save("w.npy", np.ones((16, 256, 3, 3), np.float16))
    command = "conv x.npy w.npy -o y.npy --arch h100 --pad 1 --threads 2"
    timed = subprocess.run(
        ["/usr/bin/time", "-f", "%M", lastbit.path, *command.split()], check=True, capture_output=True
    )
    assert int(timed.stderr) << 10 < 2 * sum(map(os.path.getsize, ["x.npy", "w.npy", "y.npy"])) + (64 << 20)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--stride 1,1,1", "2 spatial axes"),
        ("--pad -1", "numbers from 0"),
        ("--dilation 4", "reaches over 9 positions"),
        ("--layout chwn", "choose from nchw, nhwc"),
        ("--alpha 1,5", "not a number"),
        ("--alpha nan", "within the range of f32"),
        ("--window 0:1", "one for each axis"),
        ("--window 0,a:b,:,:", "write a range like"),
        ("--split-k many", "not a whole number"),
        ("--promote-every 24", "takes 16 at a time"),
    ],
)
def test_bad_usage(lastbit, flags, cause):
    whole_numbers("x.npy", (1, 2, 6, 6))
    whole_numbers("w.npy", (2, 2, 3, 3))
    lastbit.refuses(f"conv x.npy w.npy -o y.npy --arch h100 {flags}", cause)


@pytest.mark.parametrize(
    ("scheme", "storage", "arch"),
    [
        ("mxfp8", "--scale-layout swizzled", "sm100"),
        ("nvfp4", "--packed", "sm120"),
        ("mxfp4", "", "sm120"),
        ("fp8-1x128", "", "sm100"),
        ("fp8-row", "", "sm100"),
    ],
)
def test_a_quantized_file_brings_its_scales(lastbit, scheme, storage, arch):
    for name in "ab":
        np.save(f"{name}.npy", np.random.default_rng(ord(name)).normal(size=(128, 256)).astype("f4"))
        lastbit.run(f"quantize {name}.npy -o {name}.safetensors --to {scheme} {storage}")
        lastbit.run(f"dequantize {name}.safetensors -o {name}.npy")
    lastbit.run(f"gemm a.safetensors b.safetensors --transpose-b --arch {arch} -o d.npy")
    np.testing.assert_allclose(
        np.load("d.npy"), np.load("a.npy").astype("f8") @ np.load("b.npy").T, atol=1e-4
    )
    parts = "a.safetensors:elements b.safetensors:elements"
    parts += " --scale-a a.safetensors:scales --scale-b b.safetensors:scales"
    lastbit.run(f"check gemm {parts} --transpose-b --arch {arch} --got d.npy")


def test_scales_of_an_instruction_may_be_saved_as_floats(lastbit):
    whole_numbers("a.npy", (2, 64))
    np.save("s.npy", np.full((2, 2), 0.25, "f4"))
    flags = "a.npy a.npy --transpose-b --transpose-scales yes --arch sm100 --format e4m3"
    flags += " --scale-a s.npy --scale-b s.npy"
    lastbit.run(f"gemm {flags} -o d.npy")
    assert "mxf8f6f4" in lastbit.json(f"check gemm {flags} --got d.npy")["unit"]["name"]


def test_a_scale_given_as_a_number_has_the_precision_of_the_unit(lastbit):
    np.save("a.npy", np.ones((1, 1)))
    lastbit.run("gemm a.npy a.npy --arch h100 --scale-a 0.1 -o d.npy")
    assert np.load("d.npy") == 0.1
    lastbit.refuses("gemm a.npy a.npy --arch h100 --format f16 --scale-a 1e60 -o d.npy", "range of f32")
