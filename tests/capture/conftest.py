"""The input generator, and a capture with a stand-in for the GPU."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import CASES
from stand_in import StandIn

# isort: split
import capture
import ptx
import toolchain


@pytest.fixture(scope="module")
def generator(tmp_path_factory, release_build):
    """Built as on a machine without nvcc."""
    programs = tmp_path_factory.mktemp("bin")
    for name in ("cmake", "make", "ninja", "c++", "as", "ld", "uname"):
        if found := shutil.which(name):
            (programs / name).symlink_to(found)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(programs))
        patch.setenv("CUDA_HOME", "/nowhere")
        return toolchain.build_parts(tmp_path_factory.mktemp("build"), ["sm_90a"], ["inputs", "kernels"])


@pytest.fixture
def run(lastbit, generator, monkeypatch):
    """Captures into `out/`, and gives each case's entry in the manifest."""
    monkeypatch.setattr(capture, "build_parts", lambda *_: generator)
    monkeypatch.setattr(toolchain.Build, "ptxas", lambda _: None)
    monkeypatch.setattr(
        ptx.Assembler, "assemble", lambda _, kernels: next(iter(kernels.values())).text("run").encode()
    )
    monkeypatch.setattr(ptx.Assembler, "describe", lambda _: "none")

    def run(cases, *words, device=StandIn, sm=90, status=0):
        lines = [json.dumps(CASES[case].fields if isinstance(case, str) else case) for case in cases]
        Path("suite.jsonl").write_text("\n".join(lines))
        words = ["--suite", "suite.jsonl", "-o", "out.tar.xz", *words]
        assert capture.main(words, lambda: device(lastbit.path, sm)) == status
        subprocess.run(["tar", "xf", "out.tar.xz"], check=True)
        return {case["name"]: case for case in json.loads(Path("out/manifest.json").read_text())["cases"]}

    return run
