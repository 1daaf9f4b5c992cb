#include "norms/symptoms.hpp"

#include <fmt/core.h>

namespace lastbit::norms {
namespace {

using Sketch = Report::Details::Sketch;

constexpr std::int64_t most_places = 256;

void plot(Sketch& sketch, double place, double used, double right) {
  if (!std::isfinite(place + used + right)) return;
  sketch.places.push_back(place);
  sketch.used.push_back(used);
  sketch.right.push_back(right);
}

Sketch column_sketch(const Scene& scene, bool of_weight) {
  const Problem& problem = scene.problem;
  const std::string name = of_weight ? "weight" : "bias";
  Sketch sketch{.title = fmt::format("The {} that the kernel used", name), .across = "column", .up = name};
  const std::vector<Forecast> forecasts = forecasts_of(scene);
  for (std::int64_t j = 0; forecasts.size() > 2 && j < problem.n; j += 1 + (problem.n - 1) / most_places) {
    const LineFit points = column_points(scene, forecasts, j);
    const double used = of_weight ? points.line().slope : points.line_with_slope(problem.weight[j]).offset;
    plot(sketch, static_cast<double>(j), used, (of_weight ? problem.weight : problem.bias)[j]);
  }
  return sketch;
}

Sketch score_sketch(const Scene& scene) {
  const SampledRow& row = scene.sample.rows.front();
  Sketch sketch{
      .title = fmt::format("The results of row {} against their scores", scene.problem.row_name(row.index)),
      .across = "score",
      .up = "natural logarithm of the result"};
  for (std::int64_t j = 0; j < scene.problem.n; j += 1 + (scene.problem.n - 1) / most_places)
    plot(sketch, row.truth.x[j], std::log(row.got[j]), std::log(row.truth.y[j]));
  return sketch;
}

Sketch factor_sketch(const Scene& scene, bool by_spread) {
  const Problem& problem = scene.problem;
  Sketch sketch{.title = problem.is_softmax() ? "What each row adds up to" : "The factor of each row",
                .across = by_spread ? fmt::format("log10 of the row's {}", problem.spread_name()) : "row",
                .up = "excess over the right value, in percent"};
  for (const SampledRow& row : scene.sample.rows) {
    if (!row.fit.fits || !std::isfinite(row.fit.gain_error)) continue;
    plot(sketch, by_spread ? std::log10(row.truth.statistics.spread) : static_cast<double>(row.index),
         100 * (row.fit.gain - 1), 0);
  }
  return sketch;
}

}  // namespace

std::optional<Sketch> sketch_for(const Scene& scene, std::string_view id) {
  if (scene.sample.rows.empty() || id == "output-rounding") return std::nullopt;
  Sketch sketch;
  if (id == "wrong-weight" || id == "bias") {
    sketch = column_sketch(scene, id == "wrong-weight");
  } else if (scene.has_linear_rows()) {
    sketch = factor_sketch(scene, id == "wrong-eps");
  } else if (id == "wrong-scale" || id == "missing-rescale") {
    sketch = score_sketch(scene);
  }
  return sketch.places.empty() ? std::nullopt : std::optional(sketch);
}

}  // namespace lastbit::norms
