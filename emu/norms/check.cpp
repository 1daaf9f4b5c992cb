#include "norms/check.hpp"

#include <fmt/core.h>

#include <map>

#include "check/accuracy_summary.hpp"
#include "check/decide.hpp"
#include "check/difference.hpp"
#include "check/worst.hpp"
#include "norms/diagnose.hpp"
#include "norms/search.hpp"
#include "support/float_environment.hpp"
#include "support/parallel.hpp"
#include "support/random.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit {
namespace norms {
namespace {

using State = RowSummary::State;

Values true_values(const Problem& problem, std::int64_t row) {
  TrueRow truth(problem, row);
  (void)round_correctly(problem, truth);
  return truth.y;
}

// Whole rows, since a few large results carry the error of a softmax.
void measure_accuracy(Report& report, const Problem& problem, const Tensor& got, const Tensor& golden) {
  constexpr std::int64_t most_points = 1 << 15;
  const std::int64_t rows = std::min(problem.rows, std::max<std::int64_t>(most_points / problem.n, 4));
  const std::int64_t step = 1 + (rows * problem.n - 1) / most_points;
  internal::Random random(1);
  for (std::int64_t i = 0; i < rows; ++i) {
    const std::int64_t first = problem.rows * i / rows;
    const std::int64_t row = first + random.below(problem.rows * (i + 1) / rows - first);
    const Values truth = true_values(problem, row);
    for (std::int64_t j = 0; j < problem.n; j += step) {
      const std::int64_t index = row * problem.n + j;
      report.details.points.push_back({index, got.bits(index), golden.bits(index), truth[j]});
    }
  }
  internal::summarise_accuracy(report);
}

void describe_worst(Report& report, const Problem& problem, const Tensor& got, const Survey& found) {
  report.details.farthest = report.worst;
  for (const std::int64_t row : worst_rows(found, internal::worst_shown)) {
    const RowSummary& summary = found.rows[row];
    if (summary.wrong == 0) break;
    Report::Element element = internal::element_at(got, found.golden, row * problem.n + summary.worst);
    element.allowed = summary.allowed;
    element.wrong = true;
    report.details.suspects.push_back({element, summary.beyond_proven > 0, summary.worst_share});
  }
  internal::list_worst(report);
  std::map<std::int64_t, Values> truths;
  for (Report::Element& element : report.worst) {
    std::int64_t row = 0;
    for (std::size_t axis = 0; axis + 1 < element.index.size(); ++axis)
      row = row * report.shape[axis] + element.index[axis];
    const auto [truth, is_new] = truths.try_emplace(row);
    if (is_new) truth->second = true_values(problem, row);
    element.exact = truth->second[element.index.back()];
  }
}

// A fault must move a row's factor by this much to stand out of the slack and the output's rounding.
bool would_show(const Problem& problem, const RowSummary& row, double change) {
  return row.state == State::judged && change > std::max(4 * row.slack, unit_roundoff(problem.out) / 8);
}

void warn_of_blind_spots(Report& report, const Problem& problem, const Survey& found) {
  const auto any = [&](const auto& test) { return std::ranges::any_of(found.rows, test); };
  if (problem.is_softmax()) {
    if (!any([](const RowSummary& row) {
          return row.state == State::judged && std::abs(row.statistics.centre) > 89;
        }))
      report.warnings.emplace_back(
          "no row's maximum is beyond 89 in size, so a kernel that does not subtract it would pass too");
    return;
  }
  const auto shows_eps = [&](const RowSummary& row) {
    return would_show(problem, row, problem.eps / (row.statistics.spread + problem.eps) / 2);
  };
  if (problem.eps > 0 && !any(shows_eps)) {
    report.warnings.push_back(
        fmt::format("every row's {} is far above eps, so a wrong or misplaced eps may not show; add rows "
                    "whose values are about {:.1g}",
                    problem.spread_name(), std::sqrt(problem.eps)));
  }
  const auto shows_mean = [&](const RowSummary& row) {
    return would_show(problem, row,
                      std::pow(row.statistics.centre, 2) / (row.statistics.spread + problem.eps) / 2);
  };
  if (problem.kind == Kind::layer_norm && !any(shows_mean))
    report.warnings.emplace_back(
        "every row's mean is near zero, so the mean square could stand in for the variance unseen");
  if (problem.has_weight && problem.n > 1 &&
      std::ranges::count(problem.weight, problem.weight[0]) == problem.n)
    report.warnings.emplace_back(
        "all the weights are equal, so one that is read from the wrong column would not show");
  if (problem.has_bias && std::ranges::count(problem.bias, 0) == problem.n)
    report.warnings.emplace_back("the bias is zero, so a fault in it would not show");
}

void warn_of_rows(Report& report, const Problem& problem, const Survey& found) {
  const auto warn = [&](const auto& test, std::string_view what) {
    std::vector<std::int64_t> rows;
    for (std::int64_t row = 0; row < problem.rows; ++row) {
      if (test(found.rows[row])) rows.push_back(row);
    }
    if (!rows.empty()) report.warnings.push_back(fmt::format("in {}, {}", rows_text(problem, rows), what));
  };
  warn([](const RowSummary& row) { return row.state == State::not_finite; },
       "X has a NaN or an infinity, so any output passes there");
  warn(
      [](const RowSummary& row) { return row.state == State::unbounded; },
      problem.is_softmax()
          ? "the scores are so large that scaling them to base 2 may overflow exp, so any output passes there"
          : "a legal kernel may overflow, or lose the whole statistic to underflow or cancellation, so any "
            "output passes there");
  warn([&](const RowSummary& row) { return row.slack > std::max(0.002, 2 * unit_roundoff(problem.out)); },
       problem.kind == Kind::layer_norm
           ? "the mean is so far above the deviation that a legal one-pass variance is poor, and small "
             "faults may hide"
           : "the values are so extreme that legal kernels lose accuracy, and small faults may hide");
}

Report::Bounds count_beyond(const Problem& problem, const Survey& found, bool proven_only) {
  Report::Bounds bounds;
  for (const RowSummary& row : found.rows) {
    bounds.beyond_proven += row.beyond_proven;
    bounds.beyond_trials += row.wrong - row.beyond_proven;
    bounds.tried += row.state == State::judged && !proven_only ? problem.n : 0;
  }
  return bounds;
}

// For an output that no known recipe gives.
void judge_difference(Report& report, internal::Findings& findings, const Scene& scene,
                      const CheckNormOptions& options) {
  Report::Bounds& bounds = *report.bounds;
  if (!options.proven_only) findings.pooled_reason = pooled_reason(scene.problem, scene.sample);
  bounds.beyond_pooled = !findings.pooled_reason.empty();
  const bool is_wrong = bounds.beyond_proven + bounds.beyond_trials > 0 || bounds.beyond_pooled;
  if (options.diagnose && (is_wrong || !options.proven_only)) {
    Diagnosis diagnosis = diagnose(scene, is_wrong, options.threads);
    findings.fault_decides = diagnosis.decides && !options.proven_only;
    report.causes = std::move(diagnosis.causes);
  }
  if (!report.causes.empty()) {
    if (const auto sketch = sketch_for(scene, report.causes.front().id))
      report.details.sketches.push_back(*sketch);
  }
  describe_worst(report, scene.problem, scene.got, scene.survey);
}

}  // namespace

Report check(const Call& call, const Tensor& got, const CheckNormOptions& options) {
  const internal::DefaultFloatEnvironment environment;
  (void)internal::thread_count(options.threads);
  const Tensor output = output_under_test(call, got, options.out_format);
  const Problem problem(call, output.format());
  Survey found = survey(problem, output, options.proven_only, options.threads);
  Report report = internal::measure_difference(output, found.golden);
  internal::Findings findings{.basis = internal::Findings::Basis::rows, .causes_sought = options.diagnose};
  if (report.mismatches > 0) {
    const Sample sample(problem, output, found);
    const Report::Bounds bounds = count_beyond(problem, found, options.proven_only);
    const bool may_be_exact = options.search && bounds.beyond_proven == 0 && !sample.fitting.empty();
    const std::vector<Recipe> recipes =
        may_be_exact
            ? search_recipes(problem, no_fault(), output, sample.fitting, sample.indices(), options.threads)
            : std::vector<Recipe>();
    if (recipes.empty()) {
      report.bounds = bounds;
      judge_difference(report, findings, {problem, output, found, sample}, options);
    } else {
      found.golden = output;
      report = internal::measure_difference(output, output);
      report.schedule = schedule_of(problem, recipes);
    }
  }
  report.op = name_of(problem.kind);
  report.details.causes_sought = options.diagnose;
  measure_accuracy(report, problem, output, found.golden);
  internal::conclude(report, findings);
  warn_of_rows(report, problem, found);
  if (report.verdict != Verdict::wrong) warn_of_blind_spots(report, problem, found);
  return report;
}

internal::Options options_of(CheckNormOptions& options) {
  using internal::Group;
  using internal::option;
  return {
      option(options.out_format, {.name = "out-format",
                                  .group = Group::formats,
                                  .help = "Of the output under test. Default: its own"}),
      option(options.proven_only, {.name = "proven-only",
                                   .group = Group::check,
                                   .help = "Say wrong only where the proven bound is broken"}),
      option(options.search, {.name = "search",
                              .group = Group::check,
                              .help = "Do not look for an order that gives the output",
                              .off_flag = "no-search"}),
      option(options.diagnose, {.name = "diagnose",
                                .group = Group::check,
                                .help = "Do not look for the cause of a difference",
                                .off_flag = "no-diagnosis"}),
      option(options.threads,
             {.name = "threads", .group = Group::run, .help = "Default: one for each processor"}),
  };
}

}  // namespace norms

Report check_softmax(const Tensor& x, const Tensor& got, const CheckNormOptions& options) {
  return norms::check({.kind = norms::Kind::softmax, .x = x}, got, options);
}

Report check_rms_norm(const Tensor& x, const std::optional<Tensor>& weight, const Tensor& got, double eps,
                      const CheckNormOptions& options) {
  return norms::check({.kind = norms::Kind::rms_norm, .x = x, .weight = weight, .eps = eps}, got, options);
}

Report check_layer_norm(const Tensor& x, const std::optional<Tensor>& weight,
                        const std::optional<Tensor>& bias, const Tensor& got, double eps,
                        const CheckNormOptions& options) {
  return norms::check({norms::Kind::layer_norm, x, weight, bias, eps}, got, options);
}

}  // namespace lastbit
