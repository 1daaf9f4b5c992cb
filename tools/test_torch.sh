#!/usr/bin/env bash
# Runs the Python tests that need PyTorch, torchao, Triton, mmasim or mmaemu. Run tools/test.sh, which skips them, first.
# PyTorch comes from conda-forge, since PyPI's brings gigabytes of CUDA. Takes options for pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ ! -x build/torch/bin/python ]]; then
  command -v micromamba >/dev/null || { echo "This needs micromamba; install it and try again." >&2; exit 2; }
  # The module that tools/test.sh built loads only into the same version of Python.
  version=$(build/venv/bin/python -c 'import sys; print("%d.%d" % sys.version_info[:2])')
  micromamba create --quiet --yes --prefix "$PWD/build/torch" --override-channels --channel conda-forge \
    "python=$version" pytorch-cpu=2.13 pip setuptools
fi
install=(build/torch/bin/python -m pip install --quiet --disable-pip-version-check --root-user-action=ignore)
"${install[@]}" --requirement tests/requirements.txt
"${install[@]}" --no-deps mmasim==2.1.1 mmaemu==0.1.0 torchao==0.18.0 triton==3.6.0
LASTBIT_REQUIRE_TORCH=1 TORCH_EXTENSIONS_DIR=$PWD/build/torch/extensions \
  build/torch/bin/python -B -m pytest -q -rs tests/python/with_torch tests/capture/test_frameworks.py \
  tests/python/test_guides.py::test_the_triton_kernels_run_as_shown \
  tests/ops/test_cast_peers.py::test_the_torch_profile_equals_pytorch "$@"
