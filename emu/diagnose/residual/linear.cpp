#include "diagnose/residual/linear.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "exact/reference.hpp"
#include "support/integer.hpp"

namespace lastbit::internal::diagnose {

void Doubles::add_row(std::span<const double> row) {
  values.insert(values.end(), row.begin(), row.end());
  columns = std::ssize(row);
  ++rows;
}

Doubles Doubles::transposed() const {
  constexpr std::int64_t band = 8;
  Doubles turned(columns, rows);
  for (std::int64_t first = 0; first < rows; first += band) {
    for (std::int64_t j = 0; j < columns; ++j) {
      for (std::int64_t i = first; i < std::min(rows, first + band); ++i) turned[j][i] = (*this)[i][j];
    }
  }
  return turned;
}

double dot(std::span<const double> x, std::span<const double> y) {
  std::array<double, 4> sums{};
  std::size_t i = 0;
  for (; i + 4 <= x.size(); i += 4) {
    sums = {sums[0] + x[i] * y[i], sums[1] + x[i + 1] * y[i + 1], sums[2] + x[i + 2] * y[i + 2],
            sums[3] + x[i + 3] * y[i + 3]};
  }
  for (; i < x.size(); ++i) sums[0] += x[i] * y[i];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

double rms_of(std::span<const double> x) {
  return x.empty() ? 0 : std::sqrt(dot(x, x) / static_cast<double>(x.size()));
}

void centre(std::span<double> numbers) {
  const double mean =
      std::accumulate(numbers.begin(), numbers.end(), 0.0) / static_cast<double>(numbers.size());
  for (double& number : numbers) number -= mean;
}

Doubles row_products(const Doubles& a, const Doubles& b) {
  constexpr std::int64_t slice = 128;
  Doubles products(a.rows, b.rows);
  if (std::min(a.rows, b.rows) <= 8) {
    for (std::int64_t j = 0; j < b.rows; ++j) {
      for (std::int64_t i = 0; i < a.rows; ++i) products[i][j] = dot(a[i], b[j]);
    }
    return products;
  }
  Doubles sums(round_up(a.rows, 4), round_up(b.rows, 16));
  Doubles right(slice, sums.columns);
  for (std::int64_t first = 0; first < a.columns; first += slice) {
    const std::int64_t depth = std::min(slice, a.columns - first);
    Doubles left(sums.rows, depth);
    for (std::int64_t i = 0; i < a.rows; ++i) std::ranges::copy(a[i].subspan(first, depth), left[i].begin());
    for (std::int64_t j = 0; j < b.rows; ++j) {
      for (std::int64_t k = 0; k < depth; ++k) right[k][j] = b[j][first + k];
    }
    multiply_add_float64(left.values.data(), right.values.data(), sums.values.data(), sums.rows, depth,
                         sums.columns);
  }
  for (std::int64_t i = 0; i < a.rows; ++i) std::ranges::copy(sums[i].first(b.rows), products[i].begin());
  return products;
}

NormalEquations::NormalEquations(Doubles features)
    : features_(std::move(features)),
      inverse_factor_(features_.rows, features_.rows),
      unit_errors_(features_.rows) {
  constexpr double implied = 1e-11;
  const std::int64_t count = features_.rows;
  Doubles factor = row_products(features_, features_);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::span<double> row = factor[i];
    for (std::int64_t j = 0; j < i; ++j)
      row[j] = factor[j][j] == 0 ? 0 : (row[j] - dot(row.first(j), factor[j])) / factor[j][j];
    const double rest = row[i] - dot(row.first(i), row);
    row[i] = rest > implied * row[i] ? std::sqrt(rest) : 0;
    rank_ += row[i] > 0 ? 1 : 0;
  }
  for (std::int64_t j = 0; j < count; ++j) {
    std::vector<double> column(count);
    for (std::int64_t i = j; i < count; ++i) {
      const double known = dot(factor[i].subspan(j, i - j), std::span(column).subspan(j));
      column[i] = factor[i][i] == 0 ? 0 : ((i == j ? 1 : 0) - known) / factor[i][i];
      inverse_factor_[i][j] = column[i];
    }
    unit_errors_[j] =
        factor[j][j] == 0 ? std::numeric_limits<double>::infinity() : std::sqrt(dot(column, column));
  }
}

NormalEquations::Solution NormalEquations::solve(std::span<const double> target, double least_rms,
                                                 std::int64_t equations) const {
  const std::int64_t count = features_.rows;
  Solution solution{.coefficients = std::vector<double>(count), .leftover = {target.begin(), target.end()}};
  std::vector<double> overlaps(count);
  for (std::int64_t i = 0; i < count; ++i) {
    overlaps[i] = dot(features_[i], target);
    const std::span<const double> row = inverse_factor_[i].first(i + 1);
    const double along = dot(row, overlaps);
    for (std::int64_t j = 0; j <= i; ++j) solution.coefficients[j] += along * row[j];
  }
  for (std::int64_t i = 0; i < count; ++i) {
    const std::span<const double> feature = features_[i];
    for (std::size_t e = 0; e < target.size(); ++e)
      solution.leftover[e] -= solution.coefficients[i] * feature[e];
  }
  const auto freedom = static_cast<double>((equations > 0 ? equations : std::ssize(target)) - rank_);
  solution.rms =
      freedom > 0 ? std::sqrt(dot(solution.leftover, solution.leftover) / freedom) : rms_of(target);
  solution.errors = unit_errors_;
  for (double& error : solution.errors) error *= std::max({solution.rms, least_rms, 0x1p-500});
  return solution;
}

double NormalEquations::cost(std::int64_t features, std::int64_t equations) {
  const auto count = static_cast<double>(features);
  return count * (static_cast<double>(equations) * (count / 12 + 5) + count * count / 5) + 1000;
}

double simplest_near(double measured, double error) {
  const auto is_near = [&](double value) { return std::abs(value - measured) <= 3 * error; };
  if (is_near(std::round(measured)) && error < 0.25) return std::round(measured);
  if (measured == 0 || !std::isfinite(measured)) return measured;
  const double power = std::copysign(std::exp2(std::round(std::log2(std::abs(measured)))), measured);
  if (is_near(power)) return power;
  for (int digits = 0; digits < 7; ++digits) {
    const double place = std::pow(10.0, digits - std::floor(std::log10(std::abs(measured))));
    if (const double decimal = std::round(measured * place) / place; is_near(decimal)) return decimal;
    if (const double part = 1 / std::round(1 / measured); digits == 1 && is_near(part)) return part;
  }
  return measured;
}

}  // namespace lastbit::internal::diagnose
