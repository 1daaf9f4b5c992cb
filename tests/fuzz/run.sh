#!/usr/bin/env bash
# Fuzzes the readers of files and of PTX. Takes the seconds for each, then any of: npy npz safetensors pt bin hex csv
# ptx_parser ptx_decoder. The last needs the library that tools/test.sh builds.
# An input that breaks a reader is left in build-fuzz/, and the script fails.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tools/setup.sh

seconds=${1:-600}
readers=("${@:2}")
((${#readers[@]} > 0)) || readers=(npy npz safetensors pt bin hex csv ptx_parser ptx_decoder)

install_packages "${build_packages[@]}" python3-venv clang-19 libclang-rt-19-dev
install_python_packages tests/requirements.txt
cmake -S tests/fuzz -B build-fuzz -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-19 >/dev/null
cmake --build build-fuzz --parallel "$(getconf _NPROCESSORS_ONLN)" --target "${readers[@]/#/fuzz_}"
PYTHONPATH=tests/io build/venv/bin/python -B tests/fuzz/seeds.py build-fuzz/corpus
for reader in ptx_parser ptx_decoder; do
  build/venv/bin/python -B tests/fuzz/ptx_seeds.py "build-fuzz/corpus/$reader" tests "${TRITON_CACHE_DIR:-$HOME/.triton/cache}"
done

for reader in "${readers[@]}"; do
  time "build-fuzz/fuzz_$reader" "build-fuzz/corpus/$reader" -max_total_time="$seconds" -max_len=8192 -timeout=25 \
    -artifact_prefix="build-fuzz/$reader-" -print_final_stats=1
done
