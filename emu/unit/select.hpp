#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "unit/unit.hpp"

namespace lastbit::internal {

/// What the block scales that a user gave say of the unit.
struct GivenScales {
  std::optional<Format> format{};  ///< Nothing for bare bit patterns.
  std::int64_t k = 0;
  std::int64_t count = 0;  ///< How many scales cover those k.
};

/// The unit that a user means. With no shape in `instruction`, it has its largest K. It is block-scaled if
/// `instruction` says so or `scales` are given.
/// Throws InputError, saying what the architecture does have, if there is none.
[[nodiscard]] Instruction select_instruction(std::string_view arch, std::string_view instruction,
                                             const Format& a, const Format& b,
                                             const std::optional<Format>& accumulator,
                                             const std::optional<GivenScales>& scales = {});

/// The stated format, else the one that the instruction spells, else nothing: the inputs then decide.
[[nodiscard]] std::optional<Format> stated_accumulator(std::string_view instruction,
                                                       const std::optional<Format>& stated);

}  // namespace lastbit::internal
