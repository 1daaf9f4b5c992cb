// What the fits of the rows and of the columns show.
#include <fmt/core.h>

#include "norms/model.hpp"
#include "norms/symptoms.hpp"
#include "support/text.hpp"

namespace lastbit::norms {
namespace {

// A 16-bit sum is off by a few of its roundings, or by as much as one chain of it loses.
bool is_like_narrow_sum(const Scene& scene, const Format& format) {
  const Problem& problem = scene.problem;
  const double roundoff = unit_roundoff(format);
  const Fault chain{.narrow = {.format = format, .lanes = true, .order = Order{}}};
  const Recipe recipe{.sums = {.wide = true}};
  double largest = 0;
  for (const SampledRow& row : scene.bad_rows()) {
    RowModel model(problem, chain, row.index);
    const double chain_gain = model.scale(recipe, model.statistics(recipe.sums)) / row.truth.factor;
    const double reach =
        (8 + std::sqrt(static_cast<double>(problem.n)) / 8) * roundoff + 4 * row.fit.gain_error;
    const double offset = 1 + std::abs(row.truth.statistics.centre) * row.truth.factor;
    const double room = reach * (problem.kind == Kind::layer_norm ? offset * offset : 1);
    if (row.fit.gain < std::min(chain_gain, 1.0) - room || row.fit.gain > std::max(chain_gain, 1.0) + room)
      return false;
    largest = std::max({largest, std::abs(row.fit.gain - 1), std::abs(row.fit.shift)});
  }
  // Rounding errors differ from row to row.
  const auto rows = scene.bad_rows();
  const auto [least, most] =
      std::ranges::minmax_element(rows, {}, [](const SampledRow& row) { return row.fit.gain; });
  const bool is_steady =
      rows.size() > 2 && most->fit.gain - least->fit.gain < std::abs(most->fit.gain - 1) / 256;
  return largest > roundoff / 64 && !is_steady;
}

Causes row_symptom(const Scene& scene) {
  const Problem& problem = scene.problem;
  const auto rows = scene.bad_rows();
  if (problem.is_softmax() && !scene.has_linear_rows()) {
    const auto is_scaled = [](const SampledRow& row) {
      return row.fit.scores.fits && std::isfinite(row.fit.scores.slope_error);
    };
    if (!std::ranges::all_of(rows, is_scaled)) return {};
    return {
        cause_of("wrong-scale", fmt::format("the results follow exp({:.5g} * x) in row {}, and not exp(x)",
                                            rows[0].fit.scores.slope, problem.row_name(rows[0].index)))};
  }
  if (!scene.has_linear_rows()) return {};
  const auto [least, most] =
      std::ranges::minmax_element(rows, {}, [](const SampledRow& row) { return row.fit.gain; });
  const auto shifted =
      std::ranges::max_element(rows, {}, [](const SampledRow& row) { return std::abs(row.fit.shift); });
  std::string seen = fmt::format("each row is right but for a factor of its own, from {:.7g} to {:.7g}",
                                 least->fit.gain, most->fit.gain);
  if (std::abs(shifted->fit.shift) > 4 * shifted->fit.shift_error)
    seen += fmt::format(", and a shift of up to {:.3g} deviations", std::abs(shifted->fit.shift));
  seen += ", in " + rows_text(problem, failing_rows(scene));
  Causes causes;
  const auto is_erased = [](const SampledRow& row) {
    return std::abs(row.fit.gain) < 4 * row.fit.gain_error && row.fit.gain_error < 0.01;
  };
  if (!problem.is_softmax() && std::ranges::all_of(rows, is_erased)) {
    return {cause_of("narrow-accumulator",
                     fmt::format("only the bias is left in {}, as when the sum of squares overflows",
                                 rows_text(problem, failing_rows(scene))))};
  }
  if (2 * std::ssize(rows) > std::ssize(scene.sample.rows) &&
      (is_like_narrow_sum(scene, formats::bf16) || is_like_narrow_sum(scene, formats::f16)))
    causes.push_back(
        cause_of("narrow-accumulator", seen + "; statistics that are kept in 16 bits are off by as much"));
  if (problem.is_softmax() && most->fit.gain < 1 && least->fit.gain * static_cast<double>(problem.n) > 1)
    causes.push_back(cause_of(
        "missing-rescale",
        causes.empty() ? seen + "; a sum that is not rescaled when the maximum rises is too large in this way"
                       : "the sum is not rescaled when the maximum rises"));
  causes.push_back(cause_of("wrong-statistic", causes.empty() ? seen + ", so the statistics are wrong"
                                                              : "the statistics are wrong in another way"));
  return causes;
}

Causes factor_symptom(const Scene& scene) {
  LineFit points;
  for (const SampledRow& row : scene.bad_rows()) {
    const Forecast forecast(scene.problem, row.truth, row.slack);
    for (std::int64_t j = 0; j < scene.problem.n; ++j)
      points.add(row.truth.y[j], row.got[j], 2 * fit_error(scene.problem, forecast, j, row.got[j]));
  }
  const LineFit::Line line = points.line_with_offset(0);
  if (!line.fits || points.line_with_slope(1).fits) return {};
  return {
      cause_of("constant-factor", fmt::format("every result is multiplied by about {:.5g}, in {}", line.slope,
                                              rows_text(scene.problem, failing_rows(scene))))};
}

Causes column_symptom(const Scene& scene) {
  const Problem& problem = scene.problem;
  if (problem.is_softmax() || scene.sample.rows.size() < 4) return {};
  const std::vector<Forecast> forecasts = forecasts_of(scene);
  std::vector<std::int64_t> weights;
  std::vector<std::int64_t> biases;
  for (std::int64_t j = 0; j < problem.n; ++j) {
    const LineFit points = column_points(scene, forecasts, j);
    const LineFit::Line with_weight = points.line_with_slope(problem.weight[j]);
    if (!with_weight.fits && !points.line().fits) return {};
    if (!with_weight.fits) weights.push_back(j);
    if (with_weight.fits && std::abs(with_weight.offset - problem.bias[j]) > 6 * with_weight.offset_error)
      biases.push_back(j);
  }
  const bool is_weight = 4 * weights.size() > biases.size();
  const std::vector<std::int64_t>& columns = is_weight ? weights : biases;
  if (columns.empty()) return {};
  const std::int64_t j = columns.front();
  const LineFit points = column_points(scene, forecasts, j);
  return {
      cause_of(is_weight ? "wrong-weight" : "bias",
               fmt::format("the rows are normalised correctly, but another {} is used in {}, within {}: "
                           "{:.5g} in place of {:.5g} in column {}",
                           is_weight ? "weight" : "bias", internal::counted(std::ssize(columns), "column"),
                           columns_text(j, columns.back()),
                           is_weight ? points.line().slope : points.line_with_slope(problem.weight[j]).offset,
                           (is_weight ? problem.weight : problem.bias)[j], j))};
}

Causes scatter_symptom(const Scene& scene) {
  const Problem& problem = scene.problem;
  std::int64_t wrong = 0;
  for (const RowSummary& row : scene.survey.rows) wrong += row.wrong;
  // The error of a 16-bit value on the way, relative to the largest result of its row.
  const auto is_slight = [&](const SampledRow& row) {
    double miss = 0;
    double size = 0;
    for (std::int64_t j = 0; j < problem.n; ++j) {
      if (!std::isfinite(row.got[j])) return false;
      miss = std::max(miss, std::abs(row.got[j] - row.truth.y[j]));
      size = std::max(size, std::abs(row.truth.y[j]));
    }
    const double centre =
        std::abs(row.truth.statistics.centre) * (problem.is_softmax() ? 1 : row.truth.factor);
    return miss < unit_roundoff(formats::bf16) * size * (8 + 2 * centre);
  };
  const bool is_everywhere = 2 * scene.sample.stray_rows > std::ssize(scene.sample.rows) &&
                             16 * scene.sample.strays > scene.sample.stray_rows * problem.n;
  if (is_everywhere && std::ranges::all_of(scene.bad_rows(), is_slight))
    return {cause_of("narrow-accumulator",
                     "the errors are small and scattered over the rows, as when values on the way are kept "
                     "in too few bits")};
  if (wrong == 0 || 2 * wrong > problem.x.size()) return {};
  return {cause_of("bad-region",
                   fmt::format("only {} of {} elements are wrong, all in {}", internal::grouped(wrong),
                               internal::grouped(problem.x.size()), wrong_region(scene)))};
}

}  // namespace

std::vector<Forecast> forecasts_of(const Scene& scene) {
  std::vector<Forecast> forecasts;
  forecasts.reserve(scene.sample.rows.size());
  for (const SampledRow& row : scene.sample.rows) forecasts.emplace_back(scene.problem, row.truth, row.slack);
  return forecasts;
}

LineFit column_points(const Scene& scene, std::span<const Forecast> forecasts, std::int64_t j) {
  LineFit points;
  for (std::size_t i = 0; i < forecasts.size(); ++i) {
    const SampledRow& row = scene.sample.rows[i];
    points.add(row.truth.z[j], row.got[j], 2 * fit_error(scene.problem, forecasts[i], j, row.got[j]));
  }
  return points;
}

Causes fitted_symptoms(const Scene& scene) {
  if (scene.sample.rows.empty()) return {};
  return first_symptom(scene, {factor_symptom, row_symptom, column_symptom, scatter_symptom});
}

}  // namespace lastbit::norms
