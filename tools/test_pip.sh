#!/usr/bin/env bash
# Installs the last commit with pip, from a wheel and from a git URL, each into a new environment outside the
# checkout, and runs the package and the command there. It builds the library twice, so CI leaves it out.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/setup.sh
install_packages "${build_packages[@]}" git python3 python3-dev python3-venv
unset PYTHONPATH

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git clone --quiet . "$scratch/lastbit"
cd "$scratch"
export PIP_DISABLE_PIP_VERSION_CHECK=1

cat >job.py <<'END'
import importlib.util, pathlib, sys
import lastbit

package = pathlib.Path(lastbit.__file__).parent
assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists() and (package / "_core.pyi").exists()
assert "Benjamin Carleton" in (package / "NOTICES.txt").read_text()
assert importlib.util.find_spec("torch") is None
a, b = lastbit.generate_gemm("bf16", (64, 64, 512), pattern="normal")
d = lastbit.gemm(a, b, arch="h100")
assert lastbit.check_gemm(a, b, -d, arch="h100").verdict == "wrong"
for name, array in {"a": a, "b": b, "d": d}.items():
    lastbit.save(f"{name}.safetensors", array)
END

# Takes the name of the environment, then what to install.
install_and_run() {
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet "$2"
  "$1/bin/python" job.py
  "$1/bin/lastbit" check gemm a.safetensors b.safetensors --got d.safetensors --arch h100 >/dev/null
  rm ./*.safetensors
  echo "== $("$1/bin/lastbit" --version) works $1"
}

install_and_run from-git "git+file://$scratch/lastbit"
from-git/bin/pip wheel --quiet --no-deps --wheel-dir wheels ./lastbit
rm -rf lastbit
install_and_run from-a-wheel wheels/lastbit-*.whl
