// The <cmath> functions of the value types. Include lastbit/values.hpp, which includes this.
#pragma once

#include <string_view>

#include "lastbit/values.hpp"

namespace lastbit {
namespace detail {

template <Narrow T>
T function_of(std::string_view name, T x, T y = {}) {
  return rounded<T>(arithmetic::real_function(name, number_of(x), number_of(y)));
}

template <Narrow T>
constexpr T integral_of(T x, Rounding mode) {
  return rounded<T>(arithmetic::integral(number_of(x), mode));
}

}  // namespace detail

// clang-format off
template <detail::Narrow T> constexpr bool isnan(T x) { return detail::number_of(x).is_nan(); }
template <detail::Narrow T> constexpr bool isinf(T x) { return detail::number_of(x).is_infinite(); }
template <detail::Narrow T> constexpr bool isfinite(T x) { return detail::number_of(x).is_finite(); }
template <detail::Narrow T> constexpr bool iszero(T x) { return detail::number_of(x).is_zero(); }
template <detail::Narrow T> constexpr bool signbit(T x) { return detail::number_of(x).negative; }
template <detail::Narrow T> constexpr bool isunordered(T x, T y) { return isnan(x) || isnan(y); }
// clang-format on

template <detail::Narrow T>
constexpr int fpclassify(T x) {
  if (!isfinite(x)) return isnan(x) ? FP_NAN : FP_INFINITE;
  if (iszero(x)) return FP_ZERO;
  return is_subnormal(x.bits(), T::format) ? FP_SUBNORMAL : FP_NORMAL;
}

template <detail::Narrow T>
constexpr bool isnormal(T x) {
  return fpclassify(x) == FP_NORMAL;
}

template <detail::Narrow T>
constexpr T copysign(T x, T sign) {
  if constexpr (T::format.is_signed()) {
    if (signbit(x) != signbit(sign)) return -x;
  }
  return x;
}

template <detail::Narrow T>
constexpr T nextafter(T from, T to) {
  if (isunordered(from, to)) return isnan(from) ? from : to;
  if (from == to) return to;
  const bool negative = iszero(from) ? signbit(to) : signbit(from);
  const std::uint64_t magnitude = detail::magnitude_of(from.bits(), T::format);
  return T::from_bits(
      detail::pack(negative, (to < from) == negative ? magnitude + 1 : magnitude - 1, T::format));
}

template <detail::Narrow T>
constexpr T ldexp(T x, int exponent) {
  Number number = detail::number_of(x);
  number.exponent += std::clamp(exponent, -1024, 1024);
  return detail::rounded<T>(number);
}

template <detail::Narrow T>
constexpr T fma(T x, T y, T z) {
  using detail::number_of;
  return detail::rounded<T>(
      detail::arithmetic::fused(number_of(x), number_of(y), number_of(z), Rounding::nearest_even));
}

template <detail::Narrow T>
constexpr T sqrt(T x) {
  return detail::rounded<T>(detail::arithmetic::square_root(detail::number_of(x)));
}

template <detail::Narrow T>
constexpr T fmod(T x, T y) {
  return detail::rounded<T>(detail::arithmetic::remainder(detail::number_of(x), detail::number_of(y), false));
}

template <detail::Narrow T>
constexpr T remainder(T x, T y) {
  return detail::rounded<T>(detail::arithmetic::remainder(detail::number_of(x), detail::number_of(y), true));
}

template <detail::Narrow T>
constexpr T fmin(T x, T y) {
  return detail::rounded<T>(detail::arithmetic::extreme(detail::number_of(x), detail::number_of(y), false));
}

template <detail::Narrow T>
constexpr T fmax(T x, T y) {
  return detail::rounded<T>(detail::arithmetic::extreme(detail::number_of(x), detail::number_of(y), true));
}

// clang-format off
template <detail::Narrow T> constexpr T abs(T x) { return copysign(x, T{}); }
template <detail::Narrow T> constexpr T fabs(T x) { return abs(x); }
template <detail::Narrow T> constexpr T floor(T x) { return detail::integral_of(x, Rounding::down); }
template <detail::Narrow T> constexpr T ceil(T x) { return detail::integral_of(x, Rounding::up); }
template <detail::Narrow T> constexpr T trunc(T x) { return detail::integral_of(x, Rounding::toward_zero); }
template <detail::Narrow T> constexpr T round(T x) { return detail::integral_of(x, Rounding::nearest_away); }
template <detail::Narrow T> constexpr T rint(T x) { return detail::integral_of(x, Rounding::nearest_even); }
template <detail::Narrow T> constexpr T nearbyint(T x) { return detail::integral_of(x, Rounding::nearest_even); }

// Correctly rounded, by MPFR, and so not constexpr.
template <detail::Narrow T> T rsqrt(T x) { return detail::function_of("rsqrt", x); }
template <detail::Narrow T> T cbrt(T x) { return detail::function_of("cbrt", x); }
template <detail::Narrow T> T exp(T x) { return detail::function_of("exp", x); }
template <detail::Narrow T> T exp2(T x) { return detail::function_of("exp2", x); }
template <detail::Narrow T> T exp10(T x) { return detail::function_of("exp10", x); }
template <detail::Narrow T> T expm1(T x) { return detail::function_of("expm1", x); }
template <detail::Narrow T> T log(T x) { return detail::function_of("log", x); }
template <detail::Narrow T> T log2(T x) { return detail::function_of("log2", x); }
template <detail::Narrow T> T log10(T x) { return detail::function_of("log10", x); }
template <detail::Narrow T> T log1p(T x) { return detail::function_of("log1p", x); }
template <detail::Narrow T> T sin(T x) { return detail::function_of("sin", x); }
template <detail::Narrow T> T cos(T x) { return detail::function_of("cos", x); }
template <detail::Narrow T> T tan(T x) { return detail::function_of("tan", x); }
template <detail::Narrow T> T asin(T x) { return detail::function_of("asin", x); }
template <detail::Narrow T> T acos(T x) { return detail::function_of("acos", x); }
template <detail::Narrow T> T atan(T x) { return detail::function_of("atan", x); }
template <detail::Narrow T> T sinh(T x) { return detail::function_of("sinh", x); }
template <detail::Narrow T> T cosh(T x) { return detail::function_of("cosh", x); }
template <detail::Narrow T> T tanh(T x) { return detail::function_of("tanh", x); }
template <detail::Narrow T> T asinh(T x) { return detail::function_of("asinh", x); }
template <detail::Narrow T> T acosh(T x) { return detail::function_of("acosh", x); }
template <detail::Narrow T> T atanh(T x) { return detail::function_of("atanh", x); }
template <detail::Narrow T> T erf(T x) { return detail::function_of("erf", x); }
template <detail::Narrow T> T erfc(T x) { return detail::function_of("erfc", x); }
template <detail::Narrow T> T tgamma(T x) { return detail::function_of("tgamma", x); }
template <detail::Narrow T> T pow(T x, T y) { return detail::function_of("pow", x, y); }
template <detail::Narrow T> T hypot(T x, T y) { return detail::function_of("hypot", x, y); }
template <detail::Narrow T> T atan2(T x, T y) { return detail::function_of("atan2", x, y); }
// clang-format on

}  // namespace lastbit
