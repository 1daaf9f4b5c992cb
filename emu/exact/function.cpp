#include "exact/function.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#define MPFR_USE_INTMAX_T
#include <mpfr.h>

#include "lastbit/detail/arithmetic.hpp"
#include "support/fail.hpp"

namespace lastbit::internal {
namespace {

// Far beyond every format, and small enough for encode() to add to.
constexpr int farthest_exponent = 1 << 24;

class MpfrWorkspace {
 public:
  MpfrWorkspace() { mpfr_inits2(64, &x, &y, &result, static_cast<mpfr_ptr>(nullptr)); }
  ~MpfrWorkspace() {
    mpfr_clears(&x, &y, &result, static_cast<mpfr_ptr>(nullptr));
    mpfr_free_cache2(MPFR_FREE_LOCAL_CACHE);
  }
  MpfrWorkspace(const MpfrWorkspace&) = delete;
  MpfrWorkspace& operator=(const MpfrWorkspace&) = delete;

  __mpfr_struct x{};
  __mpfr_struct y{};
  __mpfr_struct result{};
};

MpfrWorkspace& mpfr_workspace() {
  thread_local MpfrWorkspace workspace;
  return workspace;
}

// MPFR keeps its exponent range and flags for each thread, and the caller may use it too.
class MpfrState {
 public:
  MpfrState() {
    mpfr_set_emin(-farthest_exponent);
    mpfr_set_emax(farthest_exponent);
  }
  ~MpfrState() {
    mpfr_set_emin(emin_);
    mpfr_set_emax(emax_);
    mpfr_flags_restore(flags_, MPFR_FLAGS_ALL);
  }
  MpfrState(const MpfrState&) = delete;
  MpfrState& operator=(const MpfrState&) = delete;

 private:
  mpfr_exp_t emin_ = mpfr_get_emin();
  mpfr_exp_t emax_ = mpfr_get_emax();
  mpfr_flags_t flags_ = mpfr_flags_save();
};

mpfr_srcptr to_mpfr(const Number& number, mpfr_ptr target) {
  if (number.is_nan()) mpfr_set_nan(target);
  if (number.is_infinite()) mpfr_set_inf(target, 1);
  if (number.is_finite()) mpfr_set_uj_2exp(target, number.significand, number.exponent, MPFR_RNDZ);
  if (number.negative) mpfr_neg(target, target, MPFR_RNDZ);
  return target;
}

// `truncated` was rounded toward zero, so an overflow left it finite and an underflow left a zero.
Number from_mpfr(mpfr_ptr truncated, bool inexact) {
  if (mpfr_nan_p(truncated)) return {.kind = Number::Kind::nan};
  const bool negative = mpfr_signbit(truncated);
  if (mpfr_inf_p(truncated)) return {.kind = Number::Kind::infinite, .negative = negative};
  if (mpfr_zero_p(truncated)) {
    return {.negative = negative, .exponent = inexact ? -farthest_exponent : 0, .significand = inexact};
  }
  const auto exponent = static_cast<int>(mpfr_get_exp(truncated)) - 64;
  mpfr_abs(truncated, truncated, MPFR_RNDZ);
  mpfr_set_exp(truncated, 64);
  return {.negative = negative,
          .exponent = exponent,
          .significand = mpfr_get_uj(truncated, MPFR_RNDZ) | std::uint64_t{inexact}};
}

template <int (*Function)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t)>
Number mpfr_unary(const Number& x, const Number& /*y*/) {
  const MpfrState state;
  MpfrWorkspace& space = mpfr_workspace();
  const int error = Function(&space.result, to_mpfr(x, &space.x), MPFR_RNDZ);
  return from_mpfr(&space.result, error != 0);
}

template <int (*Function)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t)>
Number mpfr_binary(const Number& x, const Number& y) {
  const MpfrState state;
  MpfrWorkspace& space = mpfr_workspace();
  const int error = Function(&space.result, to_mpfr(x, &space.x), to_mpfr(y, &space.y), MPFR_RNDZ);
  return from_mpfr(&space.result, error != 0);
}

// MPFR gives +infinity for -0, where IEEE 754 and the GPUs keep the sign.
Number reciprocal_root(const Number& x, const Number& y) {
  if (x.is_zero()) return {.kind = Number::Kind::infinite, .negative = x.negative};
  return mpfr_unary<mpfr_rec_sqrt>(x, y);
}

}  // namespace

std::span<const RealFunction> real_functions() {
  static constexpr std::array functions{
      RealFunction{"rsqrt", 1, reciprocal_root},         RealFunction{"cbrt", 1, mpfr_unary<mpfr_cbrt>},
      RealFunction{"hypot", 2, mpfr_binary<mpfr_hypot>}, RealFunction{"exp", 1, mpfr_unary<mpfr_exp>},
      RealFunction{"exp2", 1, mpfr_unary<mpfr_exp2>},    RealFunction{"exp10", 1, mpfr_unary<mpfr_exp10>},
      RealFunction{"expm1", 1, mpfr_unary<mpfr_expm1>},  RealFunction{"log", 1, mpfr_unary<mpfr_log>},
      RealFunction{"log2", 1, mpfr_unary<mpfr_log2>},    RealFunction{"log10", 1, mpfr_unary<mpfr_log10>},
      RealFunction{"log1p", 1, mpfr_unary<mpfr_log1p>},  RealFunction{"pow", 2, mpfr_binary<mpfr_pow>},
      RealFunction{"sin", 1, mpfr_unary<mpfr_sin>},      RealFunction{"cos", 1, mpfr_unary<mpfr_cos>},
      RealFunction{"tan", 1, mpfr_unary<mpfr_tan>},      RealFunction{"asin", 1, mpfr_unary<mpfr_asin>},
      RealFunction{"acos", 1, mpfr_unary<mpfr_acos>},    RealFunction{"atan", 1, mpfr_unary<mpfr_atan>},
      RealFunction{"atan2", 2, mpfr_binary<mpfr_atan2>}, RealFunction{"sinh", 1, mpfr_unary<mpfr_sinh>},
      RealFunction{"cosh", 1, mpfr_unary<mpfr_cosh>},    RealFunction{"tanh", 1, mpfr_unary<mpfr_tanh>},
      RealFunction{"asinh", 1, mpfr_unary<mpfr_asinh>},  RealFunction{"acosh", 1, mpfr_unary<mpfr_acosh>},
      RealFunction{"atanh", 1, mpfr_unary<mpfr_atanh>},  RealFunction{"erf", 1, mpfr_unary<mpfr_erf>},
      RealFunction{"erfc", 1, mpfr_unary<mpfr_erfc>},    RealFunction{"tgamma", 1, mpfr_unary<mpfr_gamma>},
  };
  return functions;
}

}  // namespace lastbit::internal

lastbit::Number lastbit::detail::arithmetic::real_function(std::string_view name, const Number& x,
                                                           const Number& y) {
  for (const internal::RealFunction& function : internal::real_functions()) {
    if (function.name == name) return function.value(x, y);
  }
  internal::fail("unknown function '{}'", name);
}
