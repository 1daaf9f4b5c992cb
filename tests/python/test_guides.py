"""Follows the guides as a reader would, against an installed lastbit.

A block that starts with a comment naming a file is saved under that name, and an `sh` block is run. It must
succeed unless it says `# fails`, and print the lines of a `text` block after it, where `...` skips some.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def environment(release_build, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", release_build, "--prefix", prefix], check=True, capture_output=True)
    path = os.pathsep.join([str(prefix / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PATH": path, "CMAKE_PREFIX_PATH": str(prefix), "PYTHONDONTWRITEBYTECODE": "1"}


GUIDES = ["vendor-kernel", "golden-output", "without-nvcc", "read-a-report", "property-tests"]


@pytest.mark.parametrize(
    "page",
    [
        "python.md",
        "check-quantize.md",
        "diagnosis-elementwise.md",
        "probing.md",
        *(f"guides/{name}.md" for name in GUIDES),
    ],
)
def test_the_commands_give_what_the_page_shows(root, environment, tmp_path, page):
    follow((root / "docs" / page).read_text(), environment, tmp_path)


def test_the_guide_to_inference_layers_holds_on_real_weights(root, environment, tmp_path):
    try:
        huggingface_hub.hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors")
    except OSError as error:
        pytest.skip(f"NOT CHECKED ON A REAL MODEL: {error}")
    follow((root / "docs" / "guides" / "inference-layers.md").read_text(), environment, tmp_path)


def section(page, heading):
    return page.read_text().partition(f"## {heading}")[2].partition("\n## ")[0]


@pytest.mark.parametrize(
    ("page", "heading"),
    [("README.md", "Run a kernel"), ("docs/guides/without-a-gpu.md", "A Triton kernel")],
)
def test_the_triton_kernels_run_as_shown(root, environment, tmp_path, optional, page, heading):
    optional("torch")
    optional("triton")
    follow(section(root / page, heading), environment, tmp_path)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="THE GUIDE'S CUDA KERNEL WAS NOT RUN: there is no nvcc")
def test_the_cuda_kernel_runs_as_shown(root, environment, tmp_path):
    follow(section(root / "docs/guides/without-a-gpu.md", "A CUDA kernel"), environment, tmp_path)


def follow(page, environment, tmp_path):
    output, compared = None, 0
    for language, text in BLOCK.findall(page):
        if name := re.match(r"(?:#|//) (\w+\.\w+)\n", text):
            (tmp_path / name[1]).write_text(text)
        elif language == "sh":
            result = subprocess.run(
                ["bash", "-ec", text], cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert result.returncode == ("# fails" in text), text + result.stdout + result.stderr
            output = result.stdout
        elif language == "text":
            pattern = ".*?".join(re.escape(" ".join(part.split())) for part in text.split("..."))
            assert re.search(pattern, " ".join(output.split())), output
            compared += 1
    assert compared > 0
