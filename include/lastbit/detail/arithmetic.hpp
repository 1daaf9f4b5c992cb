// Not part of the interface: IEEE 754 arithmetic on decoded numbers, shared by op() and the value types.
//
// Nothing here rounds. A result is exact, or has at least 62 bits of which the last is sticky, so that
// encode() gives what rounding the true value would give, in every mode.
#pragma once

#include <algorithm>
#include <bit>
#include <compare>
#include <cstdint>
#include <string_view>
#include <utility>

#include "lastbit/rounding.hpp"

namespace lastbit::detail::arithmetic {

__extension__ using Wide = unsigned __int128;

inline constexpr Number not_a_number{.kind = Number::Kind::nan};
inline constexpr Number one{.significand = 1};

constexpr Number infinity(bool negative) { return {.kind = Number::Kind::infinite, .negative = negative}; }

constexpr Number with_sign(Number x, bool negative) {
  x.negative = negative;
  return x;
}

constexpr Number negated(const Number& x) { return with_sign(x, !x.negative); }

constexpr int width_of(Wide x) {
  const auto high = static_cast<std::uint64_t>(x >> 64);
  return high != 0 ? 128 - std::countl_zero(high) : 64 - std::countl_zero(static_cast<std::uint64_t>(x));
}

constexpr Wide shift_right_sticky(Wide x, int count) {
  count = std::min(count, 127);
  return (x >> count) | Wide{(x >> count) << count != x};
}

// A finite value with room for a whole product.
struct Unrounded {
  bool negative = false;
  int exponent = 0;
  Wide significand = 0;

  [[nodiscard]] constexpr Unrounded widened_to(int width) const {
    const int shift = width - width_of(significand);
    return {.negative = negative, .exponent = exponent - shift, .significand = significand << shift};
  }

  [[nodiscard]] constexpr Number narrowed() const {
    const int shift = std::max(width_of(significand) - 64, 0);
    return {.negative = negative,
            .exponent = exponent + shift,
            .significand = static_cast<std::uint64_t>(shift_right_sticky(significand, shift))};
  }
};

constexpr Unrounded unrounded(const Number& x) {
  return {.negative = x.negative, .exponent = x.exponent, .significand = x.significand};
}

constexpr Unrounded whole_product(const Number& x, const Number& y) {
  return {.negative = x.negative != y.negative,
          .exponent = x.exponent + y.exponent,
          .significand = Wide{x.significand} * y.significand};
}

constexpr Number product(const Number& x, const Number& y) {
  if (x.is_finite() && y.is_finite()) return whole_product(x, y).narrowed();
  if (x.is_nan() || y.is_nan() || x.is_zero() || y.is_zero()) return not_a_number;
  return infinity(x.negative != y.negative);
}

// x * y + z, for a product of up to 120 bits. The mode gives the sign of an exact cancellation.
constexpr Number fused(const Number& x, const Number& y, const Number& z, Rounding mode) {
  if (!x.is_finite() || !y.is_finite()) {
    const Number special = product(x, y);
    return z.is_nan() || (z.is_infinite() && z.negative != special.negative) ? not_a_number : special;
  }
  if (!z.is_finite()) return z;
  Unrounded large = whole_product(x, y);
  const Number cancelled{.negative = mode == Rounding::down};
  if (large.significand == 0) return z.is_zero() && z.negative != large.negative ? cancelled : z;
  if (z.is_zero()) return large.narrowed();

  large = large.widened_to(127);  // One bit is left for the carry.
  Unrounded small = unrounded(z).widened_to(127);
  if (std::pair(large.exponent, large.significand) < std::pair(small.exponent, small.significand)) {
    std::swap(large, small);
  }
  const Wide aligned = shift_right_sticky(small.significand, large.exponent - small.exponent);
  large.significand += large.negative == small.negative ? aligned : -aligned;
  return large.significand == 0 ? cancelled : large.narrowed();
}

constexpr Number sum(const Number& x, const Number& y, Rounding mode) { return fused(x, one, y, mode); }

constexpr Number quotient(const Number& x, const Number& y) {
  const bool negative = x.negative != y.negative;
  if (x.is_nan() || y.is_nan() || (x.is_infinite() && y.is_infinite()) || (x.is_zero() && y.is_zero())) {
    return not_a_number;
  }
  if (x.is_infinite() || y.is_zero()) return infinity(negative);
  if (x.is_zero() || y.is_infinite()) return {.negative = negative};
  const Unrounded top = unrounded(x).widened_to(127);
  const Unrounded bottom = unrounded(y).widened_to(64);
  const Wide whole = top.significand / bottom.significand;
  return {
      .negative = negative,
      .exponent = top.exponent - bottom.exponent,
      .significand = static_cast<std::uint64_t>(whole | Wide{whole * bottom.significand != top.significand})};
}

constexpr Number square_root(const Number& x) {
  if (x.is_zero()) return x;
  if (x.is_nan() || x.negative) return not_a_number;
  if (x.is_infinite()) return x;
  Unrounded square = unrounded(x).widened_to(125);
  if (square.exponent % 2 != 0) square = square.widened_to(126);
  // Newton's steps fall from above, and stop at the floor of the root.
  Wide root = Wide{1} << 63;
  while (true) {
    const Wide next = (root + square.significand / root) / 2;
    if (next >= root) break;
    root = next;
  }
  return {.exponent = square.exponent / 2,
          .significand = static_cast<std::uint64_t>(root | Wide{root * root != square.significand})};
}

// x - n * y, where n is x / y truncated, or else rounded to nearest even. Always exact.
constexpr Number remainder(const Number& x, const Number& y, bool to_nearest) {
  if (!x.is_finite() || y.is_nan() || y.is_zero()) return not_a_number;
  if (x.is_zero() || y.is_infinite()) return x;
  Unrounded rest = unrounded(x).widened_to(60);
  const Unrounded divisor = unrounded(y).widened_to(60);
  if (rest.exponent < divisor.exponent - 1) return x;
  // Count in half places of the divisor, and reduce by twice the divisor, which keeps the parity of n.
  const Wide step = divisor.significand << 1;
  while (rest.exponent >= divisor.exponent) {
    const int shift = std::min(rest.exponent - divisor.exponent + 1, 64);
    rest.significand = (rest.significand << shift) % (2 * step);
    rest.exponent -= shift;
  }
  const bool odd = rest.significand >= step;
  if (odd) rest.significand -= step;
  if (to_nearest && 2 * rest.significand + Wide{odd} > step) {
    rest.significand = step - rest.significand;
    rest.negative = !rest.negative;
  }
  return rest.narrowed();
}

// The whole number that the mode picks. A zero keeps the sign.
constexpr Number integral(const Number& x, Rounding mode) {
  if (!x.is_finite() || x.exponent >= 0) return x;
  const Wide fixed = shift_right_sticky(Wide{x.significand} << 64, -x.exponent);
  const auto whole = static_cast<std::uint64_t>(fixed >> 64);
  const bool up = rounds_up(static_cast<std::uint64_t>(fixed), (whole & 1) != 0, x.negative, mode);
  return {.negative = x.negative, .significand = whole + std::uint64_t{up}};
}

constexpr std::partial_ordering order(const Number& x, const Number& y) {
  if (x.is_nan() || y.is_nan()) return std::partial_ordering::unordered;
  const auto sign = [](const Number& n) { return n.is_zero() ? 0 : n.negative ? -1 : 1; };
  if (sign(x) != sign(y) || x.is_zero()) return sign(x) <=> sign(y);
  const auto size = [](const Number& n) {
    if (n.is_infinite()) return std::pair(INT32_MAX, std::uint64_t{0});
    const int shift = std::countl_zero(n.significand);
    return std::pair(n.exponent - shift, n.significand << shift);
  };
  return x.negative ? size(y) <=> size(x) : size(x) <=> size(y);
}

// The larger or the smaller, with -0 below +0. A lone NaN is ignored.
constexpr Number extreme(const Number& x, const Number& y, bool larger) {
  if (x.is_nan() || y.is_nan()) return x.is_nan() ? y : x;
  const bool x_is_smaller = x.negative != y.negative ? x.negative : std::is_lt(order(x, y));
  return x_is_smaller == larger ? y : x;
}

// exp, sin or another function that op() knows by this name. Defined in the library, by way of MPFR.
[[nodiscard]] Number real_function(std::string_view name, const Number& x, const Number& y);

}  // namespace lastbit::detail::arithmetic
