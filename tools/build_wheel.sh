#!/usr/bin/env bash
# Leaves in dist/ a manylinux wheel that carries its libraries and their notices. Takes the interpreters to build
# for, python3 by default. A wheel for Python 3.12 or later has the stable ABI, and serves every later version too.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/setup.sh
install_packages "${build_packages[@]}" python3 python3-dev python3-venv
unset PYTHONPATH

# Header-only libraries are compiled in, so auditwheel does not see them.
header_packages=("libboost$(dpkg-query -W -f '${Version}' libboost-dev | cut -d. -f1,2)-dev" libcli11-dev nlohmann-json3-dev)

# Takes a Debian package and a folder, and copies its notice with the licences that it refers to.
copy_notice() {
  local notice=/usr/share/doc/$1/copyright licence
  [[ -f $notice ]] || { echo "$notice is missing, and the wheel may not ship $1 without it." >&2; exit 2; }
  cp "$notice" "$2/$1.txt"
  for licence in /usr/share/common-licenses/*; do
    if grep -qE "$licence([^-.0-9]|\.?$|\. )" "$notice"; then cp "$licence" "$2/${licence##*/}.txt"; fi
  done
  dpkg-query -W -f '${Package}: apt-get source ${source:Package}=${source:Version}\n' "$1" >>"$2/README.txt"
}

# Takes an unpacked wheel and the environment that built it.
add_notices() {
  local notices=$1/lastbit/notices library original package
  mkdir "$notices"
  cat >"$notices/README.txt" <<'END'
This wheel holds code from the libraries whose notices are in this folder. ../NOTICES.txt has those of the
special-function coefficients. The shared libraries are in lastbit.libs, where you may replace them with your own builds.
nanobind, which includes robin-map, is from PyPI. The others are Debian's, and these commands fetch their sources:

END
  for library in "$1"/lastbit.libs/*; do
    original=$(basename "$library" | sed -E 's/-[0-9a-f]{8}\././')
    package=$(dpkg-query -S "*/$original" | head -1 | cut -d: -f1)
    copy_notice "$package" "$notices"
  done
  for package in "${header_packages[@]}"; do copy_notice "$package" "$notices"; done
  cp "$(find "$2/" -path '*/nanobind-*.dist-info/*' -name LICENSE)" "$notices/nanobind.txt"
  sed '/\*\//q' "$(find "$2/" -name robin_map.h)" >"$notices/robin-map.txt"
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p dist
for python in "${@:-python3}"; do
  work=$PWD/build-wheel-$("$python" -c 'import sys; print(sys.implementation.cache_tag)')
  [[ -x $work/venv/bin/pip ]] || "$python" -m venv "$work/venv"
  (
    export PATH=$work/venv/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1
    pip install --quiet 'scikit-build-core>=1.0' 'nanobind>=3.0,<4' auditwheel patchelf wheel
    pip wheel --quiet --no-deps --no-build-isolation --config-settings "build-dir=$work" --wheel-dir "$scratch/built" .
    auditwheel repair --wheel-dir "$scratch/repaired" "$scratch"/built/*.whl
    wheel unpack --dest "$scratch/unpacked" "$scratch"/repaired/*.whl
    add_notices "$scratch"/unpacked/* "$work/venv"
    wheel pack --dest-dir dist "$scratch"/unpacked/*
  )
  rm -rf "${scratch:?}"/*
done
