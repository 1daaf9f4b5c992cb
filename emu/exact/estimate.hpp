// The commonest functions in f64, with a proven bound, so that only a few f32 results need MPFR.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace lastbit::internal {

struct FunctionEstimate {
  /// Within a relative 2^-41 of the true value. Where that lies very near 1 or the operand, or beyond the
  /// range of f32, this may instead be another number between the same two boundaries.
  double value = 0;
  bool exact = false;  ///< It is the true value, as every NaN and infinity is.

  /// Whether it rounds as the true value does, in every mode and every format that f32 holds. Each boundary
  /// of such a rounding is a number of 25 bits.
  [[nodiscard]] bool settles() const {
    constexpr std::uint64_t margin = 1 << 13;  // Of the f64's last place, and so at least 2^-40 of it.
    return exact || ((std::bit_cast<std::uint64_t>(value) + margin) & ((1 << 28) - 1)) > 2 * margin;
  }
};

/// For operands that f32 holds. Needs the default floating-point state.
using Estimator = FunctionEstimate (*)(double x, double y);

/// By the name of a RealFunction. Null if it has none.
[[nodiscard]] Estimator find_estimator(std::string_view name);

}  // namespace lastbit::internal
