#include "norms/fit.hpp"

namespace lastbit::norms {
namespace {

double coarsest_roundoff(const Problem& problem) {
  double roundoff = unit_roundoff(problem.out);
  for (const Format& format : problem.casts) roundoff = std::max(roundoff, unit_roundoff(format));
  return roundoff;
}

RowFit fit_softmax_row(const Problem& problem, const TrueRow& truth, const Slack& slack, const Values& got) {
  const double floor = least_normal(problem.out) * unit_roundoff(problem.out) + slack.floor;
  LineFit fit;
  for (std::int64_t j = 0; j < problem.n; ++j) {
    if (got[j] == 0) continue;
    const double x = truth.x[j] - truth.statistics.centre;
    fit.add(x, std::log(got[j] / truth.factor),
            2 * coarsest_roundoff(problem) + 2 * floor / std::abs(got[j]) + slack.centre - slack.slope * x);
  }
  const LineFit::Line line = fit.line_with_slope(1);
  const double gain = std::exp(line.offset);
  bool fits = line.fits;
  for (std::int64_t j = 0; j < problem.n; ++j) fits = fits && (got[j] != 0 || gain * truth.y[j] < 8 * floor);
  return {.gain = gain, .gain_error = gain * line.offset_error, .fits = fits, .scores = fit.line()};
}

}  // namespace

void LineFit::add(double x, double y, double error) {
  if (!std::isfinite(x + y)) {
    is_finite_ = false;
  } else if (std::isfinite(error) && error > 0) {
    points_.push_back({x, y, error});
    least_error_ = std::min(least_error_, error);
  }
}

LineFit::Line LineFit::tested(Line line) const {
  double squares = 0;
  double worst = 0;
  for (const auto& [x, y, error] : points_) {
    const double miss = std::abs(y - line.slope * x - line.offset) / error;
    squares += miss * miss;
    worst = std::max(worst, miss);
  }
  line.fits = is_finite_ && squares <= static_cast<double>(points_.size()) && worst < 4;
  return line;
}

LineFit::Line LineFit::line_with_slope(double slope) const {
  double total = 0;
  double sum = 0;
  for (const auto& [x, y, error] : points_) {
    total += weight(error);
    sum += weight(error) * (y - slope * x);
  }
  if (total == 0) return tested({.slope = slope});
  return tested({.slope = slope, .offset = sum / total, .offset_error = least_error_ / std::sqrt(total)});
}

LineFit::Line LineFit::line_with_offset(double offset) const {
  double total = 0;
  double sum = 0;
  for (const auto& [x, y, error] : points_) {
    total += weight(error) * x * x;
    sum += weight(error) * x * (y - offset);
  }
  if (total == 0) return tested({.slope = 1, .offset = offset});
  return tested({.slope = sum / total, .offset = offset, .slope_error = least_error_ / std::sqrt(total)});
}

LineFit::Line LineFit::line() const {
  double total = 0;
  double mean_x = 0;
  double mean_y = 0;
  for (const auto& [x, y, error] : points_) {
    total += weight(error);
    mean_x += weight(error) * x;
    mean_y += weight(error) * y;
  }
  mean_x /= total;
  mean_y /= total;
  double xx = 0;
  double xy = 0;
  for (const auto& [x, y, error] : points_) {
    xx += weight(error) * (x - mean_x) * (x - mean_x);
    xy += weight(error) * (x - mean_x) * (y - mean_y);
  }
  if (!(xx > 1e-24 * total * mean_x * mean_x)) return line_with_slope(1);
  return tested({.slope = xy / xx,
                 .offset = mean_y - xy / xx * mean_x,
                 .slope_error = least_error_ / std::sqrt(xx),
                 .offset_error = least_error_ * std::sqrt(1 / total + mean_x * mean_x / xx)});
}

double fit_error(const Problem& problem, const Forecast& forecast, std::int64_t j, double got) {
  const double parts = std::abs(got) + std::abs(got - problem.bias[j]) + 2 * least_normal(problem.out);
  return coarsest_roundoff(problem) * parts + forecast.working_error(j) / 4;
}

RowFit fit_row(const Problem& problem, const TrueRow& truth, const Slack& slack, const Values& got) {
  if (problem.is_softmax()) return fit_softmax_row(problem, truth, slack, got);
  const Forecast forecast(problem, truth, slack);
  LineFit fit;
  for (std::int64_t j = 0; j < problem.n; ++j) {
    const double w = problem.weight[j];
    if (w != 0 && std::isfinite(w + problem.bias[j]))
      fit.add(truth.z[j], (got[j] - problem.bias[j]) / w,
              fit_error(problem, forecast, j, got[j]) / std::abs(w));
  }
  const LineFit::Line line = problem.kind == Kind::layer_norm ? fit.line() : fit.line_with_offset(0);
  return {line.slope, line.slope_error, line.offset, line.offset_error, line.fits};
}

}  // namespace lastbit::norms
