#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test. Takes a preset (release, sanitizers), then options for CMake.
set -euo pipefail
[[ -z ${LASTBIT_DATA:-} ]] || LASTBIT_DATA=$(realpath -m "$LASTBIT_DATA")
cd "$(dirname "$0")/.."
source tools/setup.sh

preset=${1:-release}
install_packages "${build_packages[@]}" "${test_packages[@]}"
install_python_packages tests/requirements.txt
options=(-DLASTBIT_BUILD_TESTS=ON "-DPython3_EXECUTABLE=$PWD/build/venv/bin/python")
[[ $preset != release ]] || options+=(-DLASTBIT_BUILD_BENCH=ON -DLASTBIT_BUILD_PYTHON=ON)
build "$preset" "${options[@]}" "${@:2}"
ctest --preset "$preset" --parallel "$(getconf _NPROCESSORS_ONLN)" --no-tests=error

# CTest shows the output of failures alone, and a file that skips some of its tests still passes.
folder=build
[[ $preset == release ]] || folder=build-$preset
if skipped=$(grep -E '^(SKIPPED \[|\[  SKIPPED \] \w+\.\w+$)' "$folder/Testing/Temporary/LastTest.log"); then
  printf '\nSkipped, and why:\n%s\n' "$skipped"
fi

data=${LASTBIT_DATA:-../shared}
if [[ ! -d $data/recordings ]]; then
  printf '\n%s\n' "*** SKIPPED: the tests that replay other people's GPU recordings, since $data/recordings is missing.
*** Set LASTBIT_DATA to the folder that holds recordings/. docs/recordings.md says where they come from."
fi
