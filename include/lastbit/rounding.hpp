// Codes to numbers and back. encode() is the one place where lastbit rounds; it uses integers only.
#pragma once

#include <algorithm>
#include <array>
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
  to_odd,
  stochastic,  ///< Needs random bits: a function that takes none must refuse it.
};

/// What a value beyond the largest finite one becomes.
enum class Overflow : std::uint8_t {
  nonfinite,  ///< Infinity, else NaN, where IEEE 754 directs it for the mode. A format with neither
              ///< saturates.
  saturate,   ///< The largest finite value, even for an infinite input.
  propagate,  ///< The same, but an infinite input stays so if the format allows: P3109's SatPropagate.
  wrap,       ///< For integer formats alone: the low bits. An infinity saturates.
};

/// `rne`, `rna`, `rnz`, `rz`, `ru`, `rd`, `odd` or `stochastic`.
[[nodiscard]] Rounding parse_rounding(std::string_view name);
/// `nonfinite`, `saturate`, `propagate` or `wrap`.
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
  bool overflowed = false;  ///< The rounded value, given a wider exponent, lies beyond the finite ones.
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

// For an integer format, the largest value.
constexpr std::uint64_t max_finite_magnitude(const Format& format) {
  const std::uint64_t top = low_bits(format.exponent_bits + format.fraction_bits);
  if (!format.is_float()) return top;
  switch (format.specials) {
    case Specials::ieee: return top - (std::uint64_t{1} << format.fraction_bits);
    case Specials::nan_all_ones:
    case Specials::inf_nan_negative_zero: return top - 1;
    case Specials::inf_nan_all_ones: return top - 2;
    case Specials::nan_negative_zero:
    case Specials::none: break;
  }
  return top;
}

constexpr bool nan_is_negative_zero(const Format& format) {
  return format.specials == Specials::nan_negative_zero || format.specials == Specials::inf_nan_negative_zero;
}

// For a float format. A sign that the format cannot show is dropped.
constexpr std::uint64_t pack(bool negative, std::uint64_t magnitude, const Format& format) {
  const bool has_sign = negative & !format.unsigned_float & (magnitude != 0 || !nan_is_negative_zero(format));
  return ((std::uint64_t{has_sign} << (format.exponent_bits + format.fraction_bits)) | magnitude)
         << format.padding_bits;
}

// Whether dropping `lost` raises the magnitude. It and `dither` are in units of 2^-64 of the last kept place.
constexpr bool rounds_up(std::uint64_t lost, bool odd, bool negative, Rounding mode,
                         std::uint64_t dither = 0) {
  constexpr std::uint64_t half = std::uint64_t{1} << 63;
  switch (mode) {
    case Rounding::nearest_even: return lost > half - std::uint64_t{odd};
    case Rounding::nearest_away: return lost >= half;
    case Rounding::nearest_zero: return lost > half;
    case Rounding::toward_zero: return false;
    case Rounding::up: return lost != 0 && !negative;
    case Rounding::down: return lost != 0 && negative;
    case Rounding::to_odd: return lost != 0 && !odd;
    case Rounding::stochastic: return lost > ~dither;
  }
  return false;
}

struct Split {
  std::uint64_t kept;
  std::uint64_t lost;  // Its lowest bit also stands for whatever lay below it.
};

// Removes the low `drop` bits, or appends up to 63 zeros.
constexpr Split split(std::uint64_t significand, int drop) {
  if (drop <= 0) return {.kept = significand << -drop, .lost = 0};
  if (drop <= 64) return {.kept = (significand >> (drop - 1)) >> 1, .lost = significand << (64 - drop)};
  const std::uint64_t sticky{(significand & low_bits(drop - 64)) != 0};
  return {.kept = 0, .lost = (drop < 128 ? significand >> (drop - 64) : 0) | sticky};
}

}  // namespace detail

/// The NaN that lastbit writes: all ones but the sign, as NVIDIA GPUs do, or the format's only NaN.
constexpr std::uint64_t nan_code(const Format& format) {
  if (!format.has_nan()) throw InputError("the format has no NaN; replace the NaNs first");
  if (detail::nan_is_negative_zero(format)) return std::uint64_t{1} << (format.bits() - 1);
  return detail::pack(false, detail::low_bits(format.exponent_bits + format.fraction_bits), format);
}

/// The value of a code. A subnormal is not normalised, so `exponent + format.fraction_bits` is the exponent
/// by which matrix units align it. An integer has the exponent 0.
constexpr Number decode(std::uint64_t code, const Format& format) {
  const bool negative = ((code >> (format.bits() - 1)) & (format.is_signed() ? 1 : 0)) != 0;
  if (!format.is_float()) {
    return {.negative = negative,
            .significand = (negative ? 0 - code : code) & detail::low_bits(format.bits())};
  }
  const std::uint64_t magnitude = detail::magnitude_of(code, format);
  const std::uint64_t largest = detail::max_finite_magnitude(format);
  if (magnitude > largest) {
    const bool infinite = format.has_infinity() && magnitude == largest + 1;
    return {.kind = infinite ? Number::Kind::infinite : Number::Kind::nan, .negative = negative};
  }
  if (detail::nan_is_negative_zero(format) && magnitude == 0 && negative) return {.kind = Number::Kind::nan};
  const int field = static_cast<int>(magnitude >> format.fraction_bits);
  const bool subnormal = field == 0 && format.has_zero;
  const std::uint64_t hidden = std::uint64_t{!subnormal} << format.fraction_bits;
  return {.negative = negative,
          .exponent = field + int{subnormal} - format.bias - format.fraction_bits,
          .significand = hidden | (magnitude & detail::low_bits(format.fraction_bits))};
}

constexpr bool is_subnormal(std::uint64_t code, const Format& format) {
  if (!format.is_float() || !format.has_zero) return false;
  const std::uint64_t magnitude = detail::magnitude_of(code, format);
  return magnitude != 0 && magnitude >> format.fraction_bits == 0;
}

namespace detail {

// For an infinity, or a number that lies beyond the finite values of a float format once it is rounded.
constexpr Encoded encode_beyond_range(const Number& number, const Format& format, Rounding mode,
                                      Overflow policy) {
  const bool below_unsigned = number.negative && format.unsigned_float;
  const bool has_infinity = format.has_infinity() && !below_unsigned;
  const bool leaves_range =
      number.is_infinite() || rounds_up(~std::uint64_t{0}, true, number.negative, mode, ~std::uint64_t{0});
  const bool saturates = policy == Overflow::saturate ||
                         (policy == Overflow::propagate && !(number.is_infinite() && has_infinity));
  const std::uint64_t largest = max_finite_magnitude(format);
  std::uint64_t code = below_unsigned ? 0 : pack(number.negative, largest, format);
  if (leaves_range && !saturates && format.has_nan()) {
    code = has_infinity ? pack(number.negative, largest + 1, format) : nan_code(format);
    if (has_infinity && number.is_infinite()) return {.code = code};
  }
  return {.code = code, .inexact = true, .overflowed = true};
}

constexpr Encoded encode_integer(const Number& number, const Format& format, Rounding mode, Overflow policy,
                                 std::uint64_t dither) {
  const bool huge =
      number.is_infinite() ||
      (!number.is_zero() && number.exponent + static_cast<int>(std::bit_width(number.significand)) > 64);
  const auto [kept, lost] = number.exponent < 64 ? split(number.significand, -number.exponent) : Split{};
  std::uint64_t magnitude =
      kept + std::uint64_t{rounds_up(lost, (kept & 1) != 0, number.negative, mode, dither)};
  std::uint64_t limit = max_finite_magnitude(format);
  if (number.negative) limit = format.is_signed() ? limit + 1 : 0;
  const bool overflowed = huge || magnitude > limit;
  if (overflowed && (policy != Overflow::wrap || number.is_infinite())) magnitude = limit;
  return {.code = (number.negative ? 0 - magnitude : magnitude) & low_bits(format.bits()),
          .inexact = lost != 0 || overflowed,
          .overflowed = overflowed};
}

}  // namespace detail

/// Rounds once, to any format. Throws InputError for a NaN if the format has none. A negative number
/// overflows an unsigned format unless it rounds to zero. Where there is no zero, the smallest value stands
/// in for it. Stochastic rounding adds `dither` / 2^64 of the last kept place to the magnitude, and
/// truncates.
constexpr Encoded encode(const Number& number, const Format& format, Rounding mode = Rounding::nearest_even,
                         Overflow policy = Overflow::nonfinite, std::uint64_t dither = 0) {
  if (number.is_nan()) return {.code = nan_code(format)};
  if (!format.is_float()) return detail::encode_integer(number, format, mode, policy, dither);
  if (number.is_infinite()) return detail::encode_beyond_range(number, format, mode, policy);
  if (number.is_zero())
    return {.code = detail::pack(number.negative, 0, format), .inexact = !format.has_zero};

  const int lead = number.exponent + static_cast<int>(std::bit_width(number.significand)) - 1;
  const int binade = std::max(lead, format.min_exponent()) - format.min_exponent();
  auto [kept, lost] = detail::split(number.significand,
                                    binade + format.min_exponent() - format.fraction_bits - number.exponent);
  const bool below_unsigned = format.unsigned_float && number.negative;
  if (!format.has_zero) {
    if (below_unsigned) return detail::encode_beyond_range(number, format, mode, policy);
    if (lead < format.min_exponent())
      return {.code = detail::pack(number.negative, 0, format), .inexact = true};
    kept -= std::uint64_t{1} << format.fraction_bits;
  }
  if (binade < (1 << format.exponent_bits)) {
    // The hidden bit and a carry out of the fraction both land in the exponent field.
    std::uint64_t magnitude = (static_cast<std::uint64_t>(binade) << format.fraction_bits) + kept;
    magnitude += std::uint64_t{detail::rounds_up(lost, (magnitude & 1) != 0, number.negative, mode, dither)};
    if (magnitude <= (below_unsigned ? 0 : detail::max_finite_magnitude(format))) {
      return {.code = detail::pack(number.negative, magnitude, format), .inexact = lost != 0};
    }
  }
  return detail::encode_beyond_range(number, format, mode, policy);
}

/// Whether `wide` has every finite value of `narrow`.
constexpr bool holds(const Format& wide, const Format& narrow) {
  const auto has = [&](std::uint64_t code) { return !encode(decode(code, narrow), wide).inexact; };
  const std::uint64_t largest = detail::max_finite_magnitude(narrow);
  if (!narrow.is_float()) {
    return has(0) && has(largest) && has(largest & 1) && (!narrow.is_signed() || has(largest + 1));
  }
  // The ends of the range, and next to each an odd code, which needs every bit of precision that there is.
  const std::uint64_t below_largest = std::max<std::uint64_t>(largest, 1) - 1;
  return std::ranges::all_of(
      std::array{std::uint64_t{0}, std::min<std::uint64_t>(largest, 1), below_largest, largest},
      [&](std::uint64_t magnitude) {
        return has(detail::pack(false, magnitude, narrow)) && has(detail::pack(true, magnitude, narrow));
      });
}

/// The value of a code as the nearest double, which is exact for every built-in format but s64 and u64.
constexpr double to_double(std::uint64_t code, const Format& format) {
  return std::bit_cast<double>(encode(decode(code, format), formats::f64).code);
}

/// Rounds a double once.
constexpr Encoded from_double(double value, const Format& format, Rounding mode = Rounding::nearest_even,
                              Overflow policy = Overflow::nonfinite) {
  return encode(decode(std::bit_cast<std::uint64_t>(value), formats::f64), format, mode, policy);
}

}  // namespace lastbit
