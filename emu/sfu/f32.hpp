// The ordinary f32 operations around the unit, on codes.
#pragma once

#include "format/add.hpp"

namespace lastbit::sfu {

inline constexpr std::uint32_t f32_sign = 0x80000000;
inline constexpr std::uint32_t f32_infinity = 0x7f800000;
inline constexpr std::uint32_t f32_one = 0x3f800000;
inline constexpr std::uint32_t f32_least_normal = 0x00800000;
inline constexpr std::uint32_t f32_huge = 0x7e800000;  ///< 2^126, beyond which a reciprocal is subnormal.

inline constexpr std::uint32_t turns_in_a_radian = 0x3e22f983;
inline constexpr std::uint32_t log2_e = 0x3fb8aa3b;
inline constexpr std::uint32_t rest_of_log2_e = 0x32a57060;
inline constexpr std::uint32_t log2_e_over_252 = 0x3bbb989d;

constexpr Number two_to(int exponent, bool negative = false) {
  return {.negative = negative, .exponent = exponent, .significand = 1};
}

constexpr Number f32_value(std::uint32_t code) { return decode(code, formats::f32); }
constexpr std::uint32_t f32_code(const Number& x) { return encode(x, formats::f32).code; }

constexpr bool is_tiny(std::uint32_t x) { return (x & ~f32_sign) < f32_least_normal; }
constexpr bool is_huge(std::uint32_t x) { return (x & ~f32_sign) > f32_huge; }

constexpr std::uint32_t f32_flush(std::uint32_t x, bool ftz) { return ftz && is_tiny(x) ? x & f32_sign : x; }

constexpr std::uint32_t f32_times(std::uint32_t a, const Number& b, bool ftz = false) {
  return f32_flush(f32_code(internal::multiply(f32_value(f32_flush(a, ftz)), b)), ftz);
}

constexpr std::uint32_t f32_fma(std::uint32_t a, std::uint32_t b, const Number& c) {
  return f32_code(internal::add(internal::multiply(f32_value(a), f32_value(b)), c));
}

}  // namespace lastbit::sfu
