#include "norms/truth.hpp"

#include <algorithm>
#include <deque>
#include <limits>

#include "exact/mpfr.hpp"

namespace lastbit::norms {
namespace {

class BigFloat {
 public:
  explicit BigFloat(int precision = 160) {
    mpfr_init2(&value_, precision);
    mpfr_set_zero(&value_, 1);
  }
  ~BigFloat() { mpfr_clear(&value_); }
  BigFloat(const BigFloat&) = delete;
  BigFloat& operator=(const BigFloat&) = delete;

  mpfr_ptr get() { return &value_; }

 private:
  __mpfr_struct value_{};
};

// The row again in MPFR, for results that lie too near a rounding boundary for doubles to decide.
class PreciseRow {
 public:
  PreciseRow(const Problem& problem, const TrueRow& row) : problem_(problem), row_(row) {
    if (problem.kind == Kind::layer_norm) {
      for (const double x : row.x) mpfr_add_d(total_.get(), total_.get(), x, MPFR_RNDN);
    }
    mpfr_ptr divisor = divisor_.get();
    for (const double x : row.x) {
      mpfr_ptr numerator = numerators_.emplace_back().get();
      set_numerator(numerator, x);
      if (problem.is_softmax()) {
        mpfr_add(divisor, divisor, numerator, MPFR_RNDN);
      } else {
        mpfr_fma(divisor, numerator, numerator, divisor, MPFR_RNDN);
      }
    }
    if (problem.is_softmax()) return;
    mpfr_div_si(divisor, divisor, problem.n, MPFR_RNDN);
    mpfr_add_d(divisor, divisor, problem.eps, MPFR_RNDN);
    mpfr_sqrt(divisor, divisor, MPFR_RNDN);
  }

  Number result(std::int64_t j) {
    mpfr_ptr y = result_.get();
    mpfr_mul_d(y, numerators_[j].get(), problem_.weight[j], MPFR_RNDN);
    mpfr_div(y, y, divisor_.get(), MPFR_RNDN);
    if (problem_.has_bias) mpfr_add_d(y, y, problem_.bias[j], MPFR_RNDN);
    mpfr_ptr cut = &workspace_.result;
    const bool inexact = mpfr_set(cut, y, MPFR_RNDZ) != 0;
    return internal::from_mpfr(cut, inexact);
  }

 private:
  // Holds any sum of a row's doubles without rounding, so that x - mean loses nothing to cancellation.
  static constexpr int exact_bits = 2176;

  void set_numerator(mpfr_ptr numerator, double x) {
    mpfr_set_d(numerator, x, MPFR_RNDN);
    if (problem_.is_softmax()) {
      mpfr_sub_d(numerator, numerator, row_.statistics.centre, MPFR_RNDN);
      mpfr_exp(numerator, numerator, MPFR_RNDN);
    } else if (problem_.kind == Kind::layer_norm) {
      mpfr_mul_si(numerator, numerator, problem_.n, MPFR_RNDN);
      mpfr_sub(numerator, numerator, total_.get(), MPFR_RNDN);
      mpfr_div_si(numerator, numerator, problem_.n, MPFR_RNDN);
    }
  }

  internal::MpfrWorkspace& workspace_ = internal::mpfr_workspace();
  internal::MpfrState state_;
  const Problem& problem_;
  const TrueRow& row_;
  BigFloat total_{exact_bits};
  BigFloat divisor_;
  BigFloat result_;
  std::deque<BigFloat> numerators_;
};

}  // namespace

Statistics statistics_of(Kind kind, const Values& x) {
  const auto n = static_cast<double>(x.size());
  CarefulSum spread;
  if (kind == Kind::softmax) {
    double maximum = -std::numeric_limits<double>::infinity();
    for (const double value : x) maximum = std::max(maximum, value);
    for (const double value : x) spread.add(std::exp(value - maximum));
    return {maximum, spread.value()};
  }
  CarefulSum total;
  if (kind == Kind::layer_norm) {
    for (const double value : x) total.add(value);
  }
  const double mean = total.value() / n;
  for (const double value : x) spread.add((value - mean) * (value - mean));
  return {mean, spread.value() / n};
}

TrueRow::TrueRow(const Problem& problem, Values row)
    : x(std::move(row)), statistics(statistics_of(problem.kind, x)), z(x.size()), y(x.size()) {
  const bool softmax = problem.is_softmax();
  const auto is_mask = [&](double value) { return softmax && std::isinf(value) && value < 0; };
  is_finite = std::ranges::all_of(x, [&](double value) { return std::isfinite(value) || is_mask(value); });
  is_masked = std::ranges::all_of(x, is_mask);
  factor = 1 / (softmax ? statistics.spread : std::sqrt(statistics.spread + problem.eps));
  for (std::size_t j = 0; j < x.size(); ++j) {
    z[j] = softmax ? std::exp(x[j] - statistics.centre) : (x[j] - statistics.centre) * factor;
    y[j] = z[j] * (softmax ? factor : problem.weight[j]);
    if (problem.has_bias) y[j] += problem.bias[j];
  }
}

std::vector<std::uint64_t> round_correctly(const Problem& problem, TrueRow& row) {
  constexpr double margin = 0x1p-48;  // 32 roundings of a double.
  const double centre = row.statistics.centre;
  const double squared_divisor = row.statistics.spread + problem.eps;
  const bool in_range = squared_divisor > 0x1p-900 && std::isfinite(squared_divisor);
  const double offset = problem.kind == Kind::layer_norm ? 1 + std::abs(centre) * row.factor : 0;
  std::optional<PreciseRow> precise;
  std::vector<std::uint64_t> codes(problem.n);
  for (std::int64_t j = 0; j < problem.n; ++j) {
    const double y = row.y[j];
    const double error =
        margin * (problem.is_softmax() ? y * (1 + std::min(centre - row.x[j], 800.0))
                                       : (std::abs(row.z[j]) + offset) * std::abs(problem.weight[j]) +
                                             std::abs(problem.bias[j]));
    const bool has_number = row.is_finite && !row.is_masked;
    codes[j] = from_double(std::isnan(y) ? std::numeric_limits<double>::quiet_NaN() : y, problem.out).code;
    if (!has_number) continue;
    if (in_range && problem.out != formats::f64) {
      if (error == 0 || !std::isfinite(error)) continue;
      if (from_double(y - error, problem.out).code == from_double(y + error, problem.out).code) continue;
    }
    if (!precise) precise.emplace(problem, row);
    const Number result = precise->result(j);
    codes[j] = encode(result, problem.out).code;
    row.y[j] = std::bit_cast<double>(encode(result, formats::f64).code);
  }
  return codes;
}

}  // namespace lastbit::norms
