import json
import os
import subprocess
from pathlib import Path
from shutil import copytree

import pytest


def build_and_run_consumer(folder, *options):
    source, build = copytree(Path(__file__).parent, folder / "source"), folder / "build"
    subprocess.run(["cmake", "-G", "Ninja", "-S", source, "-B", build, *options], check=True)
    subprocess.run(["cmake", "--build", build, "--parallel", str(os.cpu_count())], check=True)
    assert subprocess.check_output([build / "consumer"], cwd=folder, text=True) == "200704 exact 10\n"
    assert subprocess.check_output([build / "kernel"], text=True) == "16\n"
    return build


def test_an_outside_project_finds_the_installed_package(release_build, tmp_path):
    prefix = tmp_path / "prefix"
    subprocess.run(["cmake", "--install", release_build, "--prefix", prefix], check=True)
    build_and_run_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert "Benjamin Carleton" in (prefix / "share/doc/lastbit/NOTICES.txt").read_text()
    assert subprocess.check_output([prefix / "bin" / "lastbit", "--version"], text=True).startswith(
        "lastbit "
    )


@pytest.mark.skipif(
    "LASTBIT_SLOW" not in os.environ, reason="it builds the library again; `.ci/run clang` runs it"
)
def test_an_outside_project_fetches_the_last_commit(root, tmp_path):
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=root, text=True).strip()
    build = build_and_run_consumer(
        tmp_path,
        f"-DLASTBIT_URL={root.as_uri()}",
        f"-DLASTBIT_TAG={commit}",
        "-DCMAKE_CXX_FLAGS=-ffast-math",
        "-DLASTBIT_WERROR=ON",
        "-DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
    )
    commands = json.loads((build / "compile_commands.json").read_text())
    library = [set(entry["command"].split()) for entry in commands if "/lastbit.dir/" in entry["command"]]
    (consumer,) = (entry["command"].split() for entry in commands if entry["file"].endswith("consumer.cpp"))
    # lastbit is optimised and exact whatever its parent asks for, and leaves the parent's flags alone.
    own = {"-O2", "-fno-fast-math", "-Wshadow"}
    assert library
    assert all(own <= flags for flags in library)
    assert not own & set(consumer)
