#pragma once

#include <string>

#include "unit/unit.hpp"

namespace lastbit::internal {

/// A value for --instruction that selects this unit and this K again.
[[nodiscard]] std::string instruction_name(const Instruction& instruction);

/// The flags that select it: the architecture, the instruction and the three formats.
[[nodiscard]] std::string instruction_flags(const Instruction& instruction);

}  // namespace lastbit::internal
