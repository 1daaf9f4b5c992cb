// One element of a softmax or a norm, step by step.
#include <fmt/core.h>

#include "norms/check.hpp"
#include "norms/fit.hpp"
#include "norms/model.hpp"
#include "report/table.hpp"
#include "report/wording.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "support/text.hpp"

namespace lastbit::norms {
namespace {

using internal::Row;

std::int64_t row_at(const Shape& shape, const Shape& at) {
  if (at.size() != shape.size() && at.size() + 1 != shape.size()) {
    internal::fail("X is {}, so an element has {} indices and a row has {}, not {}",
                   internal::bracketed(shape), shape.size(), shape.size() - 1, at.size());
  }
  std::int64_t row = 0;
  for (std::size_t axis = 0; axis < at.size(); ++axis) {
    if (at[axis] < 0 || at[axis] >= shape[axis])
      internal::fail("{} lies outside X, which is {}", internal::bracketed(at), internal::bracketed(shape));
    if (axis + 1 < shape.size()) row = row * shape[axis] + at[axis];
  }
  return row;
}

std::int64_t telling_column(const Forecast& forecast, const Values& got, std::int64_t n) {
  Values scores(n);
  for (std::int64_t j = 0; j < n; ++j) {
    scores[j] = got.empty() ? std::abs(forecast.value(j))
                            : std::abs(got[j] - forecast.value(j)) / forecast.error_unit(j);
    if (std::isnan(scores[j])) scores[j] = forecast.allows(j, got.empty() ? NAN : got[j]) ? 0 : INFINITY;
  }
  return std::ranges::max_element(scores) - scores.begin();
}

std::string steps_text(const Problem& problem, const TrueRow& truth, std::int64_t row, std::int64_t j) {
  const Recipe recipe{.sums = {.wide = problem.work == formats::f64, .order = {.lanes = 0}}};
  RowModel model(problem, no_fault(), row);
  const Statistics statistics = model.statistics(recipe.sums);
  const double scale = model.scale(recipe, statistics);
  const double z = model.normalized(recipe, statistics.centre, scale, j);
  std::vector<Row> rows{{"", "true value", fmt::format("in {}", problem.work.name)}};
  const auto step = [&](std::string name, double exact, double computed) {
    rows.push_back({std::move(name), fmt::format("{:.15g}", exact),
                    internal::code_text(from_double(computed, problem.work).code, problem.work)});
    return rounded(computed, problem.work);
  };
  const std::string spread(problem.spread_name());
  const double x = step("x", truth.x[j], truth.x[j]);
  if (problem.kind != Kind::rms_norm) {
    const std::string centre = problem.is_softmax() ? "maximum" : "mean";
    step(centre, truth.statistics.centre, statistics.centre);
    step("x - " + centre, truth.x[j] - truth.statistics.centre, x - statistics.centre);
  }
  if (problem.is_softmax()) step("exp of that", truth.z[j], z);
  step(spread, truth.statistics.spread, statistics.spread);
  if (problem.is_softmax()) {
    step("1 / sum", truth.factor, scale);
    step("product", truth.y[j], z * scale);
  } else {
    step(spread + " + eps", truth.statistics.spread + problem.eps,
         statistics.spread + rounded(problem.eps, problem.work));
    step("1 / sqrt of that", truth.factor, scale);
    double y = step("normalised", truth.z[j], z);
    const double w = problem.weight[j];
    if (problem.has_weight)
      y = step(fmt::format("times the weight, {:.9g}", w), truth.z[j] * w, y * rounded(w, problem.work));
    if (problem.has_bias)
      step(fmt::format("plus the bias, {:.9g}", problem.bias[j]), truth.y[j],
           y + rounded(problem.bias[j], problem.work));
  }
  return internal::table_text(rows, "", "  ") +
         fmt::format("  The last column sums by {}. Kernels differ in this.\n", describe(recipe.sums.order));
}

void add_output_rows(const Problem& problem, const TrueRow& truth, const Values& got, std::int64_t j,
                     std::vector<Row>& rows) {
  rows.push_back(
      {"output under test", internal::code_text(from_double(got[j], problem.out).code, problem.out)});
  const Slack slack = slack_of(problem, truth, Rigour::trials);
  if (!slack.is_bounded) return;
  const RowFit fit = fit_row(problem, truth, slack, got);
  if (!fit.fits || !std::isfinite(fit.gain_error)) {
    rows.push_back({"its row", "no common factor or shift explains it"});
    return;
  }
  rows.push_back(
      {"its row", fmt::format("{:.8g} times the true one, give or take {:.1g}", fit.gain, fit.gain_error)});
  const double factor = fit.gain * truth.factor;
  if (problem.kind == Kind::layer_norm)
    rows.push_back(
        {"mean that it used", fmt::format("{:.7g}", truth.statistics.centre - fit.shift / factor)});
  rows.push_back({problem.is_softmax() ? "sum that it used"
                                       : fmt::format("{} + eps that it used", problem.spread_name()),
                  fmt::format("{:.7g}", problem.is_softmax() ? 1 / factor : 1 / (factor * factor))});
}

}  // namespace

Explanation explain(const Call& call, const Shape& at, const std::optional<Tensor>& got,
                    const std::optional<Format>& out_format) {
  const internal::DefaultFloatEnvironment environment;
  const std::optional<Tensor> output =
      got ? std::optional(output_under_test(call, *got, out_format)) : std::nullopt;
  const Problem problem(call, output ? output->format() : out_format.value_or(call.x.format()));
  const std::int64_t row = row_at(call.x.shape(), at);
  TrueRow truth(problem, row);
  const std::vector<std::uint64_t> codes = round_correctly(problem, truth);
  const Values values = output ? read_values(*output, row * problem.n, problem.n) : Values();
  const Slack slack = slack_of(problem, truth, Rigour::proven);
  const Forecast forecast(problem, truth, slack);
  Explanation found{.at = at, .format = problem.out};
  if (at.size() < call.x.rank()) found.at.push_back(telling_column(forecast, values, problem.n));
  const std::int64_t j = found.at.back();
  found.bits = codes[j];
  found.true_value = truth.y[j];

  const auto text_of = [&](double value) {
    return internal::code_text(from_double(value, problem.out).code, problem.out);
  };
  std::vector<Row> rows{{"correctly rounded", internal::code_text(codes[j], problem.out)}};
  for (const Casts& casts : legal_casts(problem)) {
    if (casts.format && slack.is_bounded)
      rows.push_back({"with " + describe(problem, casts), text_of(forecast.result(j, casts))});
  }
  const double error = forecast.allowed_error(j);
  rows.push_back(
      {"proven bound", truth.is_masked ? "NaN or zero, since every score is -inf"
                       : slack.is_bounded && std::isfinite(error)
                           ? fmt::format("{} to {}", text_of(truth.y[j] - error), text_of(truth.y[j] + error))
                           : "none: a legal kernel may give anything here"});
  if (output) add_output_rows(problem, truth, values, j, rows);
  found.text = fmt::format(
      "Element {} of the {} of a row of {}{}\n{}\nThe result in {}\n{}", internal::bracketed(found.at),
      name_of(problem.kind), internal::counted(problem.n, "column"),
      problem.is_softmax() ? "" : fmt::format(", with eps {}", problem.eps),
      steps_text(problem, truth, row, j), problem.out.name, internal::table_text(rows, "", "  "));
  return found;
}

}  // namespace lastbit::norms
