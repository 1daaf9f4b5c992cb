// Part of lastbit/lanes.hpp: CUDA's 16-bit floats and their intrinsics, for the emulator.
#pragma once

#include <compare>
#include <concepts>

#include "lastbit/lanes/intrinsics.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's names.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.

namespace lastbit::builtins {

/// `Type` is PTX's name for it. Unlike lastbit::f16, it converts implicitly both ways, as CUDA's does.
template <detail::Text Type>
class Half {
 public:
  Half() = default;
  Half(float value) : Half(detail::scalar<joined("cvt.rn.", Type, ".f32"), Half>(value)) {}
  Half(double value) : Half(detail::scalar<joined("cvt.rn.", Type, ".f64"), Half>(value)) {}
  template <std::integral T>
  Half(T value)
      : Half(std::is_signed_v<T>
                 ? detail::scalar<joined("cvt.rn.", Type, ".s64"), Half>(std::int64_t(value))
                 : detail::scalar<joined("cvt.rn.", Type, ".u64"), Half>(std::uint64_t(value))) {}

  operator float() const { return detail::scalar<joined("cvt.f32.", Type), float>(*this); }

  friend Half operator+(Half a, Half b) { return detail::scalar<joined("add.", Type), Half>(a, b); }
  friend Half operator-(Half a, Half b) { return detail::scalar<joined("sub.", Type), Half>(a, b); }
  friend Half operator*(Half a, Half b) { return detail::scalar<joined("mul.", Type), Half>(a, b); }
  friend Half operator-(Half a) { return detail::scalar<joined("neg.", Type), Half>(a); }
  friend Half operator/(Half a, Half b) { return detail::scalar<joined("__hdiv.", Type), Half>(a, b); }
  Half& operator+=(Half other) { return *this = *this + other; }
  Half& operator-=(Half other) { return *this = *this - other; }
  Half& operator*=(Half other) { return *this = *this * other; }
  Half& operator/=(Half other) { return *this = *this / other; }

  friend std::partial_ordering operator<=>(Half a, Half b) { return float{a} <=> float{b}; }
  friend bool operator==(Half a, Half b) { return float{a} == float{b}; }

 private:
  std::uint16_t bits_;
};

template <detail::Text Type>
struct alignas(4) HalfPair {
  Half<Type> x, y;

  friend HalfPair operator+(HalfPair a, HalfPair b) { return {a.x + b.x, a.y + b.y}; }
  friend HalfPair operator-(HalfPair a, HalfPair b) { return {a.x - b.x, a.y - b.y}; }
  friend HalfPair operator*(HalfPair a, HalfPair b) { return {a.x * b.x, a.y * b.y}; }
  friend HalfPair operator/(HalfPair a, HalfPair b) { return {a.x / b.x, a.y / b.y}; }
  friend HalfPair operator-(HalfPair a) { return {-a.x, -a.y}; }
  HalfPair& operator+=(HalfPair other) { return *this = *this + other; }
  HalfPair& operator-=(HalfPair other) { return *this = *this - other; }
  HalfPair& operator*=(HalfPair other) { return *this = *this * other; }
  HalfPair& operator/=(HalfPair other) { return *this = *this / other; }
};

using __half = Half<"f16">;
using __half2 = HalfPair<"f16">;
using __nv_bfloat16 = Half<"bf16">;
using __nv_bfloat162 = HalfPair<"bf16">;
using half = __half;
using half2 = __half2;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

#define LASTBIT_HALF(T, name, type)                                                             \
  inline T __float2##name(float a) { return a; }                                                \
  inline T __float2##name##_rn(float a) { return a; }                                           \
  inline T __float2##name##_rz(float a) { return detail::scalar<"cvt.rz." type ".f32", T>(a); } \
  inline T __float2##name##_ru(float a) { return detail::scalar<"cvt.rp." type ".f32", T>(a); } \
  inline T __float2##name##_rd(float a) { return detail::scalar<"cvt.rm." type ".f32", T>(a); } \
  inline T __double2##name(double a) { return a; }                                              \
  inline T __int2##name##_rn(int a) { return a; }                                               \
  inline float __##name##2float(T a) { return a; }                                              \
  inline unsigned short __##name##_as_ushort(T a) { return std::bit_cast<unsigned short>(a); }  \
  inline T __ushort_as_##name(unsigned short a) { return std::bit_cast<T>(a); }                 \
  inline T __hadd(T a, T b) { return a + b; }                                                   \
  inline T __hsub(T a, T b) { return a - b; }                                                   \
  inline T __hmul(T a, T b) { return a * b; }                                                   \
  inline T __hadd_rn(T a, T b) { return a + b; }                                                \
  inline T __hsub_rn(T a, T b) { return a - b; }                                                \
  inline T __hmul_rn(T a, T b) { return a * b; }                                                \
  inline T __hneg(T a) { return -a; }                                                           \
  inline T __habs(T a) { return detail::scalar<"abs." type, T>(a); }                            \
  inline T __hmin(T a, T b) { return detail::scalar<"min." type, T>(a, b); }                    \
  inline T __hmax(T a, T b) { return detail::scalar<"max." type, T>(a, b); }                    \
  inline T __hfma(T a, T b, T c) { return detail::scalar<"fma.rn." type, T>(a, b, c); }         \
  inline bool __heq(T a, T b) { return a == b; }                                                \
  inline bool __hlt(T a, T b) { return a < b; }                                                 \
  inline bool __hle(T a, T b) { return a <= b; }                                                \
  inline bool __hgt(T a, T b) { return a > b; }                                                 \
  inline bool __hge(T a, T b) { return a >= b; }                                                \
  inline bool __hisnan(T a) { return isnan(float{a}); }                                         \
  inline T atomicAdd(T* address, T value) {                                                     \
    return detail::change_atomically(address, [=](T old) { return old + value; });              \
  }                                                                                             \
  inline T##2 __halves2##name##2(T low, T high) { return {low, high}; }                         \
  inline T##2 make_##name##2(T low, T high) { return {low, high}; }                             \
  inline T##2 __##name##2##name##2(T a) { return {a, a}; }                                      \
  inline T##2 __floats2##name##2_rn(float low, float high) { return {low, high}; }              \
  inline T##2 __float2##name##2_rn(float a) { return {a, a}; }                                  \
  inline T##2 __float22##name##2_rn(float2 a) { return {a.x, a.y}; }                            \
  inline float2 __##name##22float2(T##2 a) { return {a.x, a.y}; }                               \
  inline T __low2##name(T##2 a) { return a.x; }                                                 \
  inline T __high2##name(T##2 a) { return a.y; }                                                \
  inline float __low2float(T##2 a) { return a.x; }                                              \
  inline float __high2float(T##2 a) { return a.y; }                                             \
  inline T##2 __hadd2(T##2 a, T##2 b) { return a + b; }                                         \
  inline T##2 __hsub2(T##2 a, T##2 b) { return a - b; }                                         \
  inline T##2 __hmul2(T##2 a, T##2 b) { return a * b; }                                         \
  inline T##2 __hfma2(T##2 a, T##2 b, T##2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }
LASTBIT_HALF(__half, half, "f16")
LASTBIT_HALF(__nv_bfloat16, bfloat16, "bf16")
#undef LASTBIT_HALF

}  // namespace lastbit::builtins

// NOLINTEND(bugprone-macro-parentheses)
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
