// The oracle's own numbers, formats and rounding.
#pragma once

#include <boost/multiprecision/cpp_int.hpp>
#include <map>
#include <vector>

#include "lastbit/unit.hpp"

namespace lastbit::test::oracle {

// Every value is a whole number of 2^-400.
using Fixed =
    boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>, boost::multiprecision::et_off>;
inline constexpr int point = 400;

struct Layout {
  int exponent_bits;
  int fraction_bits;
  std::uint64_t largest;  // The code of the largest finite value.
  bool has_infinity = true;
  int ignored_bits = 0;
  bool fnuz = false;  // The bias is one more, and the code of -0 is NaN.

  [[nodiscard]] int bias() const { return (1 << (exponent_bits - 1)) - (fnuz ? 0 : 1); }
  [[nodiscard]] std::uint64_t sign() const { return std::uint64_t{1} << (exponent_bits + fraction_bits); }
};

inline const Layout& layout_of(std::string_view name) {
  static const std::map<std::string_view, Layout> layouts{{"f32", {8, 23, 0x7f7fffff}},
                                                          {"tf32", {8, 10, 0x3fbff, true, 13}},
                                                          {"f16", {5, 10, 0x7bff}},
                                                          {"bf16", {8, 7, 0x7f7f}},
                                                          {"e5m2", {5, 2, 0x7b}},
                                                          {"e4m3", {4, 3, 0x7e, false}},
                                                          {"e3m2", {3, 2, 0x1f, false}},
                                                          {"e2m3", {2, 3, 0x1f, false}},
                                                          {"e2m1", {2, 1, 0x7, false}},
                                                          {"e4m3fnuz", {4, 3, 0x7f, false, 0, true}},
                                                          {"e5m2fnuz", {5, 2, 0x7f, false, 0, true}}};
  return layouts.at(name);
}

struct Value {
  bool nan = false;
  bool infinite = false;
  bool negative = false;
  Fixed size = 0;
  int nominal = 0;

  [[nodiscard]] bool zero() const { return !nan && !infinite && size == 0; }
  [[nodiscard]] Fixed with_sign() const { return negative ? -size : size; }
};

// Carries on past the largest finite code, as if the exponent were wider.
inline Fixed size_of(std::uint64_t magnitude, const Layout& layout) {
  const std::uint64_t unit = std::uint64_t{1} << layout.fraction_bits;
  const int field = static_cast<int>(magnitude / unit);
  const Fixed significand = field == 0 ? magnitude : unit + magnitude % unit;
  return significand << (point + std::max(field, 1) - layout.bias() - layout.fraction_bits);
}

inline Value read(std::uint64_t code, const Layout& layout) {
  code >>= layout.ignored_bits;
  const std::uint64_t magnitude = code % layout.sign();
  const bool infinite = layout.has_infinity && magnitude == layout.largest + 1;
  return {.nan = (magnitude > layout.largest && !infinite) || (layout.fnuz && code == layout.sign()),
          .infinite = infinite,
          .negative = code >= layout.sign(),
          .size = size_of(magnitude, layout),
          .nominal = std::max(static_cast<int>(magnitude >> layout.fraction_bits), 1) - layout.bias()};
}

inline Value times(const Value& x, const Value& y) {
  const bool nan = x.nan || y.nan || (x.infinite && y.zero()) || (y.infinite && x.zero());
  return {.nan = nan,
          .infinite = !nan && (x.infinite || y.infinite),
          .negative = x.negative != y.negative,
          .size = (x.size * y.size) >> point,
          .nominal = x.nominal + y.nominal};
}

// The last magnitude, up to one past the largest, whose value does not exceed `size`.
inline std::uint64_t code_below(const Fixed& size, const Layout& layout) {
  std::uint64_t code = 0;
  for (std::uint64_t bit = layout.sign() / 2; bit > 0; bit /= 2) {
    if (code + bit <= layout.largest + 1 && size_of(code + bit, layout) <= size) code += bit;
  }
  return code;
}

// One past the largest stands for overflow.
inline std::uint64_t rounded(const Fixed& size, bool negative, const Layout& layout, std::string_view mode) {
  const std::uint64_t below = code_below(size, layout);
  const bool away = mode == (negative ? "rd" : "ru");
  const bool nearest = mode.starts_with("rn");
  if (below > layout.largest) return away || nearest ? below : layout.largest;
  if (size_of(below, layout) == size) return below;
  if (mode == "odd") return std::min(below | 1, layout.largest);
  if (!nearest) return away ? below + 1 : below;
  const Fixed twice_middle = size_of(below, layout) + size_of(below + 1, layout);
  if (2 * size != twice_middle) return 2 * size > twice_middle ? below + 1 : below;
  return mode == "rna" || (mode == "rne" && below % 2 == 1) ? below + 1 : below;
}

// The code of the result if a term is not finite, else 0.
inline std::uint64_t special_sum(const std::vector<Value>& terms, const Layout& result) {
  const auto has_infinity = [&](bool negative) {
    return std::ranges::any_of(terms,
                               [&](const Value& term) { return term.infinite && term.negative == negative; });
  };
  if (std::ranges::any_of(terms, &Value::nan) || (has_infinity(false) && has_infinity(true)))
    return result.sign() - 1;
  if (has_infinity(true)) return result.sign() + result.largest + 1;
  return has_infinity(false) ? result.largest + 1 : 0;
}

inline std::uint64_t ieee_sum(const Value& x, const Value& y, const Layout& result) {
  if (const std::uint64_t special = special_sum({x, y}, result); special != 0) return special;
  const Fixed sum = x.with_sign() + y.with_sign();
  const bool negative = sum == 0 ? x.negative && y.negative : sum < 0;
  return (negative ? result.sign() : 0) + rounded(abs(sum), negative, result, "rne");
}

inline Fixed chopped(const Fixed& size, int exponent) {
  return (size >> (point + exponent)) << (point + exponent);
}

// Of a size that is not zero.
inline int lead_of(const Fixed& size) { return static_cast<int>(msb(size)) - point; }

using Values = std::vector<Value>;

// One floating-point instruction of an AMD matrix unit.
std::uint64_t amd_instruction(const UnitInfo& unit, Values a, Values b, std::uint64_t c);

}  // namespace lastbit::test::oracle
