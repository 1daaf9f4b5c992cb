"""Quantises the first projection of GPT-2 to fp8, and shows how its output differs from GPU to GPU.

    python gpt2_layer.py [model.safetensors]

Without a path, huggingface_hub downloads OpenAI's weights (548 MB). Every output is emulated.
"""

import argparse
import importlib
from typing import Any

import lastbit
import numpy as np
from numpy.typing import NDArray

TOKENS = np.arange(1000, 1128)


def layer_input(path: str) -> NDArray[Any]:
    """What the projection sees for these tokens: their embeddings, after the first layer norm."""
    tokens, positions, gain, shift = (
        lastbit.load(f"{path}:{key}")
        for key in ("wte.weight", "wpe.weight", "h.0.ln_1.weight", "h.0.ln_1.bias")
    )
    x = tokens[TOKENS].astype(np.float64) + positions[: len(TOKENS)]
    normed = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    rounded: NDArray[Any] = lastbit.cast(normed * gain + shift, "bf16")
    return rounded


def relative_error(got: NDArray[Any], want: NDArray[Any]) -> float:
    return float(np.linalg.norm(got.astype(np.float64) - want) / np.linalg.norm(want))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?")
    path = parser.parse_args().path or importlib.import_module("huggingface_hub").hf_hub_download(
        "openai-community/gpt2", "model.safetensors"
    )

    x, w = layer_input(path), lastbit.load(f"{path}:h.0.attn.c_attn.weight")
    qx, qw = lastbit.quantize(x, "fp8-tensor"), lastbit.quantize(w, "fp8-tensor", axis=-2)
    ideal = lastbit.dequantize(qx, "f64") @ lastbit.dequantize(qw, "f64")
    loss = relative_error(ideal, x.astype(np.float64) @ w.astype(np.float64))
    print(f"{list(x.shape)} times {list(w.shape)}; quantising to e4m3 moves the output by {loss:.1e}\n")

    def output(arch: str, fast: bool, format: str) -> Any:
        return lastbit.scaled_mm(
            qx.elements, qw.elements, qx.scales, qw.scales, out_dtype=format, use_fast_accum=fast, arch=arch
        )

    baseline = output("b200", False, "bf16")
    print("GPU      fast  error of the f32 sum  bf16 outputs unlike the B200's")
    for arch, fast in [
        ("b200", False),
        ("h100", False),
        ("h100", True),
        ("rtx4090", False),
        ("rtx4090", True),
    ]:
        error = relative_error(output(arch, fast, "f32"), ideal)
        report = lastbit.compare(output(arch, fast, "bf16"), baseline)
        print(
            f"{arch:8} {'yes' if fast else 'no':5} {error:<21.1e} {report.mismatches / report.elements:.1%}"
        )


if __name__ == "__main__":
    main()
