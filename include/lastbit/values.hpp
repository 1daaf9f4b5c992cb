// Narrow floats as C++ types. docs/value-types.md has the rules.
//
// lastbit.hpp leaves this header out: lastbit::f16 is a type and lastbit::formats::f16 is its format, so a
// file that uses both namespaces would find the name twice.
#pragma once

#include <bit>
#include <cmath>
#include <compare>
#include <concepts>
#include <cstdint>
#include <functional>
#include <istream>
#include <limits>
#include <ostream>
#include <type_traits>

#include "lastbit/detail/arithmetic.hpp"
#include "lastbit/rounding.hpp"

namespace lastbit {

template <const Format& Of, Overflow Policy = Overflow::nonfinite>
class Float;

namespace detail {

template <typename T>
inline constexpr bool is_narrow = false;
template <const Format& Of, Overflow Policy>
inline constexpr bool is_narrow<Float<Of, Policy>> = true;

template <typename T>
concept Narrow = is_narrow<T>;
template <typename T>
concept Whole = std::integral<T> && sizeof(T) <= 8;
template <typename T>
concept Operand = Narrow<T> || Whole<T> || std::same_as<T, float> || std::same_as<T, double>;

template <Whole T>
inline constexpr Format integer_format{
    .kind = std::is_signed_v<T> ? Format::Kind::signed_integer : Format::Kind::unsigned_integer,
    .fraction_bits = std::numeric_limits<T>::digits};

template <Operand T>
constexpr Number number_of(T value) {
  if constexpr (Narrow<T>) {
    return decode(value.bits(), T::format);
  } else if constexpr (Whole<T>) {
    return decode(static_cast<std::uint64_t>(value), integer_format<T>);
  } else if constexpr (std::same_as<T, float>) {
    return decode(std::bit_cast<std::uint32_t>(value), formats::f32);
  } else {
    return decode(std::bit_cast<std::uint64_t>(value), formats::f64);
  }
}

template <Narrow T>
constexpr T rounded(const Number& number) {
  return T::from_bits(encode(number, T::format, Rounding::nearest_even, T::overflow).code);
}

}  // namespace detail

/// A value of a format that f32 holds. It widens to float implicitly, and is narrowed only by name. Operators
/// between two values of one type round once, to nearest even; with any other operand it counts as a float.
/// Where the format has no NaN, whatever would give one throws InputError.
template <const Format& Of, Overflow Policy>
class Float {
  static_assert(Of.is_float() && holds(formats::f32, Of) && Policy != Overflow::wrap);

 public:
  using Bits = std::conditional_t<Of.bytes() == 1, std::uint8_t,
                                  std::conditional_t<Of.bytes() == 2, std::uint16_t, std::uint32_t>>;
  /// The same format, with results that stop at the largest finite value.
  using Saturating = Float<Of, Overflow::saturate>;
  static constexpr const Format& format = Of;
  static constexpr Overflow overflow = Policy;

  /// As with float, `f16 x;` is indeterminate and `f16{}` has all bits zero.
  Float() = default;

  /// Rounds once, from a double or a 64-bit integer too.
  template <detail::Operand T>
  explicit constexpr Float(T value, Rounding mode = Rounding::nearest_even, Overflow policy = Policy)
      : bits_(static_cast<Bits>(encode(detail::number_of(value), Of, mode, policy).code)) {
    if (mode == Rounding::stochastic) throw InputError("stochastic rounding needs bits; call stochastic()");
    if (policy == Overflow::wrap) throw InputError("a float cannot wrap; choose another overflow policy");
  }

  /// Adds `random` / 2^32 of the last place to the magnitude, and truncates: P3109's variant A.
  template <detail::Operand T>
  [[nodiscard]] static constexpr Float stochastic(T value, std::uint32_t random) {
    return from_bits(
        encode(detail::number_of(value), Of, Rounding::stochastic, Policy, std::uint64_t{random} << 32).code);
  }

  /// Bits beyond the format's width are dropped.
  [[nodiscard]] static constexpr Float from_bits(std::uint64_t code) {
    Float value{};
    value.bits_ = static_cast<Bits>(code & detail::low_bits(Of.bits()));
    return value;
  }

  [[nodiscard]] constexpr Bits bits() const { return bits_; }

  constexpr operator float() const {
    return std::bit_cast<float>(static_cast<std::uint32_t>(encode(decode(bits_, Of), formats::f32).code));
  }

  /// Toward zero and saturating; a NaN gives 0. As a bool, anything but a zero is true.
  template <detail::Whole T>
  explicit constexpr operator T() const {
    const Number number = decode(bits_, Of);
    if (std::same_as<T, bool>) return static_cast<T>(!number.is_zero());
    if (number.is_nan()) return T{};
    return static_cast<T>(encode(number, detail::integer_format<T>, Rounding::toward_zero).code);
  }

  // Each rounds the true result once, whatever the type on the right is.
  template <detail::Operand T>
  constexpr Float& operator+=(T other) {
    return assign(detail::arithmetic::sum(number(), detail::number_of(other), Rounding::nearest_even));
  }
  template <detail::Operand T>
  constexpr Float& operator-=(T other) {
    const Number opposite = detail::arithmetic::negated(detail::number_of(other));
    return assign(detail::arithmetic::sum(number(), opposite, Rounding::nearest_even));
  }
  template <detail::Operand T>
  constexpr Float& operator*=(T other) {
    return assign(detail::arithmetic::product(number(), detail::number_of(other)));
  }
  template <detail::Operand T>
  constexpr Float& operator/=(T other) {
    return assign(detail::arithmetic::quotient(number(), detail::number_of(other)));
  }

  constexpr Float& operator++() { return *this += 1; }
  constexpr Float& operator--() { return *this -= 1; }
  constexpr Float operator++(int) { return std::exchange(*this, *this + Float(1)); }
  constexpr Float operator--(int) { return std::exchange(*this, *this - Float(1)); }

  friend constexpr Float operator+(Float x, Float y) { return x += y; }
  friend constexpr Float operator-(Float x, Float y) { return x -= y; }
  friend constexpr Float operator*(Float x, Float y) { return x *= y; }
  friend constexpr Float operator/(Float x, Float y) { return x /= y; }
  friend constexpr Float operator+(Float x) { return x; }

  /// Flips the sign, of a zero or a NaN too, wherever the format has the opposite. An unsigned format has
  /// none, so there the result is a float.
  constexpr Float operator-() const
    requires(Of.is_signed())
  {
    const bool has_opposite = Of.has_negative_zero() || detail::magnitude_of(bits_, Of) != 0;
    return from_bits(bits_ ^ (std::uint64_t{has_opposite} << (Of.bits() - 1)));
  }

  friend constexpr std::partial_ordering operator<=>(Float x, Float y) {
    return detail::arithmetic::order(x.number(), y.number());
  }
  friend constexpr bool operator==(Float x, Float y) { return std::is_eq(x <=> y); }

  friend std::ostream& operator<<(std::ostream& stream, Float x) { return stream << static_cast<float>(x); }

  /// Reads a double, and rounds that. A failed read leaves `x` as it was.
  friend std::istream& operator>>(std::istream& stream, Float& x) {
    if (double value = 0; stream >> value) x = Float(value);
    return stream;
  }

 private:
  [[nodiscard]] constexpr Number number() const { return decode(bits_, Of); }
  constexpr Float& assign(const Number& result) { return *this = detail::rounded<Float>(result); }

  Bits bits_;
};

// NOLINTBEGIN(readability-identifier-naming): spelled as the formats are.
using f16 = Float<formats::f16>;
using bf16 = Float<formats::bf16>;
using tf32 = Float<formats::tf32>;
using e4m3 = Float<formats::e4m3>;
using e5m2 = Float<formats::e5m2>;
using e4m3fnuz = Float<formats::e4m3fnuz>;
using e5m2fnuz = Float<formats::e5m2fnuz>;
using e3m2 = Float<formats::e3m2>;
using e2m3 = Float<formats::e2m3>;
using e2m1 = Float<formats::e2m1>;
using e8m0 = Float<formats::e8m0>;
// NOLINTEND(readability-identifier-naming)

}  // namespace lastbit

template <const lastbit::Format& Of, lastbit::Overflow Policy>
class std::numeric_limits<lastbit::Float<Of, Policy>> {
  using T = lastbit::Float<Of, Policy>;

  static constexpr T of_magnitude(std::uint64_t magnitude, bool negative = false) {
    return T::from_bits(lastbit::detail::pack(negative, magnitude, Of));
  }
  static constexpr T two_to(int exponent) {
    return lastbit::detail::rounded<T>({.exponent = exponent, .significand = 1});
  }
  // The whole part of log10(x), for x of at least 1.
  static constexpr int decades(double x) { return x < 10 ? 0 : 1 + decades(x / 10); }
  static constexpr std::uint64_t largest = lastbit::detail::max_finite_magnitude(Of);
  static constexpr std::uint64_t nan_bits = Of.has_nan() ? lastbit::nan_code(Of) : 0;

 public:
  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = Of.is_signed();
  static constexpr bool is_integer = false;
  static constexpr bool is_exact = false;
  static constexpr bool is_bounded = true;
  static constexpr bool is_modulo = false;
  static constexpr bool is_iec559 = &Of == &lastbit::formats::f16 && Policy == lastbit::Overflow::nonfinite;
  static constexpr bool has_infinity = Of.has_infinity();
  static constexpr bool has_quiet_NaN = Of.has_nan();  // NOLINT(readability-identifier-naming)
  static constexpr bool has_signaling_NaN =            // NOLINT(readability-identifier-naming)
      Of.specials == lastbit::Specials::ieee && Of.fraction_bits > 1;
  static constexpr float_denorm_style has_denorm =
      Of.has_zero && Of.fraction_bits > 0 ? denorm_present : denorm_absent;
  static constexpr bool has_denorm_loss = false;
  static constexpr bool traps = false;
  static constexpr bool tinyness_before = false;
  static constexpr float_round_style round_style = round_to_nearest;
  static constexpr int radix = 2;
  static constexpr int digits = Of.fraction_bits + 1;
  static constexpr int digits10 = decades(1 << Of.fraction_bits);
  static constexpr int max_digits10 = decades(1 << digits) + 2;
  static constexpr int min_exponent = Of.min_exponent() + 1;
  static constexpr int max_exponent = static_cast<int>(largest >> Of.fraction_bits) - Of.bias + 1;

  static constexpr T min() noexcept { return two_to(Of.min_exponent()); }
  static constexpr T max() noexcept { return of_magnitude(largest); }
  static constexpr T lowest() noexcept { return is_signed ? of_magnitude(largest, true) : T{}; }
  static constexpr T denorm_min() noexcept { return of_magnitude(Of.has_zero ? 1 : 0); }
  static constexpr T epsilon() noexcept { return two_to(-Of.fraction_bits); }
  static constexpr T round_error() noexcept { return two_to(-1); }
  // As for an int, what the format lacks has all bits zero.
  static constexpr T infinity() noexcept { return has_infinity ? of_magnitude(largest + 1) : T{}; }
  static constexpr T quiet_NaN() noexcept {  // NOLINT(readability-identifier-naming)
    return T::from_bits(nan_bits);
  }
  static constexpr T signaling_NaN() noexcept {  // NOLINT(readability-identifier-naming)
    return has_signaling_NaN ? of_magnitude(largest + 2) : T{};
  }

  static constexpr int min_exponent10 = -decades(1.0 / static_cast<float>(min()));
  static constexpr int max_exponent10 = decades(static_cast<float>(max()));
};

/// Equal values hash alike: both zeros, and tf32 words that differ in their padding.
template <const lastbit::Format& Of, lastbit::Overflow Policy>
struct std::hash<lastbit::Float<Of, Policy>> {
  std::size_t operator()(lastbit::Float<Of, Policy> x) const {
    return lastbit::decode(x.bits(), Of).is_zero() ? 0
                                                   : std::hash<std::uint32_t>{}(x.bits() >> Of.padding_bits);
  }
};

#include "lastbit/detail/value_math.hpp"
