// Part of lastbit/lanes.hpp: CUDA's approximate functions, for the emulator.
#pragma once

#include <cmath>

#include "lastbit/lanes/halves.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's names.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.

namespace lastbit::builtins {

#define LASTBIT_FUNCTION(name) \
  inline float lastbit_##name(float a) { return detail::scalar<"__" #name ".f32", float>(a); }
LASTBIT_FUNCTION(exp10f)
LASTBIT_FUNCTION(logf)
LASTBIT_FUNCTION(log2f)
LASTBIT_FUNCTION(log10f)
LASTBIT_FUNCTION(sinf)
LASTBIT_FUNCTION(cosf)
LASTBIT_FUNCTION(tanf)
LASTBIT_FUNCTION(tanhf)
LASTBIT_FUNCTION(expf)
#undef LASTBIT_FUNCTION

inline float lastbit_powf(float a, float b) { return detail::scalar<"__powf.f32", float>(a, b); }
inline float lastbit_rsqrtf(float a) { return detail::scalar<"rsqrtf.f32", float>(a); }
inline float __fdividef(float a, float b) { return detail::scalar<"__fdividef.f32", float>(a, b); }
inline void lastbit_sincosf(float a, float* sine, float* cosine) {
  *sine = lastbit_sinf(a);
  *cosine = lastbit_cosf(a);
}

// As under nvcc, host code gets the host's library.
inline float lastbit_library_expf(float a) noexcept {
  return detail::is_in_kernel() ? detail::scalar<"expf.f32", float>(a) : std::exp(a);
}
inline float lastbit_library_exp2f(float a) noexcept {
  return detail::is_in_kernel() ? detail::scalar<"exp2f.f32", float>(a) : std::exp2(a);
}

#define LASTBIT_FUNCTION(T, type, name)                                      \
  inline T h##name(T a) { return detail::scalar<"h" #name "." type, T>(a); } \
  inline T##2 h2##name(T##2 a) { return {h##name(a.x), h##name(a.y)}; }
#define LASTBIT_FUNCTIONS(T, type)            \
  LASTBIT_FUNCTION(T, type, exp)              \
  LASTBIT_FUNCTION(T, type, exp2)             \
  LASTBIT_FUNCTION(T, type, exp10)            \
  LASTBIT_FUNCTION(T, type, log)              \
  LASTBIT_FUNCTION(T, type, log2)             \
  LASTBIT_FUNCTION(T, type, log10)            \
  LASTBIT_FUNCTION(T, type, rcp)              \
  LASTBIT_FUNCTION(T, type, rsqrt)            \
  LASTBIT_FUNCTION(T, type, sqrt)             \
  inline T __hdiv(T a, T b) { return a / b; } \
  inline T##2 __h2div(T##2 a, T##2 b) { return a / b; }
LASTBIT_FUNCTIONS(__half, "f16")
LASTBIT_FUNCTIONS(__nv_bfloat16, "bf16")
#undef LASTBIT_FUNCTIONS
#undef LASTBIT_FUNCTION

}  // namespace lastbit::builtins

// The C library declares functions of all these names, so only a macro can take their place.
#define __expf lastbit_expf
#define __exp10f lastbit_exp10f
#define __logf lastbit_logf
#define __log2f lastbit_log2f
#define __log10f lastbit_log10f
#define __sinf lastbit_sinf
#define __cosf lastbit_cosf
#define __sincosf lastbit_sincosf
#define __tanf lastbit_tanf
#define __tanhf lastbit_tanhf
#define __powf lastbit_powf
#define rsqrtf lastbit_rsqrtf
#define expf lastbit_library_expf
#define exp2f lastbit_library_exp2f

// For `std::expf`, which the macros rewrite too.
namespace std {
using lastbit::builtins::lastbit_library_exp2f;
using lastbit::builtins::lastbit_library_expf;
}  // namespace std

// NOLINTEND(bugprone-macro-parentheses)
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
