#pragma once

#include "sfu/instruction.hpp"

namespace lastbit::sfu {

/// element(), for a row that has a routine.
[[nodiscard]] std::uint64_t intrinsic_element(const Instruction& intrinsic, std::uint64_t a, std::uint64_t b);

}  // namespace lastbit::sfu
