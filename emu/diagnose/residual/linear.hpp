// Products and least squares in doubles. Eigen would need a build for each processor to be as quick, and its
// templates would clash with those of a user's own version.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace lastbit::internal::diagnose {

/// A matrix by rows.
struct Doubles {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::vector<double> values{};

  Doubles() = default;
  Doubles(std::int64_t row_count, std::int64_t column_count)
      : rows(row_count), columns(column_count), values(row_count * column_count) {}

  [[nodiscard]] std::span<double> operator[](std::int64_t row) {
    return {values.data() + row * columns, static_cast<std::size_t>(columns)};
  }
  [[nodiscard]] std::span<const double> operator[](std::int64_t row) const {
    return {values.data() + row * columns, static_cast<std::size_t>(columns)};
  }

  void add_row(std::span<const double> row);
  [[nodiscard]] Doubles transposed() const;
};

[[nodiscard]] double dot(std::span<const double> x, std::span<const double> y);
[[nodiscard]] double rms_of(std::span<const double> x);

/// Subtracts their mean.
void centre(std::span<double> numbers);

/// Each row of `a` times each row of `b`.
[[nodiscard]] Doubles row_products(const Doubles& a, const Doubles& b);

/// The normal equations of some features, each a row with a value for every equation.
class NormalEquations {
 public:
  struct Solution {
    std::vector<double> coefficients{};
    std::vector<double> errors{};  ///< Infinite for a feature that the others imply, whose coefficient is 0.
    std::vector<double> leftover{};
    double rms = 0;  ///< Of the leftover, for each degree of freedom.
  };

  explicit NormalEquations(Doubles features);

  [[nodiscard]] const Doubles& features() const { return features_; }

  /// The errors assume a noise of at least `least_rms`. `equations` are those that are not all zero.
  [[nodiscard]] Solution solve(std::span<const double> target, double least_rms = 0,
                               std::int64_t equations = 0) const;

  /// In the steps of a Budget.
  [[nodiscard]] static double cost(std::int64_t features, std::int64_t equations);

 private:
  Doubles features_;
  Doubles inverse_factor_;  // Of Cholesky's, lower triangular.
  std::vector<double> unit_errors_;
  std::int64_t rank_ = 0;
};

/// The number that a programmer is likeliest to have written, within three errors of a measured one.
[[nodiscard]] double simplest_near(double measured, double error);

}  // namespace lastbit::internal::diagnose
