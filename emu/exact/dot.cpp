#include "exact/dot.hpp"

#include <fmt/core.h>

#include <boost/multiprecision/cpp_int.hpp>
#include <cmath>
#include <vector>

#include "exact/value.hpp"

namespace lastbit::internal {
namespace {

using BigInt =
    boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>, boost::multiprecision::et_off>;
__extension__ using Bin = __int128;
__extension__ using WideProduct = unsigned __int128;

// Next to an infinity or a NaN, nothing else about a factor matters.
double sign_or_special(const Number& x) {
  return value_of({.kind = x.kind, .negative = x.negative, .significand = x.significand != 0 ? 1U : 0U});
}

// For an odd magnitude.
double nearest_subnormal(const BigInt& magnitude, int exponent) {
  const int drop = std::max(-1074 - exponent, 0);
  auto kept = (magnitude >> drop).convert_to<std::uint64_t>();
  if (drop > 0 && bit_test(magnitude, drop - 1) && (drop > 1 || kept % 2 != 0)) ++kept;
  return std::ldexp(static_cast<double>(kept), exponent + drop);
}

// magnitude * 2^exponent, which is not zero.
ExactValue describe(bool negative, BigInt magnitude, int exponent) {
  const auto trailing = static_cast<int>(lsb(magnitude));
  magnitude >>= trailing;
  exponent += trailing;
  const auto top = static_cast<int>(msb(magnitude));

  // The magnitude is now odd, so any bits that do not fit call for a sticky one.
  const int excess = std::max(top - 63, 0);
  const std::uint64_t leading = (magnitude >> excess).convert_to<std::uint64_t>() | 1;
  // Rounding to 53 bits first would round a subnormal twice.
  const double nearest = exponent + top >= -1022 ? std::ldexp(static_cast<double>(leading), exponent + excess)
                                                 : nearest_subnormal(magnitude, exponent);

  std::string digits = (magnitude << ((4 - top % 4) % 4)).str(0, std::ios_base::hex);
  if (digits.size() > 1) digits.insert(1, ".");
  return {.nearest = negative ? -nearest : nearest,
          .hex = fmt::format("{}0x{}p{:+}", negative ? "-" : "", digits, exponent + top)};
}

}  // namespace

ExactValue exact_dot(std::span<const Number> a, std::span<const Number> b, const Number& c) {
  int least_exponent = c.exponent;
  int greatest_exponent = c.exponent;
  for (std::size_t k = 0; k < a.size(); ++k) {
    least_exponent = std::min(least_exponent, a[k].exponent + b[k].exponent);
    greatest_exponent = std::max(greatest_exponent, a[k].exponent + b[k].exponent);
  }
  // Terms of one exponent are added in fixed width first, since an addition of big integers is 50 times
  // slower. A product goes there in two words.
  std::vector<Bin> bins(greatest_exponent - least_exponent + 1 + 64);
  double special = 0;
  const auto add_term = [&](const Number& x, const Number& y) {
    if (!x.is_finite() || !y.is_finite()) {
      special += sign_or_special(x) * sign_or_special(y);
      return;
    }
    const Bin sign = x.negative == y.negative ? 1 : -1;
    const WideProduct product = WideProduct{x.significand} * y.significand;
    const int place = x.exponent + y.exponent - least_exponent;
    bins[place] += sign * static_cast<std::uint64_t>(product);
    bins[place + 64] += sign * static_cast<std::uint64_t>(product >> 64);
  };
  add_term(c, {.significand = 1});
  for (std::size_t k = 0; k < a.size(); ++k) add_term(a[k], b[k]);
  if (std::isnan(special)) return {.nearest = special, .hex = "nan"};
  if (std::isinf(special)) return {.nearest = special, .hex = special < 0 ? "-inf" : "inf"};

  BigInt sum = 0;
  for (std::size_t place = 0; place < bins.size(); ++place) {
    if (bins[place] != 0) sum += BigInt(bins[place]) << place;
  }
  if (sum == 0) return {.nearest = 0, .hex = "0x0p+0"};
  return describe(sum < 0, abs(sum), least_exponent);
}

}  // namespace lastbit::internal
