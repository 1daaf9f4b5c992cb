// A judge of conversions that shares nothing with the library: formats come from their standards' tables,
// values are Boost.Multiprecision numbers, and a result is one of the two codes between which the input lies.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lastbit/rounding.hpp"

namespace lastbit::test {

/// A magnitude is a code without its sign, and counts up through the values.
struct JudgedFormat {
  std::string name;
  int width;
  bool is_signed;
  int fraction_bits;  ///< Negative for an integer.
  int bias;
  std::uint64_t largest;  ///< A magnitude. Any infinity is the next one.
  bool has_infinity = false;
  std::optional<std::uint64_t> nan{};
  bool has_negative_zero = false;
  bool has_zero = true;
  int padding = 0;
};

[[nodiscard]] const std::vector<JudgedFormat>& judged_formats();
[[nodiscard]] const JudgedFormat& judged_format(std::string_view name);

/// Where an input lies among the values of a format.
struct Place {
  enum class Kind : std::uint8_t { exact, below_half, half, above_half, beyond, infinite, nan };

  Kind kind = Kind::exact;
  bool negative = false;
  std::uint64_t below = 0;  ///< The magnitude at or below it. `beyond` is a whole step or more past the last.

  friend bool operator==(const Place&, const Place&) = default;
};

[[nodiscard]] Place place_of(std::uint64_t code, const JudgedFormat& from, const JudgedFormat& to);

/// Nothing for a NaN that the format lacks.
[[nodiscard]] std::optional<std::uint64_t> judged_code(const Place& place, const JudgedFormat& to,
                                                       Rounding mode, Overflow policy);

inline constexpr std::array deterministic_modes{
    Rounding::nearest_even, Rounding::nearest_away, Rounding::nearest_zero, Rounding::toward_zero,
    Rounding::up,           Rounding::down,         Rounding::to_odd};

}  // namespace lastbit::test
