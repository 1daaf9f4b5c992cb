// A second statement of the elementwise operations, in Boost.Multiprecision integers. It reads the fields of
// a format and shares nothing else with the library: it rounds by searching the codes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "lastbit/rounding.hpp"

namespace lastbit::test {

using OperandCodes = std::array<std::uint64_t, 3>;

/// Where a true result lies among the values of a format. It serves every rounding mode.
struct Placed {
  enum class Kind : std::uint8_t { finite, infinite, nan, cancelled, truth };
  enum class Rest : std::uint8_t { none, below_half, half, above_half };

  Kind kind = Kind::finite;
  bool negative = false;
  std::uint64_t magnitude = 0;  ///< Of the last code that is no larger. A truth value is 0 or 1.
  Rest rest = Rest::none;
  bool is_zero = false;
};

[[nodiscard]] Placed judge_float_op(std::string_view name, const Format& format, const OperandCodes& codes);

/// Nothing if the result is a NaN that the format lacks.
[[nodiscard]] std::optional<std::uint64_t> judge_rounding(const Placed& placed, const Format& format,
                                                          Rounding mode, Overflow policy);

/// Shift counts are unsigned, and clamped.
[[nodiscard]] std::uint64_t judge_integer_op(std::string_view name, const Format& format,
                                             const OperandCodes& codes, bool saturate);

}  // namespace lastbit::test
