// How values that must not be used pass through a warp's instructions, once it has any.
#pragma once

#include "ptx/run/machine.hpp"

namespace lastbit::ptx {

/// Runs the handler, and passes on the taints of its operands.
[[nodiscard]] Mask run_tainted(Warp& warp, const Instruction& instruction, Mask active);

/// Faults if a tainted guard decides whether something happens outside the thread's registers.
void check_guard(Warp& warp, const Instruction& instruction, Mask lanes);

}  // namespace lastbit::ptx
