#pragma once

#include "kernel/reducer.hpp"
#include "kernel/tuned/kernels.hpp"

namespace lastbit::internal::tuned {

/// For a chain of f64 multiply-adds.
[[nodiscard]] Reducer double_reducer(const Instruction& instruction, const Kernels& kernels);

}  // namespace lastbit::internal::tuned
