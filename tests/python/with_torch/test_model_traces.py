"""Recording, storing, checking and comparing a model's calls."""

import importlib
import json
import os
import pickle
import re
import runpy
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import lastbit as lb
import numpy as np
import pytest


@pytest.fixture(scope="module")
def small(torch):
    import small_models

    return small_models


@pytest.fixture(scope="module")
def faulty(small, tmp_path_factory):
    """The file of an emulated run, in which one layer's sums stop early."""
    model, tokens = small.decoder()
    with lb.torch.emulate("h100"), small.planted(model.layers[0].mlp[2], small.lose_last_terms):
        trace = lb.torch.record(model, tokens)
    path = tmp_path_factory.mktemp("trace") / "faulty.safetensors"
    trace.save(path)
    return path


def wrong(result):
    return [(module, report.causes[0].id) for module, report in result if report.verdict == "wrong"]


def training_step(model, x):
    return lb.torch.record(lambda: model(x).float().square().mean().backward())


@pytest.mark.parametrize("name", ["decoder", "conv_net"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_cpu_has_no_wrong_layer_and_an_emulated_run_is_exact(torch, small, name, dtype):
    model, x = getattr(small, name)(getattr(torch, dtype))
    result = lb.torch.check(training_step(model, x), arch="a100", search=False)
    assert result.verdict != "wrong" and result.first_wrong is None, result
    assert {module for module, _ in result} <= dict(model.named_modules()).keys()
    assert [call.op.endswith("backward") for call in result.unjudged] == [True] * (2 * (name == "decoder"))
    with lb.torch.emulate("a100"):
        result = lb.torch.check(training_step(model, x), arch="a100")
    inexact = {call.kind for call, (_, report) in zip(result.calls, result, strict=True) if not report}
    assert inexact == ({"attention"} if (name, dtype) == ("decoder", "float32") else set())
    assert result.verdict != "wrong"


@pytest.mark.parametrize(
    ("name", "layer", "fault", "cause"),
    [
        ("decoder", "layers.1.kv", "lose_last_terms", "missing-terms"),
        ("decoder", "layers.0", "forget_causal", "wrong-mask"),
        ("conv_net", "body.0", "lose_last_terms", "missing-terms"),
    ],
)
def test_a_fault_belongs_to_its_layer_alone(small, tmp_path, name, layer, fault, cause):
    model, x = getattr(small, name)()
    with small.planted(model.get_submodule(layer), getattr(small, fault)):
        trace = lb.torch.record(model, x)
    result = lb.torch.check(trace, arch="h100", search=False)
    assert wrong(result) == [(layer, cause)] and result.first_wrong[0] == layer
    assert str(result).startswith(f"wrong: the first wrong call is in {layer} (") and cause in repr(result)
    trace.save(tmp_path / "t")
    assert lb.torch.check(lb.torch.load(tmp_path / "t"), arch="h100", search=False) == result


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize(("name", "layer"), [("decoder", "layers.1.mlp.2"), ("conv_net", "body.0")])
def test_a_swapped_kernel_is_judged_as_a_whole_layer(torch, small, name, layer, autocast):
    model, x = getattr(small, name)(torch.float32)
    swapped = model.get_submodule(layer)
    own = swapped.forward
    swapped.forward = lambda x: own(x.index_fill(-3 if x.ndim == 4 else -1, torch.arange(8), 0))
    with torch.autocast("cpu", enabled=autocast):
        traces = [lb.torch.record(model, x, whole_layers=chosen) for chosen in (None, "*")]
    assert wrong(lb.torch.check(traces[0], "h100", modules=layer, search=False)) == []
    result = lb.torch.check(traces[1], "h100", search=False)
    assert wrong(result) == [(layer, "missing-terms")] and not result.unjudged
    assert f"{layer} ({type(swapped).__name__})" in repr(result)


def test_an_emulated_whole_layer_may_use_tf32(small):
    model, x = small.conv_net()
    with lb.torch.emulate("h100"):
        result = lb.torch.check(lb.torch.record(model, x, whole_layers="stem"), "h100", modules="stem")
    assert [report.verdict for _, report in result] == ["exact"] * 2


def test_a_whole_layer_without_a_model_is_listed(torch):
    layer = torch.nn.Conv1d(4, 4, 3, padding=1, padding_mode="circular")
    result = lb.torch.check(lb.torch.record(layer, torch.randn(4, 9), whole_layers="*"), "h100")
    assert result.verdict != "wrong" and "padding" in result.unjudged[0].note


def test_a_trace_holds_copies(torch, small):
    model, x = small.conv_net()
    with torch.inference_mode():
        trace = lb.torch.record(model, x)
        kept = trace.tensors(1)
        want = torch.conv2d(torch.from_numpy(kept["a"]), model.body[0].weight, padding=1)
    assert kept["got"].min() < 0 and np.array_equal(kept["got"], want)  # The ReLU has since overwritten it.
    assert small.same_bits(trace.output, model(x))
    total = torch.ones(8, 8)
    trace = lb.torch.record(total.addmm_, torch.eye(8), torch.eye(8))
    assert (trace.tensors(0)["c"] == 1).all() and lb.torch.check(trace, "h100").verdict == "exact"


def test_filters_and_sampling_are_reported(small):
    model, tokens = small.decoder()
    trace = lb.torch.record(model, tokens=tokens, modules=["layers.1", "h*"], kinds=["gemm"], every=2)
    assert [call.module for call in trace.calls] == ["layers.1.q", "layers.1.mlp.0", "head"]
    result = lb.torch.check(trace, "h100", modules="head", sample=64)
    assert len(result) == 1 and result[0][1].elements < 24 * 96
    assert "left out by filters: 11 calls" in str(result)
    with pytest.raises(lb.InputError, match="no call could be judged"):
        lb.torch.check(trace, "h100", modules="nothing")


def test_a_gpus_operators_and_settings_are_understood(torch, small, tmp_path):
    """Direct calls stand in for CUDA's kernels."""
    aten = torch.ops.aten
    q, k, a = torch.randn(1, 2, 8, 32).half(), torch.randn(1, 2, 20, 32).half(), torch.randn(64, 512).half()

    def kernel(operator, args, kwargs):
        if operator is aten.mm.default:
            return lb.gemm(*args, arch="a100", out_format="f16", split_k=8, split_k_format="f16")
        if "attention" not in str(operator):
            return None
        align = "bottom-right" if "flash" in str(operator) else "top-left"
        output = lb.attention(*args[:3], arch="a100", causal=align)
        return tuple(output if str(r.type) == "Tensor" else 0 for r in operator._schema.returns)

    def work():
        aten._scaled_dot_product_flash_attention(q, k, k, 0.0, True)
        aten._scaled_dot_product_efficient_attention(q, k, k, None, False, 0.0, True)
        aten._scaled_dot_product_cudnn_attention(q, k, k, None, False, 0.0, True)
        aten._scaled_dot_product_cudnn_attention(q, k, k, None, False, 0.5, True)
        a @ a.T

    with small.Kernel(kernel):
        lb.torch.record(work).save(tmp_path / "t")
    result = lb.torch.check(lb.torch.load(tmp_path / "t"), "a100")
    assert [report.verdict for _, report in result] == ["exact"] * 3 + ["wrong"]
    assert [call.note for call in result.unjudged] == ["it has dropout"]
    # By default, PyTorch lets cuBLAS keep partial sums in f16.
    rewrite(tmp_path / "t", tmp_path / "t", lambda _, calls: calls[-1].update(device="cuda: A100"))
    assert lb.torch.check(lb.torch.load(tmp_path / "t"), "a100").verdict == "exact"


def test_scaled_and_grouped_products_survive_the_file(torch, tmp_path):
    a, w = torch.randn(32, 128).to(torch.float8_e4m3fn), torch.randn(3, 128, 16).bfloat16()
    packed = torch.randint(256, (128, 64), dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    blocks = torch.rand(128 * 8).to(torch.float8_e4m3fn)

    def work():
        torch._scaled_mm(a, a.T, torch.rand(32, 1), torch.rand(1, 32), out_dtype=torch.bfloat16)
        torch._scaled_mm(packed, packed.T, blocks, blocks, out_dtype=torch.bfloat16)
        torch._grouped_mm(a.bfloat16(), w, torch.tensor([8, 8, 30], dtype=torch.int32))
        torch._int_mm(a.view(torch.int8), a.view(torch.int8).T)

    with lb.torch.emulate("sm120"):
        lb.torch.record(work).save(tmp_path / "t")
    trace = lb.torch.load(tmp_path / "t")
    assert [report.verdict for _, report in lb.torch.check(trace, "sm120")] == ["exact"] * 5
    result = lb.torch.check(trace, "a100", search=False)
    assert len(result) == 3 and "not judged: the model itself (_scaled_mm)" in str(result)


def test_the_safetensors_library_reads_a_trace(torch, small, optional, faulty):
    stored = optional("safetensors.torch").load_file(faulty)
    assert small.same_bits(stored["1.b"], small.decoder()[0].layers[0].q.weight)
    assert "1.a" in stored and "2.a" not in stored  # The next layer has the same input.


def rewrite(source, target, change):
    data = source.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    calls = json.loads(header["__metadata__"]["calls"])
    change(header, calls)
    header["__metadata__"]["calls"] = json.dumps(calls)
    text = json.dumps(header).encode()
    target.write_bytes(len(text).to_bytes(8, "little") + text + data[end:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header["__metadata__"].update(schema="lastbit.trace/2"), "version 2.*upgrade"),
        (lambda header, _: header["__metadata__"].pop("schema"), "not a trace"),
        (lambda header, _: header.pop("1.got"), "damaged"),
        (lambda header, _: header["1.got"].update(shape=[1 << 40]), "damaged"),
        (lambda header, _: header["1.got"].update(data_offsets=[-8, 0]), "not a trace"),
        (lambda _, calls: calls[1].update(kind="eval"), "damaged"),
        (lambda _, calls: calls[1].update(module=3), "damaged"),
        (lambda _, calls: calls[1]["options"].update(sample=1), "unknown option"),
        (lambda _, calls: calls[1]["options"].update(alpha=[2]), "wrong type"),
        (lambda _, calls: calls[1]["options"].update(out_format=16), "wrong type"),
        (lambda _, calls: calls[1]["references"].pop("b"), "wrong tensors"),
        (lambda _, calls: calls[1]["references"]["a"].update(axes=[0, 0]), "damaged"),
    ],
)
def test_a_newer_or_damaged_trace_is_refused(faulty, tmp_path, change, message):
    rewrite(faulty, tmp_path / "t", change)
    with pytest.raises(lb.InputError, match=message):
        lb.torch.load(tmp_path / "t")


def test_a_damaged_number_is_not_blamed_on_the_kernel(faulty, tmp_path):
    def drop_checksums(_, calls):
        for call in calls:
            for reference in call["references"].values():
                del reference["crc32"]

    data = bytearray(faulty.read_bytes())
    data[-1] ^= 0x40
    (tmp_path / "t").write_bytes(data)
    with pytest.raises(lb.InputError, match="does not match its checksum"):
        lb.torch.check(lb.torch.load(tmp_path / "t"), "h100", modules="head")
    rewrite(tmp_path / "t", tmp_path / "t", drop_checksums)
    assert lb.torch.check(lb.torch.load(tmp_path / "t"), "h100", modules="head").verdict == "wrong"


def test_a_cut_off_trace_or_a_pickle_is_refused(faulty, tmp_path):
    data, path = faulty.read_bytes(), tmp_path / "t"
    for length in (0, 5, 8, 9, 200, len(data) // 2, len(data) - 1):
        path.write_bytes(data[:length])
        with pytest.raises(lb.InputError, match="cut off"):
            lb.torch.load(path)
    path.write_bytes(data)
    trace = lb.torch.load(path)
    os.truncate(path, len(data) // 2)
    with pytest.raises(lb.InputError, match="cut off"):
        trace.save(tmp_path / "copy")

    class Marks:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path.write_bytes(pickle.dumps(Marks()))
    with pytest.raises(lb.InputError, match="not a trace"):
        lb.torch.load(path)
    assert list(tmp_path.iterdir()) == [path]


def test_a_trace_is_read_a_call_at_a_time(torch):
    model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(12)))
    with lb.torch.emulate("h100"):
        trace = lb.torch.record(model, torch.randn(2, 512))
    tracemalloc.start()
    lb.torch.check(trace, "h100")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert trace.nbytes(0) < peak < 1.5 * trace.nbytes(0)


def test_the_reports_of_many_calls_are_small_and_whole(torch):
    a = torch.randn(256, 256).half()
    with lb.torch.emulate("h100", gemm={"out_round": "rz"}):
        trace = lb.torch.record(torch.mm, a[:, :16], a[:16])
    report, direct = (
        lb.torch.check(trace, "h100")[0][1],
        lb.check_gemm(a[:, :16], a[:16], trace.output, arch="h100"),
    )
    assert report.to_html() == direct.to_html() and 2 * len(report._held) < len(pickle.dumps(direct))


@pytest.mark.parametrize("shapes", [((1, 16, 64, 4), (512, 16, 1, 1)), ((256, 32), (32, 384))])
def test_a_call_that_is_mostly_output_gets_the_same_verdict_in_halves(torch, small, monkeypatch, shapes):
    torch.manual_seed(0)
    a, b = (torch.randn(shape).bfloat16() for shape in shapes)
    operator = torch.mm if a.ndim == 2 else torch.conv2d

    def work():
        with small.Kernel(small.lose_last_terms):
            faulty = lb.torch.record(operator, a, b)
        reports = [lb.torch.check(trace, "h100")[0][1] for trace in (lb.torch.record(operator, a, b), faulty)]
        return [(r.verdict, r.elements, r.mismatches, [cause.id for cause in r.causes][:1]) for r in reports]

    with lb.torch.emulate("h100"):
        whole, merged = work(), []
        monkeypatch.setattr("lastbit._torch_judge._LARGE_OUTPUT", 0)
        monkeypatch.setattr("lastbit._torch_judge.merge", lambda halves: merged.append(1) or lb.merge(halves))
        assert work() == whole and len(merged) == 2
    assert [(report[0], report[3]) for report in whole] == [("exact", []), ("wrong", ["missing-terms"])]


def test_executors_give_the_same_reports(optional, faulty):
    distributed, trace, fractions = optional("distributed"), lb.torch.load(faulty), []
    alone = lb.torch.check(trace, "h100", progress=fractions.append)
    assert wrong(alone) == [("layers.0.mlp.2", "missing-terms")] and alone.first_wrong[1].causes[0].confirmed
    assert fractions == [done / 12 for done in range(1, 13)]
    assert pickle.loads(pickle.dumps(alone)).to_json() == alone.to_json()
    searched = lb.torch.check(trace, "a100")
    with ThreadPoolExecutor(3) as threads:
        assert lb.torch.check(trace, "h100", executor=threads, pending=2) == alone
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**cluster) as local, distributed.Client(local) as client:
        assert lb.torch.check(trace, "h100", executor=client.get_executor()) == alone
        assert lb.torch.check(trace, "a100", executor=client.get_executor()) == searched


def test_two_gpus_are_compared_as_two_separate_runs_differ(torch, small):
    torch.manual_seed(0)
    model, tokens = small.Decoder(128).bfloat16(), torch.randint(96, (2, 48))
    outputs, first_layer = [], []
    with model.layers[0].q.register_forward_hook(lambda m, args, y: first_layer.append(y)):
        for arch in ("v100", "h100"):
            with lb.torch.emulate(arch):
                outputs.append(model(tokens).detach())
    result = lb.torch.compare_archs(model, tokens, arch="v100", against="h100")
    assert len(result.layers) == 12 and result.first.module == "layers.0.q"
    assert result.first.mismatches == (first_layer[0] != first_layer[1]).sum()
    a, b = (x.double() for x in outputs)
    assert result.output.relative_rms == pytest.approx((a - b).norm() / a.norm())
    assert result.output.relative_rms > result.first.relative_rms
    top = [x.sort(descending=True, stable=True).indices[..., :5] for x in (a, b)]
    assert (result.tokens.positions, result.tokens.changed) == (96, (a.argmax(-1) != b.argmax(-1)).sum())
    assert result.tokens.changed_top5 == (top[0] != top[1]).any(-1).sum() > 0
    page = result.to_html()
    plot = ElementTree.fromstring(page[page.index("<svg") : page.index("</svg>") + 6])
    heights = [float(dot.get("cy")) for dot in plot.iter("circle")]
    assert np.argmin(heights) == np.argmax([layer.relative_rms for layer in result.layers])


def test_one_gpu_equals_itself_despite_state_and_random_numbers(torch, small, capsys):
    net, x = small.conv_net()
    model = torch.nn.Sequential(torch.nn.Dropout(inplace=True), net).train()
    model.add_module("<b>&", torch.nn.Linear(10, 4))
    result = lb.torch.compare_archs(model, x, arch="h100", against="sm90", progress=True)
    assert result.first is None and result.output.mismatches == 0 and net.norm.num_batches_tracked == 0
    assert "4/4" in capsys.readouterr().err and "<b>&" not in result.to_html()


def test_the_command_needs_no_pytorch(faulty, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError")

    def run(status, *arguments):
        command = [sys.executable, "-W", "error", "-m", "lastbit.torch", *arguments, "--arch", "h100"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result

    result = run(1, "check", faulty, "--html", "r.html", "--json", "r.json", "--jobs", "2", "--progress")
    assert (
        "in layers.0.mlp.2 (addmm): missing-terms" in result.stdout.splitlines()[0]
        and "12/12" in result.stderr
    )
    assert json.loads((tmp_path / "r.json").read_text())["first_wrong"] == "layers.0.mlp.2"
    assert "missing-terms" in (tmp_path / "r.html").read_text()
    run(0, "check", faulty, "--modules", "layers.1")
    assert (
        len(json.loads(run(1, "compare-archs", faulty, "--against", "v100", "--json", "-").stdout)["layers"])
        == 10
    )
    assert "no file" in run(2, "check", "missing", "--html", "none.html").stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["r.html", "r.json", "torch.py"]


def test_the_manuals_examples_give_what_it_shows(torch, root, tmp_path, monkeypatch, capsys):
    """They run in this process, since each new one would spend seconds importing PyTorch."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    blocks = re.findall(r"^```(\w+)\n(.*?)^```$", (root / "docs/models.md").read_text(), re.M | re.S)
    assert [language for language, _ in blocks].count("text") == 3
    for language, text in blocks:
        words = text.partition("#")[0].split()
        if language == "python":
            (tmp_path / text.split()[1]).write_text(text)
        elif language == "text":
            pattern = ".*?".join(re.escape(" ".join(part.split())) for part in text.split("..."))
            assert re.search(pattern, " ".join(capsys.readouterr().out.split()))
        elif words[1] == "-m":
            monkeypatch.setattr(sys, "argv", words[2:])
            assert importlib.import_module("lastbit._torch_command").main() == ("# fails" in text)
        else:
            runpy.run_path(words[1])
