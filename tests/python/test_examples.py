import importlib
import os
import subprocess
import sys

import lastbit as lb
import numpy as np
import pytest
from distributed import Client
from safetensors.numpy import save_file

A, B = lb.generate_gemm("bf16", (100, 40, 512), pattern="normal")
CASE = lb.Case("gemm", A, B, arch="h100")


def run_example(root, name, *arguments):
    command = [sys.executable, "-B", root / "examples" / "python" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="module")
def cluster():
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        assert len(set(client.run(os.getpid).values()) - {os.getpid()}) == 2
        yield client


def with_a_bad_tile():
    d = CASE.run()
    d[40:48, 8:16] = 0
    return d


@pytest.mark.parametrize(
    ("verdict", "make"),
    [
        ("exact", CASE.run),
        ("plausible", lambda: lb.gemm(A[:, ::-1], B[::-1], arch="h100")),
        ("wrong", lambda: CASE.run(out_format="bf16", out_round="rz")),
        ("wrong", with_a_bad_tile),
    ],
)
def test_dask_gives_the_report_of_one_process(root, monkeypatch, cluster, verdict, make):
    monkeypatch.syspath_prepend(root / "examples" / "python")
    got = make()
    check_on_cluster = importlib.import_module("dask_check").check_on_cluster
    bare = lb.Case("gemm", A, B, arch="h100", search=False, diagnose=False)
    merged, whole = check_on_cluster(cluster, bare, got, rows=32), bare.check(got)
    assert (merged.verdict, merged.to_json(), merged.to_html()) == (verdict, whole.to_json(), whole.to_html())
    # Each window words its own causes.
    merged, whole = check_on_cluster(cluster, CASE, got, rows=32), CASE.check(got)
    assert (merged.verdict, merged.mismatches) == (whole.verdict, whole.mismatches)
    assert [cause.id for cause in merged.causes[:1]] == [cause.id for cause in whole.causes[:1]]


def test_the_dask_program_prints_what_the_command_does(root, lastbit, cluster):
    for name, array in {"a": A, "b": B, "d": CASE.run()}.items():
        lb.save(f"{name}.npy", array)
    flags = ["--arch", "h100", "--format", "bf16"]
    more = ["--rows", "64", "--scheduler", cluster.scheduler.address]
    result = run_example(root, "dask_check.py", "a.npy", "b.npy", "d.npy", *flags, *more)
    assert result.returncode == 0, result.stderr
    assert result.stdout == lastbit.run(["check", "gemm", "a.npy", "b.npy", "--got", "d.npy", *flags]).stdout


def test_the_gpt2_example_on_random_weights(root, tmp_path):
    random = np.random.default_rng(1)
    shapes = {"wte.weight": (1200, 768), "wpe.weight": (128, 768), "h.0.attn.c_attn.weight": (768, 64)}
    shapes |= {"h.0.ln_1.weight": 768, "h.0.ln_1.bias": 768}
    save_file({key: random.standard_normal(shape, "f4") for key, shape in shapes.items()}, tmp_path / "model")
    result = run_example(root, "gpt2_layer.py", tmp_path / "model")
    assert result.returncode == 0, result.stderr
    errors = {(row[0], row[1]): float(row[2]) for row in map(str.split, result.stdout.splitlines()[3:])}
    assert errors["b200", "no"] < errors["h100", "no"] < errors["h100", "yes"] < 0.01


@pytest.mark.skipif(not os.environ.get("LASTBIT_DOWNLOAD"), reason="set LASTBIT_DOWNLOAD=1 to fetch GPT-2")
def test_the_gpt2_example_prints_what_its_page_shows(root):
    result = run_example(root, "gpt2_layer.py")
    assert result.returncode == 0, result.stderr
    assert f"```text\n{result.stdout}```" in (root / "docs" / "guides" / "gpt2.md").read_text()
