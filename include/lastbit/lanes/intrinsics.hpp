// Part of lastbit/lanes.hpp: CUDA's vector types, rounded arithmetic and atomics, for the emulator.
#pragma once

// Kernels call these in the global namespace, and nvcc includes them unasked.
#include <math.h>    // NOLINT(modernize-deprecated-headers)
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)
#include <stdio.h>   // NOLINT(modernize-deprecated-headers)

#include <atomic>
#include <bit>
#include <concepts>

#include "lastbit/lanes/runtime.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's names.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.

namespace lastbit::detail {

template <typename T>
struct alignas(2 * sizeof(T)) Vector2 {
  T x, y;
};
template <typename T>
struct alignas(4 * sizeof(T)) Vector4 {
  T x, y, z, w;
};

/// Returns the old value.
template <typename T, typename Change>
T change_atomically(T* address, const Change& change) {
  const std::atomic_ref<T> target(*address);
  T old = target.load();
  while (!target.compare_exchange_weak(old, change(old))) {
  }
  return old;
}

}  // namespace lastbit::detail

namespace lastbit::builtins {

#define LASTBIT_VECTORS(name, T)                                \
  using name##2 = detail::Vector2<T>;                           \
  using name##4 = detail::Vector4<T>;                           \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; } \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
LASTBIT_VECTORS(char, signed char)
LASTBIT_VECTORS(uchar, unsigned char)
LASTBIT_VECTORS(short, short)
LASTBIT_VECTORS(ushort, unsigned short)
LASTBIT_VECTORS(int, int)
LASTBIT_VECTORS(uint, unsigned)
LASTBIT_VECTORS(float, float)
#undef LASTBIT_VECTORS
using double2 = detail::Vector2<double>;
constexpr double2 make_double2(double x, double y) { return {x, y}; }

#define LASTBIT_ROUNDED(T, letter, type, suffix, mode)                                              \
  inline T __##letter##add_##suffix(T a, T b) { return detail::scalar<"add." mode type, T>(a, b); } \
  inline T __##letter##sub_##suffix(T a, T b) { return detail::scalar<"sub." mode type, T>(a, b); } \
  inline T __##letter##mul_##suffix(T a, T b) { return detail::scalar<"mul." mode type, T>(a, b); } \
  inline T __##letter##div_##suffix(T a, T b) { return detail::scalar<"div." mode type, T>(a, b); } \
  inline T __##letter##rcp_##suffix(T a) { return detail::scalar<"rcp." mode type, T>(a); }         \
  inline T __##letter##sqrt_##suffix(T a) { return detail::scalar<"sqrt." mode type, T>(a); }
#define LASTBIT_MODE(suffix, mode)                                                                     \
  LASTBIT_ROUNDED(float, f, ".f32", suffix, mode)                                                      \
  LASTBIT_ROUNDED(double, d, ".f64", suffix, mode)                                                     \
  inline float __fmaf_##suffix(float a, float b, float c) {                                            \
    return detail::scalar<"fma." mode ".f32", float>(a, b, c);                                         \
  }                                                                                                    \
  inline double __fma_##suffix(double a, double b, double c) {                                         \
    return detail::scalar<"fma." mode ".f64", double>(a, b, c);                                        \
  }                                                                                                    \
  inline int __float2int_##suffix(float a) { return detail::scalar<"cvt." mode "i.s32.f32", int>(a); } \
  inline float __int2float_##suffix(int a) { return detail::scalar<"cvt." mode ".f32.s32", float>(a); }
LASTBIT_MODE(rn, "rn")
LASTBIT_MODE(rz, "rz")
LASTBIT_MODE(ru, "rp")
LASTBIT_MODE(rd, "rm")
#undef LASTBIT_MODE
#undef LASTBIT_ROUNDED

template <std::integral A, std::integral B>
constexpr auto min(A a, B b) {
  using Common = decltype(a + b);
  return static_cast<Common>(a) < static_cast<Common>(b) ? static_cast<Common>(a) : static_cast<Common>(b);
}
template <std::integral A, std::integral B>
constexpr auto max(A a, B b) {
  using Common = decltype(a + b);
  return static_cast<Common>(a) > static_cast<Common>(b) ? static_cast<Common>(a) : static_cast<Common>(b);
}
inline float min(float a, float b) { return detail::scalar<"min.f32", float>(a, b); }
inline float max(float a, float b) { return detail::scalar<"max.f32", float>(a, b); }
inline double min(double a, double b) { return detail::scalar<"min.f64", double>(a, b); }
inline double max(double a, double b) { return detail::scalar<"max.f64", double>(a, b); }

constexpr unsigned __float_as_uint(float a) { return std::bit_cast<unsigned>(a); }
constexpr int __float_as_int(float a) { return std::bit_cast<int>(a); }
constexpr float __uint_as_float(unsigned a) { return std::bit_cast<float>(a); }
constexpr float __int_as_float(int a) { return std::bit_cast<float>(a); }
constexpr int __popc(unsigned a) { return std::popcount(a); }
constexpr int __clz(int a) { return std::countl_zero(static_cast<unsigned>(a)); }
constexpr int __ffs(int a) { return a == 0 ? 0 : std::countr_zero(static_cast<unsigned>(a)) + 1; }

template <typename T>
T __ldg(const T* address) {
  return *address;
}

#define LASTBIT_ATOMIC(name, expression)              \
  template <std::integral T>                          \
  T name(T* address, std::type_identity_t<T> value) { \
    return expression;                                \
  }
LASTBIT_ATOMIC(atomicAdd, std::atomic_ref<T>(*address).fetch_add(value))
LASTBIT_ATOMIC(atomicSub, std::atomic_ref<T>(*address).fetch_sub(value))
LASTBIT_ATOMIC(atomicAnd, std::atomic_ref<T>(*address).fetch_and(value))
LASTBIT_ATOMIC(atomicOr, std::atomic_ref<T>(*address).fetch_or(value))
LASTBIT_ATOMIC(atomicXor, std::atomic_ref<T>(*address).fetch_xor(value))
LASTBIT_ATOMIC(atomicExch, std::atomic_ref<T>(*address).exchange(value))
LASTBIT_ATOMIC(atomicMin, detail::change_atomically(address, [=](T old) { return min(old, value); }))
LASTBIT_ATOMIC(atomicMax, detail::change_atomically(address, [=](T old) { return max(old, value); }))
#undef LASTBIT_ATOMIC

template <std::integral T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  std::atomic_ref<T>(*address).compare_exchange_strong(expected, value);
  return expected;
}

/// As the PTX ISA says of `atom.add.f32`, subnormals are flushed in global memory and kept in shared memory.
inline float atomicAdd(float* address, float value) {
  const bool shared = detail::is_shared_memory(address, sizeof(float));
  return detail::change_atomically(address, [=](float old) {
    return shared ? __fadd_rn(old, value) : detail::scalar<"add.rn.ftz.f32", float>(old, value);
  });
}
inline double atomicAdd(double* address, double value) {
  return detail::change_atomically(address, [=](double old) { return __dadd_rn(old, value); });
}

}  // namespace lastbit::builtins

// NOLINTEND(bugprone-macro-parentheses)
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
