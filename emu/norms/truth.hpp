// A row's result in real numbers.
#pragma once

#include <cmath>

#include "norms/problem.hpp"

namespace lastbit::norms {

/// Neumaier's compensated sum, whose error does not grow with the number of terms.
class CarefulSum {
 public:
  void add(double term) {
    const double sum = sum_ + term;
    lost_ += std::abs(sum_) >= std::abs(term) ? (sum_ - sum) + term : (term - sum) + sum_;
    sum_ = sum;
  }
  [[nodiscard]] double value() const { return std::isfinite(sum_) ? sum_ + lost_ : sum_; }

 private:
  double sum_ = 0;
  double lost_ = 0;
};

/// The maximum and the sum of exp(x - maximum); 0 and the mean square; or the mean and the variance.
struct Statistics {
  double centre = 0;
  double spread = 0;
};

[[nodiscard]] Statistics statistics_of(Kind kind, const Values& x);

/// In doubles, to a few of their roundings.
struct TrueRow {
  TrueRow(const Problem& problem, std::int64_t index) : TrueRow(problem, problem.row(index)) {}
  TrueRow(const Problem& problem, Values row);

  Values x;
  Statistics statistics{};
  double factor = 0;  ///< 1 over the sum, or over the root.
  Values z{};         ///< exp(x - maximum), or the row before the weight and the bias.
  Values y{};
  bool is_finite = true;   ///< No input is NaN or infinite, but for the -inf of a mask.
  bool is_masked = false;  ///< Every score is -inf.
};

/// The codes of the correctly rounded results. It makes `row.y` more accurate where that was needed.
[[nodiscard]] std::vector<std::uint64_t> round_correctly(const Problem& problem, TrueRow& row);

}  // namespace lastbit::norms
