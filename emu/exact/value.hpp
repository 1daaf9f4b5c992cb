#pragma once

#include <bit>
#include <limits>

#include "lastbit/rounding.hpp"

namespace lastbit::internal {

/// For exponents of normal doubles.
constexpr double two_to(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

/// For a number decoded from f64 or a narrower format. Quicker than to_double(), and apart from encode().
constexpr double value_of(const Number& number) {
  if (number.is_nan()) return std::numeric_limits<double>::quiet_NaN();
  const int half =
      number.exponent / 2;  // The exponent of a subnormal double's last place is not a normal one.
  const double magnitude = number.is_infinite() ? std::numeric_limits<double>::infinity()
                                                : static_cast<double>(number.significand) * two_to(half) *
                                                      two_to(number.exponent - half);
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(magnitude) |
                               (std::uint64_t{number.negative} << 63));
}

/// What a value can weigh in a unit's alignment: a subnormal counts as the smallest normal number.
/// Zeros, infinities and NaNs weigh nothing.
constexpr double weight_of(const Number& number, const Format& format) {
  if (!number.is_finite() || number.is_zero()) return 0;
  const std::uint64_t hidden = format.is_float() ? std::uint64_t{1} << format.fraction_bits : 0;
  const std::uint64_t significand = std::max(number.significand, hidden);
  return value_of({.exponent = number.exponent, .significand = significand});
}

}  // namespace lastbit::internal
