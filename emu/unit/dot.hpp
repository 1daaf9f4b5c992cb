#pragma once

#include <cstdint>
#include <span>

#include "lastbit/rounding.hpp"
#include "unit/unit.hpp"

namespace lastbit::internal {

/// c + sum of a[k] * b[k], as a chain of the instruction over ascending k; the last is padded with zeros.
/// The operands come from decode() in the unit's formats. `c` and the result are accumulator codes.
[[nodiscard]] std::uint64_t run_chain(const Instruction& instruction, std::span<const Number> a,
                                      std::span<const Number> b, std::uint64_t c);

}  // namespace lastbit::internal
