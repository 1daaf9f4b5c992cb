"""Checks `lastbit.torch` on real models, and measures it. Needs transformers, and downloads 900 MB.

`models.py speed` times emulation. `models.py layers NAME` tests one model's layers, on the CPU and with a
planted fault. `models.py memory TRACE` measures a check of the trace that `layers --keep` saved.
`models.py gpus NAME PAGE` compares two GPUs.
"""

import argparse
import importlib
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import lastbit

# The name on Hugging Face, the class, the dtype, and the layer that gets a fault.
MODELS = {
    "smollm2": ("HuggingFaceTB/SmolLM2-135M", "CausalLM", "bfloat16", "model.layers.17.mlp.down_proj"),
    "gpt2": ("openai-community/gpt2", "CausalLM", "float32", "transformer.h.5.attn.c_proj"),
    "resnet50": (
        "microsoft/resnet-50",
        "ImageClassification",
        "float32",
        "resnet.encoder.stages.2.layers.1.layer.1.convolution",
    ),
}
TEXT = Path(__file__).resolve().parents[2] / "docs" / "verdicts.md"


def loaded(name: str, size: int, dtype: str | None = None) -> tuple[Any, Any]:
    """The model, and that many tokens of text or a noisy image of that many pixels across."""
    import torch
    import transformers

    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    repository, task, usual, _ = MODELS[name]
    wanted = getattr(torch, dtype or usual)
    model = getattr(transformers, f"AutoModelFor{task}").from_pretrained(repository, dtype=wanted).eval()
    if task == "ImageClassification":
        return model, torch.randn(1, 3, size, size).to(wanted)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    return model, tokenizer(TEXT.read_text()[:2000], return_tensors="pt").input_ids[:, :size]


def speed(arch: str) -> None:
    import torch

    torch.set_num_threads(1)
    (wide, tokens), (narrow, _) = (loaded("smollm2", 256, dtype) for dtype in ("float32", "bfloat16"))
    own, emulated = [], []
    for _ in range(4):
        start = time.process_time()
        wide(tokens)
        middle = time.process_time()
        with lastbit.torch.emulate(arch, threads=1):
            narrow(tokens)
        own.append(middle - start)
        emulated.append(time.process_time() - middle)
    print(f"SmolLM2-135M on {tokens.shape[1]} tokens, the best of 4 in CPU time on one thread")
    print(f"PyTorch in f32 takes {min(own):.2f} s.")
    print(f"{arch} in bf16 takes {min(emulated):.2f} s, which is {min(emulated) / min(own):.1f} times that.")


def layers(name: str, arch: str, size: int, dtype: str | None, keep: Path | None) -> None:
    import torch

    sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "python" / "with_torch"))
    helpers = importlib.import_module("small_models")
    model, x = loaded(name, size, dtype)
    chosen = MODELS[name][3]
    layer, seen = model.get_submodule(chosen), []
    hook = layer.register_forward_hook(lambda _, args, y: seen.extend([args[0].clone(), y.clone()]))
    with hook, torch.inference_mode(), lastbit.torch.emulate(arch) as run:
        model(x)
    print(run)
    assert all(call.emulated for call in run.calls)
    weighted = {n for n, m in model.named_modules() if re.fullmatch(r"Linear|Conv\d[Dd]", type(m).__name__)}
    assert weighted <= {call.module for call in run.calls}
    keywords = next(call.keywords for call in run.calls if call.module == chosen)
    if isinstance(layer, torch.nn.Conv2d):
        direct = lastbit.conv(seen[0], layer.weight, **keywords)
    else:
        weight = layer.weight.T if isinstance(layer, torch.nn.Linear) else layer.weight
        direct = lastbit.gemm(seen[0], weight, bias=layer.bias, **keywords)
    assert helpers.same_bits(seen[1], direct)
    print(f"{chosen} has the bits of the direct call with {keywords}")

    start = time.process_time()
    clean = lastbit.torch.check(lastbit.torch.record(model, x), arch)
    print(f"Unmodified, in {time.process_time() - start:.0f} s of CPU time:\n{clean}", flush=True)
    with helpers.planted(layer, helpers.lose_last_terms):
        trace = lastbit.torch.record(model, x)
    with tempfile.TemporaryDirectory() as folder:
        trace.save(path := keep or Path(folder, "trace"))
        faulty = lastbit.torch.check(lastbit.torch.load(path), arch)
    print(f"With a fault, saved and loaded:\n{faulty}")
    assert lastbit.torch.check(trace, arch, modules=chosen) == [faulty.first_wrong]
    assert clean.verdict != "wrong"
    wrong = [(module, report.causes[0].id) for module, report in faulty if report.verdict == "wrong"]
    assert wrong == [(chosen, "missing-terms")]


def gpus(name: str, arch: str, against: str, size: int, html: Path) -> None:
    result = lastbit.torch.compare_archs(*loaded(name, size), arch=arch, against=against)
    print(result)
    html.write_text(result.to_html())


def memory(path: Path, arch: str) -> None:
    def resident(field: str) -> int:
        return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])

    load, check = lastbit.torch.load, lastbit.torch.check
    before = resident("VmRSS")
    trace = load(path)
    check(trace, arch)
    needed, largest = resident("VmHWM") - before, max(map(trace.nbytes, range(len(trace))))
    print(f"The file has {path.stat().st_size / 1e6:.0f} MB, and its largest call {largest / 1e6:.1f} MB.")
    print(f"Checking it added {needed / 1e6:.1f} MB to the process: {needed / largest:.2f} times that call.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="h100")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("speed")
    commands.add_parser("memory").add_argument("path", type=Path)
    one = commands.add_parser("layers")
    one.add_argument("name", choices=MODELS)
    one.add_argument("--size", type=int, default=32, help="tokens, or pixels across")
    one.add_argument("--dtype", choices=["float32", "float16", "bfloat16"])
    one.add_argument("--keep", type=Path, help="save the faulty trace here")
    two = commands.add_parser("gpus")
    two.add_argument("name", choices=MODELS)
    two.add_argument("html", type=Path)
    two.add_argument("--against", default="a100")
    two.add_argument("--size", type=int, default=64)
    given = vars(parser.parse_args())
    commands_by_name: dict[str, Any] = {"speed": speed, "layers": layers, "memory": memory, "gpus": gpus}
    commands_by_name[given.pop("command")](**given)


if __name__ == "__main__":
    main()
