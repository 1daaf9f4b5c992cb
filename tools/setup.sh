# shellcheck shell=bash
# Sourced by quickstart.sh, test.sh and .ci/run: installs what is missing, and builds.

build_packages=(g++ cmake ninja-build libboost-dev libhwy-dev libfmt-dev libcli11-dev nlohmann-json3-dev
  libmpfr-dev libboost-context-dev zlib1g-dev)
test_packages=(libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev libopenblas-dev python3 python3-venv
  libeigen3-dev libonnx-testdata time python3-dev xz-utils)

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get. Install its equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Python packages go into build/venv, never into the system.
install_python_packages() {
  [[ -x build/venv/bin/pip ]] || python3 -m venv build/venv
  build/venv/bin/pip install --quiet --disable-pip-version-check --requirement "$1"
}

# Takes a preset, then any options for CMake.
build() {
  cmake --preset "$@" --log-level=WARNING >/dev/null
  cmake --build --preset "$1" --parallel "$(getconf _NPROCESSORS_ONLN)"
}
