// Vector loops for the f32 and f64 forms.
#pragma once

#include "sfu/instruction.hpp"

namespace lastbit::sfu {

/// `bytes` must be a multiple of `kernel_step_bytes`. Needs the default floating-point state.
using Kernel = void (*)(const Instruction& instruction, const std::byte* a, const std::byte* b, std::byte* d,
                        std::int64_t bytes);

inline constexpr std::int64_t kernel_step_bytes = 256;

/// Null if this processor has no loop for the instruction.
[[nodiscard]] Kernel find_kernel(const Instruction& instruction);

}  // namespace lastbit::sfu
