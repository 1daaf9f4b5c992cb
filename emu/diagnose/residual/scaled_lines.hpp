// Rows of A or columns of B in doubles, as a formula reads and scales them.
#pragma once

#include "diagnose/residual/formula.hpp"
#include "diagnose/residual/linear.hpp"

namespace lastbit::internal::diagnose {

/// Rounds to a format's precision, by Veltkamp's split. It ignores the format's range.
struct Rounder {
  double splitter;

  explicit Rounder(const Format& format) : splitter(std::ldexp(1, 52 - format.fraction_bits) + 1) {}
  double operator()(double value) const {
    const double large = value * splitter;
    return std::isfinite(large) ? large - (large - value) : value;
  }
};

struct ScaledLines {
  Doubles values{};
  std::vector<double> squares{};  ///< Their sum, for each line.
  std::vector<bool> is_open{};    ///< Some number of the line is unknown, and stands at its tensor's mean.
};

/// By default, of all terms.
[[nodiscard]] ScaledLines scaled_lines_of(const Formula& formula, Side side, std::int64_t slab,
                                          const Indices& lines, std::optional<Span> terms = std::nullopt);

[[nodiscard]] bool reads_alike(const Formula& one, const Formula& other, Side side);

/// Cuts the terms into runs in which so many lines take about a megabyte.
[[nodiscard]] std::vector<Span> slices_for(std::int64_t lines, std::int64_t terms);

}  // namespace lastbit::internal::diagnose
