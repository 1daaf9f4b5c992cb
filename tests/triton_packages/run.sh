#!/usr/bin/env bash
# Runs the Triton kernels of four packages on the executor. Run tools/test.sh and tools/test_torch.sh first.
# Takes the arguments of study.py.
set -euo pipefail
cd "$(dirname "$0")/../.."

[[ -x build/torch/bin/python ]] || { echo "This needs PyTorch; run tools/test_torch.sh first." >&2; exit 2; }
[[ -d build/triton-packages ]] || build/torch/bin/python -m pip install --quiet --no-deps \
  --target build/triton-packages --requirement tests/triton_packages/requirements.txt
PYTHONPATH=build/python:build/triton-packages build/torch/bin/python -B tests/triton_packages/study.py "$@"
