#!/usr/bin/env bash
# Runs two of CUTLASS's GEMMs on the executor, and compares them with `gemm`. Needs nvcc, and tools/test.sh's build.
# CUTLASS's headers come from PyPI, unless CUTLASS_INCLUDE names a folder of them.
set -euo pipefail
cd "$(dirname "$0")/../.."

build=${LASTBIT_BUILD:-build}
out=$build/cutlass
headers=${CUTLASS_INCLUDE:-$out/cutlass_library/source/include}
[[ -d $headers ]] || build/venv/bin/python -m pip install --quiet --no-deps --target "$out" nvidia-cutlass==4.2.0.0
mkdir -p "$out"

# One pass gives both the host's code and the PTX.
for arch in 80 90a; do
  name=sm${arch%a}
  nvcc -std=c++20 --expt-relaxed-constexpr -DNDEBUG -lineinfo -arch="compute_$arch" -code="compute_$arch" \
    --keep --keep-dir "$out" -Iinclude -isystem "$headers" -c "tests/cutlass/$name.cu" -o "$out/$name.o"
done
c++ -std=c++20 -O1 -Iinclude -c tests/cutlass/study.cpp -o "$out/study.o"
nvcc "$out"/{study,sm80,sm90}.o "$build/emu/liblastbit.a" -lfmt -lhwy -lmpfr -lz -o "$out/study"
"$out/study" "$out"/{sm80,sm90}.ptx
