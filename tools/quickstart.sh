#!/usr/bin/env bash
# Installs what is missing, builds build/bin/lastbit, and runs its demo.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/setup.sh

install_packages "${build_packages[@]}"
build release
echo
build/bin/lastbit demo
