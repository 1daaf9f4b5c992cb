// IEEE 754 addition and multiplication of decoded numbers, ready for one rounding by encode().
#pragma once

#include <bit>
#include <utility>

#include "lastbit/rounding.hpp"

namespace lastbit::internal {

/// Exact, for significands of up to 32 bits each. The product is not normalised.
constexpr Number multiply(const Number& x, const Number& y) {
  const bool negative = x.negative != y.negative;
  if (x.is_finite() && y.is_finite()) {
    return {.negative = negative,
            .exponent = x.exponent + y.exponent,
            .significand = x.significand * y.significand};
  }
  const bool invalid = x.is_nan() || y.is_nan() || x.is_zero() || y.is_zero();
  return {.kind = invalid ? Number::Kind::nan : Number::Kind::infinite, .negative = negative};
}

/// For significands of up to 53 bits. What does not fit is kept as one sticky bit, far enough down that
/// rounding the result equals rounding the true sum. An exact cancellation gives +0.
constexpr Number add(Number x, Number y) {
  if (x.is_nan() || y.is_nan() || (x.is_infinite() && y.is_infinite() && x.negative != y.negative)) {
    return {.kind = Number::Kind::nan};
  }
  if (x.is_zero() && y.is_zero()) return {.negative = x.negative && y.negative};
  if (x.is_infinite() || y.is_zero()) return x;
  if (y.is_infinite() || x.is_zero()) return y;

  for (Number* number : {&x, &y}) {
    const int shift = std::countl_zero(number->significand) - 1;  // One bit is left for the carry.
    number->significand <<= shift;
    number->exponent -= shift;
  }
  if (std::pair(x.exponent, x.significand) < std::pair(y.exponent, y.significand)) std::swap(x, y);
  const int gap = std::min(x.exponent - y.exponent, 63);
  const bool sticky = (y.significand & detail::low_bits(gap)) != 0;
  const std::uint64_t aligned = (y.significand >> gap) | std::uint64_t{sticky};
  x.significand = x.negative == y.negative ? x.significand + aligned : x.significand - aligned;
  return x.significand == 0 ? Number{} : x;
}

}  // namespace lastbit::internal
