"""`attention`, `check attention` and `explain attention`."""

import numpy as np
import pytest
from safetensors.numpy import load_file

INPUTS = "in.safetensors:q in.safetensors:k in.safetensors:v --arch h100"


@pytest.fixture(autouse=True)
def inputs(lastbit):
    lastbit.run("generate --attention -o in.safetensors --format f16 --shape 1x4x2x20x90x32 --pattern edges")
    return load_file("in.safetensors")


@pytest.mark.parametrize(
    "order", ["flash2 --split-kv 2", "torch-flash", "flash3", "torch-efficient", "triton"]
)
def test_each_order_is_near_float64_and_exact(lastbit, inputs, order):
    flags = f"{INPUTS} --causal --mask in.safetensors:mask --lse lse.npy --block-n 32"
    assert "evidence: assumed" in lastbit.run(f"attention {flags} -o o.npy --kernel {order}").stdout
    q, k, v = (np.repeat(inputs[name], 1 if name == "q" else 2, axis=1).astype("f8") for name in "qkv")
    weights = np.tril(np.exp(q @ k.swapaxes(2, 3) / np.sqrt(32)) * inputs["mask"], 70)
    want = weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    np.testing.assert_allclose(np.load("o.npy"), want, atol=3e-3)
    report = lastbit.json(f"check attention {flags} --got o.npy")
    assert (report["verdict"], report["op"], report["elements"]) == ("exact", "attention", want.size)


def test_a_wrong_mask_is_named_and_drawn(lastbit):
    lastbit.run(f"attention {INPUTS} -o o.npy --causal --align top-left")
    report = lastbit.json(f"check attention {INPUTS} --got o.npy --causal --html r.html", 1)
    assert report["verdict"] == "wrong"
    assert (report["causes"][0]["id"], report["causes"][0]["confirmed"]) == ("wrong-mask", True)
    assert "The weights in row" in (lastbit.folder / "r.html").read_text()


def test_unrelated_data_says_what_was_ruled_out(lastbit):
    np.save("o.npy", np.random.default_rng(0).standard_normal((1, 4, 20, 32)).astype("f2"))
    assert "ruled out: another mask" in lastbit.run(f"check attention {INPUTS} --got o.npy", 1).stdout


def test_explain_shows_each_block(lastbit):
    text = lastbit.run(f"explain attention {INPUTS} --kernel triton --at 0,3,5,7").stdout
    assert text.index("  0 to 63") < text.index("64 to 89") < text.index("true value")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (f"attention {INPUTS} -o o.npy --lse o.npy", "name one file"),
        (f"attention {INPUTS} -o o.npy --lse in.safetensors", "would replace the input"),
        (f"attention {INPUTS} -o o.npy --lse missing/lse.npy", "missing"),
        (f"attention {INPUTS} -o o.npy --layout bshd", "do not divide"),
        (f"attention {INPUTS.replace('h100', 'mi300x')} -o o.npy", "only on NVIDIA"),
        (f"check attention {INPUTS} --got in.safetensors:k", "mismatched shapes"),
        (f"check attention {INPUTS} --got in.safetensors:q --lse in.safetensors:q", "[B,H,S]"),
        (f"explain attention {INPUTS} --at 0,4,0,0", "not an element"),
        ("generate --attention -o x.safetensors --format f16 --shape 1x3x2x4x4x8", "Hkv divides H"),
    ],
)
def test_bad_input_is_refused(lastbit, arguments, cause):
    lastbit.refuses(arguments, cause)
