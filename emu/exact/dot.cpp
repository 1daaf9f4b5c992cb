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
using Bin = boost::multiprecision::int128_t;

// magnitude * 2^exponent, which is not zero.
ExactValue describe(bool negative, BigInt magnitude, int exponent) {
  const auto trailing = static_cast<int>(lsb(magnitude));
  magnitude >>= trailing;
  exponent += trailing;
  const auto top = static_cast<int>(msb(magnitude));

  // The magnitude is now odd, so any bits that do not fit call for a sticky one.
  const int excess = std::max(top - 63, 0);
  const std::uint64_t leading = (magnitude >> excess).convert_to<std::uint64_t>() | 1;
  const double nearest = std::ldexp(static_cast<double>(leading), exponent + excess);

  std::string digits = (magnitude << ((4 - top % 4) % 4)).str(0, std::ios_base::hex);
  if (digits.size() > 1) digits.insert(1, ".");
  return {.nearest = negative ? -nearest : nearest,
          .hex = fmt::format("{}0x{}p{:+}", negative ? "-" : "", digits, exponent + top)};
}

}  // namespace

ExactValue exact_dot(std::span<const Number> a, std::span<const Number> b, const Number& c) {
  // Terms of one exponent are added in fixed width first, since an addition of big integers is 50 times
  // slower.
  constexpr int least_exponent = -2 * 149;
  std::vector<Bin> bins(2 * 128 - least_exponent);
  double special = 0;
  const auto add_term = [&](const Number& x, const Number& y) {
    if (!x.is_finite() || !y.is_finite()) {
      special += value_of(x) * value_of(y);
    } else if (x.negative == y.negative) {
      bins.at(x.exponent + y.exponent - least_exponent) += x.significand * y.significand;
    } else {
      bins.at(x.exponent + y.exponent - least_exponent) -= x.significand * y.significand;
    }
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
