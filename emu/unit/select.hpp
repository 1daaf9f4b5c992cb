#pragma once

#include <optional>
#include <string_view>

#include "unit/unit.hpp"

namespace lastbit::internal {

/// The unit that a user means. With no shape in `instruction`, it has its largest K.
/// Throws InputError, saying what the architecture does have, if there is none.
[[nodiscard]] Instruction select_instruction(std::string_view arch, std::string_view instruction,
                                             const Format& a, const Format& b,
                                             const std::optional<Format>& accumulator);

/// The stated format, else the one that the instruction spells, else f32.
[[nodiscard]] Format accumulator_format(std::string_view instruction, const std::optional<Format>& stated);

}  // namespace lastbit::internal
