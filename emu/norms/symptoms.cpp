#include "norms/symptoms.hpp"

#include <fmt/core.h>

#include "norms/model.hpp"
#include "support/text.hpp"

namespace lastbit::norms {
namespace {

using internal::grouped;

Report::Cause cause_of(std::string id, std::string message) {
  return {.id = std::move(id), .message = std::move(message)};
}

std::string wrong_region(const Scene& scene) {
  std::int64_t first = scene.problem.n;
  std::int64_t last = 0;
  for (const RowSummary& row : scene.survey.rows) {
    if (row.wrong == 0) continue;
    first = std::min(first, row.first_wrong);
    last = std::max(last, row.last_wrong);
  }
  const std::string rows = rows_text(scene.problem, failing_rows(scene));
  return first > last || last - first + 1 == scene.problem.n
             ? rows
             : fmt::format("{} of {}", columns_text(first, last), rows);
}

Causes masked_row_symptom(const Scene& scene) {
  std::vector<std::int64_t> masked;
  for (const std::int64_t row : failing_rows(scene)) {
    if (scene.survey.rows[row].state != RowSummary::State::masked) return {};
    masked.push_back(row);
  }
  if (masked.empty()) return {};
  return {cause_of("wrong-mask", fmt::format("every score is -inf in {}, but the output is neither NaN nor "
                                             "zero, as if a finite number stood for -inf",
                                             rows_text(scene.problem, masked)))};
}

// exp overflows f16 from 11 on, and f32 from 88.
Causes softmax_nan_symptom(const Scene& scene) {
  if (!scene.problem.is_softmax() || scene.sample.stray_rows == 0) return {};
  const double limit = scene.problem.out == formats::f16 ? 8 : 70;
  bool has_masks = true;
  bool is_large = true;
  bool is_wide = true;
  for (const SampledRow& row : scene.bad_rows()) {
    const auto count = [&](const Values& values, const auto& test) {
      return std::ranges::count_if(values, test);
    };
    const bool is_nan = count(row.got, [](double y) { return std::isnan(y); }) == scene.problem.n;
    const bool has_special = count(row.got, [](double y) { return !std::isfinite(y); }) > 0;
    const double maximum = row.truth.statistics.centre;
    has_masks = has_masks && has_special && count(row.truth.x, [](double x) { return std::isinf(x); }) > 0;
    is_large = is_large && std::abs(maximum) > limit &&
               (has_special || maximum < 0 || std::ranges::max(row.got) == 0);
    is_wide = is_wide && has_special && !is_nan &&
              count(row.truth.x, [&](double x) { return x < maximum - limit; }) > 0;
  }
  const std::string rows = rows_text(scene.problem, failing_rows(scene));
  const auto is_special = [](const SampledRow& row) {
    return !std::isnormal(row.got[std::ranges::max_element(row.truth.x) - row.truth.x.begin()]);
  };
  if (std::ranges::none_of(scene.bad_rows(), is_special)) return {};
  Causes causes;
  if (has_masks) {
    causes.push_back(cause_of("wrong-mask", fmt::format("masked scores give NaN in {}: where a block or a "
                                                        "lane has only -inf, exp(-inf - -inf) needs a guard",
                                                        rows)));
  }
  if (is_large || is_wide) {
    causes.push_back(
        cause_of("missing-maximum", fmt::format("exp overflows or underflows in {}, whose scores are large: "
                                                "what is subtracted is not the maximum of the whole row",
                                                rows)));
  }
  return causes;
}

// Wrong elements that all hold one value, or the input, were never written.
Causes unwritten_symptom(const Scene& scene) {
  const Problem& problem = scene.problem;
  const SampledRow& worst = scene.sample.rows.front();
  const double fill = worst.got[scene.survey.rows[worst.index].worst];
  std::int64_t wrong = 0;
  std::int64_t filled = 0;
  std::int64_t copied = 0;
  for (const SampledRow& row : scene.bad_rows()) {
    const Forecast forecast(problem, row.truth, row.slack);
    for (std::int64_t j = 0; j < problem.n; ++j) {
      if (forecast.allows(j, row.got[j])) continue;
      ++wrong;
      filled += same_value(row.got[j], fill) ? 1 : 0;
      copied += row.got[j] == rounded(row.truth.x[j], problem.out) ? 1 : 0;
    }
  }
  if (wrong == 0 || (filled < wrong && copied < wrong) || (wrong == 1 && std::isnormal(fill) && copied == 0))
    return {};
  const std::string held = filled < wrong     ? "the input"
                           : std::isnan(fill) ? "NaN"
                                              : fmt::format("{:.9g}", fill);
  return {cause_of("bad-region", fmt::format("every wrong element holds {}, as if it was never written: {}",
                                             held, wrong_region(scene)))};
}

// A loop that stops early neither sums nor writes the columns that remain.
Causes cut_row_symptom(const Scene& scene) {
  const Problem& problem = scene.problem;
  std::vector<std::int64_t> cuts;
  for (const SampledRow& row : scene.bad_rows()) {
    const double fill = row.got.back();
    std::int64_t cut = problem.n;
    while (cut > 0 && same_value(row.got[cut - 1], fill)) --cut;
    const bool is_fill = !std::isnormal(fill) || problem.n - cut >= 4;
    const Forecast forecast(problem, row.truth, row.slack);
    bool is_wrong = false;
    for (std::int64_t j = cut; j < problem.n; ++j) is_wrong = is_wrong || !forecast.allows(j, fill);
    if (cut == 0 || !is_fill || !is_wrong) return {};
    cuts.push_back(cut);
  }
  const auto [least, most] = std::ranges::minmax(cuts);
  if (problem.is_softmax() && std::ranges::count(cuts, most) <= std::ssize(cuts) / 4) {
    return {cause_of(
        "wrong-mask",
        fmt::format("the rows end early, from column {} to column {}, as under a mask that X does not have",
                    least, most))};
  }
  const std::string columns = columns_text(most, problem.n - 1);
  return {
      cause_of("missing-terms",
               fmt::format("the rows end early: neither the output nor the statistics have {}", columns)),
      cause_of("bad-region", fmt::format("one value fills {}, as if nothing was written there", columns))};
}

bool is_near(const Problem& problem, double got, double want) {
  const double roundoff = problem.casts.empty() ? 0x1p-16 : unit_roundoff(problem.casts.back());
  return std::abs(got - want) <=
         6 * roundoff * (std::abs(want) + (problem.has_bias ? 1 : 0)) + least_normal(problem.out) * 0x1p-10;
}

bool has_same_values(const Problem& problem, Values got, Values want) {
  const auto is_finite = [](double value) { return std::isfinite(value); };
  if (!std::ranges::all_of(got, is_finite) || !std::ranges::all_of(want, is_finite)) return false;
  std::ranges::sort(got);
  std::ranges::sort(want);
  return std::ranges::equal(got, want, [&](double a, double b) { return is_near(problem, a, b); });
}

// Looks in the golden output for a run of results that the kernel wrote elsewhere.
Causes moved_symptom(const Scene& scene) {
  const Problem& problem = scene.problem;
  const Tensor& golden = scene.survey.golden;
  const SampledRow& row = scene.sample.rows.front();
  const RowSummary& summary = scene.survey.rows[row.index];
  constexpr std::int64_t run = 12;
  if (summary.worst_share < 32 || problem.n < 4) return {};
  const std::int64_t length = std::min(run, problem.n);
  const std::int64_t column = std::min(summary.worst, problem.n - length);
  const std::int64_t at = row.index * problem.n + column;
  const auto matches = [&](const auto& want) {
    for (std::int64_t i = 0; i < length; ++i) {
      if (!is_near(problem, row.got[column + i], want(i))) return false;
    }
    return true;
  };
  const auto part = std::span(row.got).subspan(column, length);
  if (!(std::ranges::max(part) - std::ranges::min(part) >
        0x1p-4 * std::abs(part[0]) + least_normal(problem.out)))
    return {};
  if (matches([&](std::int64_t i) {
        return golden.value((at + i) % problem.rows * problem.n + (at + i) / problem.rows);
      }))
    return {cause_of("transposed", "the output is written column by column")};
  for (std::int64_t other = 0; other < problem.rows; ++other) {
    const Values want = read_values(golden, other * problem.n, problem.n + length);
    for (std::int64_t j = 0; j < problem.n; ++j) {
      if (other * problem.n + j == at || !matches([&](std::int64_t i) { return want[j + i]; })) continue;
      const std::string message =
          fmt::format("row {} holds at column {} the results of row {} from column {}; wrong are {}",
                      problem.row_name(row.index), column, problem.row_name(other), j, wrong_region(scene));
      const bool is_permuted =
          j == column || (other == row.index && has_same_values(problem, row.got, row.truth.y));
      return {cause_of(is_permuted ? "permuted-output" : "wrong-stride", message)};
    }
  }
  if (has_same_values(problem, row.got, row.truth.y))
    return {cause_of("permuted-output",
                     fmt::format("the right results are in other columns, in {}", wrong_region(scene)))};
  Values unweighted = row.got;
  for (std::int64_t j = 0; j < problem.n; ++j)
    unweighted[j] = (row.got[j] - problem.bias[j]) / problem.weight[j];
  if (problem.has_weight && has_same_values(problem, unweighted, row.truth.z))
    return {cause_of("permuted-operand",
                     fmt::format("the columns of X are read in another order than the weight's, in {}",
                                 wrong_region(scene)))};
  return {};
}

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
  return largest > roundoff / 64;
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
  const Format format = problem.casts.empty() ? formats::bf16 : problem.casts.back();
  if (2 * std::ssize(rows) > std::ssize(scene.sample.rows) && is_like_narrow_sum(scene, format))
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
  return {cause_of("bad-region", fmt::format("only {} of {} elements are wrong, all in {}", grouped(wrong),
                                             grouped(problem.x.size()), wrong_region(scene)))};
}

Causes first_symptom(const Scene& scene, std::initializer_list<Causes (*)(const Scene&)> readers) {
  for (const auto reader : readers) {
    if (Causes causes = reader(scene); !causes.empty()) return causes;
  }
  return {};
}

}  // namespace

std::vector<std::int64_t> failing_rows(const Scene& scene) {
  std::vector<std::int64_t> rows;
  for (std::int64_t row = 0; row < scene.problem.rows; ++row) {
    if (scene.survey.rows[row].wrong > 0) rows.push_back(row);
  }
  if (!rows.empty()) return rows;
  for (const SampledRow& row : scene.bad_rows()) rows.push_back(row.index);
  return rows;
}

std::string rows_text(const Problem& problem, std::vector<std::int64_t> rows) {
  std::ranges::sort(rows);
  const std::string first = problem.row_name(rows.front());
  if (rows.size() == 1) return "row " + first;
  if (std::ssize(rows) == problem.rows) return "every row";
  if (rows.back() - rows.front() + 1 == std::ssize(rows))
    return fmt::format("rows {} to {}", first, problem.row_name(rows.back()));
  return fmt::format("{} of {} rows, from row {} to row {}", grouped(std::ssize(rows)), grouped(problem.rows),
                     first, problem.row_name(rows.back()));
}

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

Causes plain_symptoms(const Scene& scene) {
  if (Causes causes = masked_row_symptom(scene); !causes.empty() || scene.sample.rows.empty()) return causes;
  return first_symptom(scene, {softmax_nan_symptom, unwritten_symptom, cut_row_symptom, moved_symptom});
}

Causes fitted_symptoms(const Scene& scene) {
  if (scene.sample.rows.empty()) return {};
  return first_symptom(scene, {row_symptom, column_symptom, scatter_symptom});
}

}  // namespace lastbit::norms
