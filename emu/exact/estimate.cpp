// Each comment bounds a relative error. u is 2^-53, the error of one operation or of one entry of a table.
#include "exact/estimate.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "lastbit/detail/arithmetic.hpp"

namespace lastbit::internal {
namespace estimates {
namespace {

constexpr double infinite = std::numeric_limits<double>::infinity();
constexpr double undefined = std::numeric_limits<double>::quiet_NaN();

constexpr FunctionEstimate exactly(double value) { return {.value = value, .exact = true}; }

double from_mpfr(std::string_view function, double x) {
  const Number operand = decode(std::bit_cast<std::uint64_t>(x), formats::f64);
  return std::bit_cast<double>(
      encode(detail::arithmetic::real_function(function, operand, {}), formats::f64).code);
}

// For |x| below 2^31: the sum's last place is 1.
int nearest_integer(double x) {
  return static_cast<std::int32_t>(std::bit_cast<std::uint64_t>(x + 0x1.8p52));
}

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(1023 + exponent) << 52);
}

// The terms after the first go in pairs, since a chain of one product for each would leave the processor
// idle.
template <std::size_t Count>
double polynomial(double x, const std::array<double, Count>& coefficients) {
  const double square = x * x;
  double sum =
      Count % 2 == 0 ? coefficients[Count - 1] : coefficients[Count - 2] + coefficients[Count - 1] * x;
#pragma GCC unroll 4
  for (std::size_t i = (Count - 2) / 2; i > 0; --i)
    sum = sum * square + (coefficients[2 * i - 1] + coefficients[2 * i] * x);
  return coefficients[0] + x * sum;
}

// e^t = 2^(n/64) e^r, with |r| < 0.0055. The rounding of n ln2/64 moves r by at most 2u(|t| + 0.006), the
// series leaves out less than u, and the other steps lose less than 4u. So the error is under (2|t| + 6)u.
double exponential(double t) {
  static const auto powers = [] {
    std::array<double, 64> table{};
    for (int i = 0; i < 64; ++i) table[i] = from_mpfr("exp2", i / 64.0);
    return table;
  }();
  const int n = nearest_integer(t * (64 * std::numbers::log2e));
  const double r = t - n * (std::numbers::ln2 / 64);
  return powers[n & 63] * power_of_two(n >> 6) *
         polynomial<6>(r, {1, 1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120});
}

// For t other than 0. Beyond each clamp every result rounds alike, and within them the error is under 2^-45.
double clamped_exponential(double t) {
  return exponential(std::clamp(std::copysign(std::max(std::abs(t), 0x1p-30), t), -120.0, 100.0));
}

// For a positive finite x = 2^e m, with m from 0.75 to 1.5: ln x = e ln2 + ln c + ln(1 + v), where c is the
// multiple of 1/64 that is nearest m and |v| <= 1/96. The last term is within 5u and the others within 2u,
// and their magnitudes add up to at most 4 times the result's. With the two sums, the error is under 16u.
double logarithm(double x) {
  struct Node {
    double reciprocal;
    double logarithm;
  };
  static const auto nodes = [] {
    std::array<Node, 49> table{};
    for (int i = 0; i < 49; ++i) table[i] = {64.0 / (48 + i), from_mpfr("log", (48 + i) / 64.0)};
    return table;
  }();
  const int e = static_cast<int>((std::bit_cast<std::int64_t>(x) - std::bit_cast<std::int64_t>(0.75)) >> 52);
  const double m = x * power_of_two(-e);
  const int n = nearest_integer(64 * m);
  const Node& node = nodes[n - 48];
  const double v = (m - n / 64.0) * node.reciprocal;
  return e * std::numbers::ln2 + node.logarithm +
         v * polynomial<8>(v, {1, -1.0 / 2, 1.0 / 3, -1.0 / 4, 1.0 / 5, -1.0 / 6, 1.0 / 7, -1.0 / 8});
}

FunctionEstimate exp(double x, double /*y*/) {
  if (x == 0) return exactly(1);
  if (!std::isfinite(x)) return exactly(x < 0 ? 0 : x);
  return {clamped_exponential(x)};
}

// The product adds at most 240u.
FunctionEstimate exp2(double x, double y) {
  if (std::abs(x) < 256 && x == nearest_integer(x)) return exactly(power_of_two(nearest_integer(x)));
  return exp(x * std::numbers::ln2, y);
}

FunctionEstimate log(double x, double /*y*/) {
  if (x > 0 && x < infinite) return {logarithm(x), x == 1};
  return exactly(x == 0 ? -infinite : x < 0 ? undefined : x);
}

// From the leading bit to the last one that is set.
int significant_bits(double x) {
  return 53 - std::countr_zero(std::bit_cast<std::uint64_t>(x) | std::uint64_t{1} << 52);
}

int exponent_of(double x) { return static_cast<int>(std::bit_cast<std::uint64_t>(x) >> 52) - 1023; }

FunctionEstimate log2(double x, double y) {
  if (x > 0 && x < infinite && significant_bits(x) == 1) return exactly(exponent_of(x));
  const FunctionEstimate natural = log(x, y);
  return {natural.value * std::numbers::log2e, natural.exact};
}

// Below 2^-6 the series leaves out less than u; its clamp keeps the result off the operand, which is a
// boundary. From there the subtraction magnifies the exponential's error to under 2^-45.
FunctionEstimate tanh(double x, double /*y*/) {
  if (x == 0 || !std::isfinite(x)) return exactly(std::isinf(x) ? std::copysign(1, x) : x);
  if (std::abs(x) < 0x1p-6)
    return {x * polynomial<4>(std::max(x * x, 0x1p-30), {1, -1.0 / 3, 2.0 / 15, -17.0 / 315})};
  const double grown = exponential(2 * std::min(std::abs(x), 11.0));
  return {std::copysign((grown - 1) / (grown + 1), x)};
}

// Taylor's series of degree 8 about the nearest multiple of 1/16, at a distance h. By Cramér's bound on the
// Hermite functions it leaves out less than 0.011 |h|^9, which is under 2^-46 of the result. Rounding adds
// less.
FunctionEstimate erf(double x, double /*y*/) {
  constexpr int last_node = 68;
  static const auto series = [] {
    std::array<std::array<double, 9>, last_node + 1> table{};
    for (int i = 0; i <= last_node; ++i) {
      const double z = i / 16.0;
      std::array<double, 9>& terms = table[i];
      terms[0] = from_mpfr("erf", z);
      terms[1] = 2 * std::numbers::inv_sqrtpi * from_mpfr("exp", -z * z);
      // From erf'' = -2z erf'.
      for (int k = 2; k < 9; ++k)
        terms[k] = -2 * (z * (k - 1) * terms[k - 1] + (k - 2) * terms[k - 2]) / (k * (k - 1));
    }
    return table;
  }();
  if (x == 0 || !std::isfinite(x)) return exactly(std::isinf(x) ? std::copysign(1, x) : x);
  const double size = std::min(std::abs(x), last_node / 16.0);
  const int n = nearest_integer(16 * size);
  return {std::copysign(polynomial(size - n / 16.0, series[n]), x)};
}

// The usual powers that are exact, and so lie on a boundary. MPFR gets the others.
FunctionEstimate exact_power(double x, double y, const FunctionEstimate& otherwise) {
  const int bits = significant_bits(x);
  const double whole = bits == 1 ? exponent_of(x) * y : y;
  if (y == 0.5) {
    const double root = std::sqrt(x);
    return significant_bits(root) <= 26 && root * root == x ? exactly(root) : otherwise;
  }
  if (std::abs(whole) > 256 || whole != nearest_integer(whole)) return otherwise;
  if (bits == 1) return exactly(power_of_two(nearest_integer(whole)));
  if (y < 0 || bits * y > 53) return otherwise;
  double product = x;
  for (int i = 1; i < y; ++i) product *= x;
  return exactly(product);
}

// Up to the clamps at 120, the exponent is off by less than 120 * 17u, so the error is under 2^-41.
FunctionEstimate pow(double x, double y) {
  // C fixes each of these results.
  if (x == 0 || y == 0 || !std::isfinite(x) || !std::isfinite(y)) return exactly(std::pow(x, y));
  double sign = 1;
  if (x < 0 && std::abs(y) < 0x1p24) {
    if (y != nearest_integer(y)) return exactly(undefined);
    if (nearest_integer(y) % 2 != 0) sign = -1;
  }
  const double size = std::abs(x);
  if (size == 1) return exactly(sign);
  FunctionEstimate power{clamped_exponential(y * logarithm(size))};
  if (!power.settles()) power = exact_power(size, y, power);
  return {sign * power.value, power.exact};
}

}  // namespace
}  // namespace estimates

Estimator find_estimator(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, Estimator>, 7> estimators{{{"exp", estimates::exp},
                                                                              {"exp2", estimates::exp2},
                                                                              {"log", estimates::log},
                                                                              {"log2", estimates::log2},
                                                                              {"tanh", estimates::tanh},
                                                                              {"erf", estimates::erf},
                                                                              {"pow", estimates::pow}}};
  for (const auto& [function, estimator] : estimators) {
    if (function == name) return estimator;
  }
  return nullptr;
}

}  // namespace lastbit::internal
