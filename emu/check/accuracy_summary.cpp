#include "check/accuracy_summary.hpp"

#include <algorithm>
#include <cmath>

#include "lastbit/rounding.hpp"
#include "support/float_environment.hpp"

namespace lastbit::internal {
namespace {

bool is_measurable(const SampledPoint& point, const Format& format) {
  return std::isfinite(point.exact) && decode(point.got, format).is_finite() &&
         decode(point.golden, format).is_finite();
}

Report::Error summarise_side(std::span<const SampledPoint> points, const Format& format,
                             std::uint64_t SampledPoint::* side) {
  const std::vector<double> ulps = sorted_ulp_errors(points, format, side);
  if (ulps.empty()) return {};
  Report::Error error{.median_ulp = (ulps[(ulps.size() - 1) / 2] + ulps[ulps.size() / 2]) / 2,
                      .max_ulp = ulps.back()};
  double error_norm = 0;
  double exact_norm = 0;
  for (const SampledPoint& point : points) {
    if (!is_measurable(point, format)) continue;
    const double distance = std::abs(to_double(point.*side, format) - point.exact);
    error.max_abs = std::max(error.max_abs, distance);
    error_norm = std::hypot(error_norm, distance);  // Squares of f64 values could overflow.
    exact_norm = std::hypot(exact_norm, point.exact);
  }
  error.relative_rms = error_norm == 0 ? 0 : error_norm / exact_norm;
  return error;
}

}  // namespace

std::vector<double> sorted_ulp_errors(std::span<const SampledPoint> points, const Format& format,
                                      std::uint64_t SampledPoint::* side) {
  const DefaultFloatEnvironment environment;
  std::vector<double> ulps;
  for (const SampledPoint& point : points) {
    if (!is_measurable(point, format)) continue;
    const int binade =
        std::max(point.exact == 0 ? format.min_exponent() : std::ilogb(point.exact), format.min_exponent());
    const double distance = std::abs(to_double(point.*side, format) - point.exact);
    ulps.push_back(format.is_float() ? std::ldexp(distance, format.fraction_bits - binade) : distance);
  }
  std::ranges::sort(ulps);
  return ulps;
}

void summarise_accuracy(Report& report) {
  const DefaultFloatEnvironment environment;
  std::vector<SampledPoint>& points = report.details.points;
  std::ranges::sort(points, {}, &SampledPoint::index);
  report.accuracy = {.sampled = std::ssize(points),
                     .measured = std::ranges::count_if(
                         points, [&](const SampledPoint& one) { return is_measurable(one, report.format); }),
                     .got = summarise_side(points, report.format, &SampledPoint::got),
                     .golden = summarise_side(points, report.format, &SampledPoint::golden)};
  Report::Accuracy& accuracy = *report.accuracy;
  const auto [got, golden] = std::pair(accuracy.got.relative_rms, accuracy.golden.relative_rms);
  if (accuracy.measured > 0 && (got == golden || std::isfinite(got / golden)))
    accuracy.ratio = got == golden ? 1 : got / golden;
}

}  // namespace lastbit::internal
