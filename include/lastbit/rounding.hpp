// Codes to numbers and back. encode() is the one place where lastbit rounds; it uses integers only.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string_view>

#include "lastbit/error.hpp"
#include "lastbit/format.hpp"

namespace lastbit {

enum class Rounding : std::uint8_t {
  nearest_even,
  nearest_away,
  nearest_zero,
  toward_zero,
  up,
  down,
  to_odd
};

/// What a value beyond the largest finite one becomes.
enum class Overflow : std::uint8_t {
  nonfinite,  ///< Infinity, else NaN, where IEEE 754 directs it for the mode. A format with neither
              ///< saturates.
  saturate,   ///< The largest finite value, even for an infinite input.
};

/// `rne`, `rna`, `rnz`, `rz`, `ru`, `rd` or `odd`.
[[nodiscard]] Rounding parse_rounding(std::string_view name);
/// `nonfinite` or `saturate`.
[[nodiscard]] Overflow parse_overflow(std::string_view name);
[[nodiscard]] std::string_view to_string(Rounding mode);
[[nodiscard]] std::string_view to_string(Overflow policy);

/// A value apart from any format. If finite, it is significand * 2^exponent, and need not be normalised.
struct Number {
  enum class Kind : std::uint8_t { finite, infinite, nan };

  Kind kind = Kind::finite;
  bool negative = false;
  int exponent = 0;
  std::uint64_t significand = 0;

  [[nodiscard]] constexpr bool is_finite() const { return kind == Kind::finite; }
  [[nodiscard]] constexpr bool is_infinite() const { return kind == Kind::infinite; }
  [[nodiscard]] constexpr bool is_nan() const { return kind == Kind::nan; }
  [[nodiscard]] constexpr bool is_zero() const { return is_finite() && significand == 0; }
};

struct Encoded {
  std::uint64_t code = 0;
  bool inexact = false;
  bool overflowed = false;  ///< The rounded value, given a wider exponent, exceeds the largest finite one.
};

// Not part of the interface: the constexpr functions below need these in the header.
namespace detail {

constexpr std::uint64_t low_bits(int count) {
  return count >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << count) - 1;
}

// A float code without its sign and padding. Magnitudes count up through the finite values.
constexpr std::uint64_t magnitude_of(std::uint64_t code, const Format& format) {
  return (code >> format.padding_bits) & low_bits(format.exponent_bits + format.fraction_bits);
}

constexpr std::uint64_t max_finite_magnitude(const Format& format) {
  const std::uint64_t top = low_bits(format.exponent_bits + format.fraction_bits);
  switch (format.specials) {
    case Specials::ieee: return top - (std::uint64_t{1} << format.fraction_bits);
    case Specials::nan_all_ones: return top - 1;
    case Specials::nan_negative_zero:
    case Specials::none: break;
  }
  return top;
}

constexpr std::uint64_t pack(bool negative, std::uint64_t magnitude, const Format& format) {
  const bool has_sign = negative && (magnitude != 0 || format.specials != Specials::nan_negative_zero);
  return (std::uint64_t{has_sign} << (format.bits() - 1)) | (magnitude << format.padding_bits);
}

// Whether dropping `lost` (in units of 2^-64 of the last kept place) raises the magnitude.
constexpr bool rounds_up(std::uint64_t lost, bool odd, bool negative, Rounding mode) {
  constexpr std::uint64_t half = std::uint64_t{1} << 63;
  switch (mode) {
    case Rounding::nearest_even: return lost > half - std::uint64_t{odd};
    case Rounding::nearest_away: return lost >= half;
    case Rounding::nearest_zero: return lost > half;
    case Rounding::toward_zero: return false;
    case Rounding::up: return lost != 0 && !negative;
    case Rounding::down: return lost != 0 && negative;
    case Rounding::to_odd: return lost != 0 && !odd;
  }
  return false;
}

}  // namespace detail

/// The NaN that lastbit writes: all ones but the sign, as NVIDIA GPUs do, or the format's only NaN.
constexpr std::uint64_t nan_code(const Format& format) {
  if (format.specials == Specials::none) throw InputError("the format has no NaN; replace the NaNs first");
  if (format.specials == Specials::nan_negative_zero) return std::uint64_t{1} << (format.bits() - 1);
  return detail::pack(false, detail::low_bits(format.exponent_bits + format.fraction_bits), format);
}

/// The value of a float code. A subnormal is not normalised, so `exponent + format.fraction_bits` is the
/// exponent by which matrix units align it.
constexpr Number decode(std::uint64_t code, const Format& format) {
  const bool negative = ((code >> (format.bits() - 1)) & 1) != 0;
  const std::uint64_t magnitude = detail::magnitude_of(code, format);
  const std::uint64_t largest = detail::max_finite_magnitude(format);
  if (magnitude > largest) {
    const bool infinite = format.specials == Specials::ieee && magnitude == largest + 1;
    return {.kind = infinite ? Number::Kind::infinite : Number::Kind::nan, .negative = negative};
  }
  if (format.specials == Specials::nan_negative_zero && negative && magnitude == 0) {
    return {.kind = Number::Kind::nan};
  }
  const int field = static_cast<int>(magnitude >> format.fraction_bits);
  const std::uint64_t hidden = std::uint64_t{field != 0} << format.fraction_bits;
  return {.negative = negative,
          .exponent = std::max(field, 1) - format.bias - format.fraction_bits,
          .significand = hidden | (magnitude & detail::low_bits(format.fraction_bits))};
}

/// Rounds once to a float format. Throws InputError for a NaN if the format has none.
constexpr Encoded encode(const Number& number, const Format& format, Rounding mode = Rounding::nearest_even,
                         Overflow policy = Overflow::nonfinite) {
  if (number.is_nan()) return {.code = nan_code(format)};
  if (number.is_zero()) return {.code = detail::pack(number.negative, 0, format)};

  const std::uint64_t largest = detail::max_finite_magnitude(format);
  const auto beyond_range = [&](bool leaves_range) -> std::uint64_t {
    if (!leaves_range || policy == Overflow::saturate || format.specials == Specials::none) {
      return detail::pack(number.negative, largest, format);
    }
    if (format.specials != Specials::ieee) return nan_code(format);
    return detail::pack(number.negative, largest + 1, format);
  };
  if (number.is_infinite()) {
    const bool kept = format.specials == Specials::ieee && policy == Overflow::nonfinite;
    return {.code = beyond_range(true), .inexact = !kept, .overflowed = !kept};
  }

  const int lead = number.exponent + static_cast<int>(std::bit_width(number.significand)) - 1;
  const int binade = std::max(lead, format.min_exponent()) - format.min_exponent();
  const int drop = binade + format.min_exponent() - format.fraction_bits - number.exponent;
  std::uint64_t kept = 0;
  std::uint64_t lost = 1;  // Stands for anything below half a place, if the shift would be too wide.
  if (drop <= 0) {
    kept = number.significand << -drop;
    lost = 0;
  } else if (drop <= 64) {
    kept = (number.significand >> (drop - 1)) >> 1;
    lost = number.significand << (64 - drop);
  }

  if (binade < (1 << format.exponent_bits)) {
    // The hidden bit and a carry out of the fraction both land in the exponent field.
    std::uint64_t magnitude = (static_cast<std::uint64_t>(binade) << format.fraction_bits) + kept;
    magnitude += std::uint64_t{detail::rounds_up(lost, (magnitude & 1) != 0, number.negative, mode)};
    if (magnitude <= largest) {
      return {.code = detail::pack(number.negative, magnitude, format), .inexact = lost != 0};
    }
  }
  const bool leaves_range = detail::rounds_up(~std::uint64_t{0}, true, number.negative, mode);
  return {.code = beyond_range(leaves_range), .inexact = true, .overflowed = true};
}

/// The value of a float code as a double, which holds that of every built-in format exactly.
constexpr double to_double(std::uint64_t code, const Format& format) {
  return std::bit_cast<double>(encode(decode(code, format), formats::f64).code);
}

/// Rounds a double once to a float format.
constexpr Encoded from_double(double value, const Format& format, Rounding mode = Rounding::nearest_even,
                              Overflow policy = Overflow::nonfinite) {
  return encode(decode(std::bit_cast<std::uint64_t>(value), formats::f64), format, mode, policy);
}

}  // namespace lastbit
