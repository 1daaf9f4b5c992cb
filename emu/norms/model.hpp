// One row as a kernel computes it, to the bit, under a recipe and perhaps a fault.
#pragma once

#include <array>

#include "norms/fault.hpp"

namespace lastbit::norms {

class RowModel {
 public:
  RowModel(const Problem& problem, const Fault& fault, std::int64_t row);

  [[nodiscard]] Statistics statistics(const Sums& sums);

  /// What the row is multiplied by, or under a recipe that divides or takes a logarithm, its other operand.
  [[nodiscard]] double scale(const Recipe& recipe, const Statistics& statistics) const;
  /// What the weight multiplies; for a softmax, the exponential.
  [[nodiscard]] double normalized(const Recipe& recipe, double centre, double scale, std::int64_t j) const;
  [[nodiscard]] double element(const Recipe& recipe, double centre, double scale, std::int64_t j) const;

  /// Whether the recipe gives every element of `got` from these statistics.
  [[nodiscard]] bool gives(const Recipe& recipe, const Statistics& statistics, const Values& got);

  [[nodiscard]] const Values& x() const { return x_; }
  [[nodiscard]] const Values& weight() const { return fault_.weight ? weight_ : problem_.weight; }
  [[nodiscard]] const Values& bias() const { return fault_.bias ? bias_ : problem_.bias; }

 private:
  [[nodiscard]] const Values& terms(Fault::Scope statistic) const;
  [[nodiscard]] double divided(const Sums& sums, double sum, Fault::Scope statistic) const;
  [[nodiscard]] double narrowed(bool applies, double value) const;
  [[nodiscard]] double sum(const Sums& sums, const Values& terms,
                           std::optional<double> squares_about = {}) const;
  [[nodiscard]] double exponential(const Sums& sums, double x, double maximum) const;
  [[nodiscard]] Statistics softmax_statistics(const Sums& sums);
  [[nodiscard]] Statistics online_statistics(const Sums& sums) const;
  [[nodiscard]] Statistics norm_statistics(const Sums& sums) const;
  [[nodiscard]] Statistics welford_statistics(const Sums& sums) const;
  [[nodiscard]] double softmax_element(const Recipe& recipe, double centre, double scale,
                                       std::int64_t j) const;
  [[nodiscard]] double norm_element(const Recipe& recipe, double centre, double scale, std::int64_t j) const;

  const Problem& problem_;
  const Fault& fault_;
  std::int64_t row_;
  bool centres_output_;
  Values x_;
  Values terms_;
  Values normalized_;
  Values weight_;
  Values bias_;
  std::array<Values, 6> exponentials_;  // For each form of exp, and for f64.
  std::int64_t last_miss_ = 0;
};

/// The result, once it is rounded to the working format, as the kernel stores it.
[[nodiscard]] double stored(const Problem& problem, const Fault& fault, double value);

}  // namespace lastbit::norms
