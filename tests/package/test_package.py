import subprocess
from pathlib import Path


def test_an_outside_project_finds_the_installed_package(release_build, tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    subprocess.run(["cmake", "--install", release_build, "--prefix", prefix], check=True)
    source = Path(__file__).parent
    subprocess.run(
        ["cmake", "-G", "Ninja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}"], check=True
    )
    subprocess.run(["cmake", "--build", build], check=True)
    assert subprocess.check_output([build / "consumer"], text=True) == "200704 exact 10\n"
    assert subprocess.check_output([prefix / "bin" / "lastbit", "--version"], text=True).startswith(
        "lastbit "
    )
