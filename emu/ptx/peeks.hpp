// A kernel may read a word with a plain load, and then update it with an atomic that depends on what it saw.
// The loop around `atomicCAS` in CUDA's manual does, and so does the lock in Triton's tutorial of layer norm.
// Other threads' atomics may come in between, which the kernel expects, so such a load counts as atomic too.
#pragma once

#include "ptx/program.hpp"

namespace lastbit::ptx {

/// Sets `Instruction::peeks`.
void mark_peeks(Program& program);

}  // namespace lastbit::ptx
