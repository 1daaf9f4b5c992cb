#pragma once

#include "ptx/run/machine.hpp"

namespace lastbit::ptx {

/// Runs the warp until all its lanes wait, or it has had a long turn.
void run_warp(Warp& warp);

}  // namespace lastbit::ptx
