#include "norms/symptoms.hpp"

#include <fmt/core.h>

#include "support/text.hpp"

namespace lastbit::norms {
namespace {

Causes masked_row_symptom(const Scene& scene) {
  std::vector<std::int64_t> masked;
  for (const std::int64_t row : failing_rows(scene)) {
    if (scene.survey.rows[row].state != RowSummary::State::masked) return {};
    masked.push_back(row);
  }
  if (masked.empty()) return {};
  return {cause_of("masked-row", fmt::format("every score is -inf in {}, but the output is neither NaN nor "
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
              count(row.truth.x, [&](double x) { return std::isfinite(x) && x < maximum - limit; }) > 0;
  }
  const std::string rows = rows_text(scene.problem, failing_rows(scene));
  const auto is_lost = [&](const SampledRow& row) {
    return std::ranges::any_of(row.got, [](double y) { return !std::isfinite(y); }) ||
           (row.truth.statistics.centre < -limit && std::ranges::max(row.got) == 0);
  };
  if (std::ranges::none_of(scene.bad_rows(), is_lost)) return {};
  Causes causes;
  if (has_masks) {
    causes.push_back(cause_of("masked-row", fmt::format("masked scores give NaN in {}: where a block or a "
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

// Overflow follows the data, so it seldom spoils just a block of rows or of columns.
Causes unwritten_block_symptom(const Scene& scene) {
  const std::vector<std::int64_t> rows = failing_rows(scene);
  const RowSummary& first = scene.survey.rows[rows.front()];
  const bool has_same_columns = std::ranges::all_of(rows, [&](std::int64_t row) {
    return scene.survey.rows[row].first_wrong == first.first_wrong &&
           scene.survey.rows[row].last_wrong == first.last_wrong;
  });
  const bool is_part_of_rows = has_same_columns && first.wrong < scene.problem.n;
  const bool is_run_of_rows =
      rows.back() - rows.front() + 1 == std::ssize(rows) && 2 * std::ssize(rows) <= scene.problem.rows;
  return rows.size() > 1 && (is_part_of_rows || is_run_of_rows) ? unwritten_symptom(scene) : Causes();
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

class MoveFinder {
 public:
  explicit MoveFinder(const Scene& scene)
      : scene_(scene),
        problem_(scene.problem),
        row_(scene.sample.rows.front()),
        share_(6 * (problem_.casts.empty() ? 0x1p-16 : unit_roundoff(problem_.casts.back())) +
               2 * row_.slack.factor) {}

  [[nodiscard]] Causes whole_row() const {
    for (std::int64_t other = 0; other < problem_.rows; ++other) {
      if (other == row_.index ||
          !are_near(row_.got, read_values(scene_.survey.golden, other * problem_.n, problem_.n)))
        continue;
      return found("permuted-output", fmt::format("row {} holds the results of row {}",
                                                  problem_.row_name(row_.index), problem_.row_name(other)));
    }
    Values by_columns(problem_.n);
    for (std::int64_t j = 0, at = row_.index * problem_.n; j < problem_.n; ++j, ++at)
      by_columns[j] = scene_.survey.golden.value(at % problem_.rows * problem_.n + at / problem_.rows);
    if (are_near(row_.got, by_columns)) return found("transposed", "the output is written column by column");
    return {};
  }

  [[nodiscard]] Causes within_row() const {
    if (have_same_values(row_.got, row_.truth.y))
      return found("permuted-output", "the right results are in other columns");
    Values unweighted = row_.got;
    for (std::int64_t j = 0; j < problem_.n; ++j)
      unweighted[j] = (row_.got[j] - problem_.bias[j]) / problem_.weight[j];
    if (problem_.has_weight && have_same_values(unweighted, row_.truth.z))
      return found("permuted-operand", "the columns of X are read in another order than the weight's");
    return {};
  }

  // Looks in the golden output for a run of results that the kernel wrote elsewhere.
  [[nodiscard]] Causes run_of_results() const {
    constexpr std::int64_t length = 12;
    if (problem_.n < length) return {};
    const std::int64_t column = std::min(scene_.survey.rows[row_.index].worst, problem_.n - length);
    const auto run = std::span(row_.got).subspan(column, length);
    const auto is_telling = [&](double value) {
      return std::isfinite(value) && !is_near(value, run[0]) && !is_near(value, 0);
    };
    if (2 * std::ranges::count_if(run, is_telling) < length) return {};
    for (std::int64_t other = 0; other < problem_.rows; ++other) {
      const Values want = read_values(scene_.survey.golden, other * problem_.n, problem_.n + length);
      for (std::int64_t j = 0; j < problem_.n; ++j) {
        if ((other == row_.index && j == column) || !are_near(run, std::span(want).subspan(j, length)))
          continue;
        return found(j == column ? "permuted-output" : "wrong-stride",
                     fmt::format("from column {}, row {} holds the results of row {} from column {}", column,
                                 problem_.row_name(row_.index), problem_.row_name(other), j));
      }
    }
    return {};
  }

 private:
  [[nodiscard]] Causes found(std::string id, std::string_view what) const {
    return {cause_of(std::move(id), fmt::format("{}; the errors are in {}", what, wrong_region(scene_)))};
  }

  [[nodiscard]] bool is_near(double got, double want) const {
    const double floor = least_normal(problem_.out) * (problem_.out == formats::f16 ? 0x1p-10 : 4);
    return std::abs(got - want) <=
           share_ * (std::abs(want) + (problem_.kind == Kind::layer_norm ? 1 : 0)) + floor;
  }

  [[nodiscard]] bool are_near(std::span<const double> got, std::span<const double> want) const {
    return std::ranges::equal(got, want, [&](double a, double b) { return is_near(a, b); });
  }

  [[nodiscard]] bool have_same_values(Values got, Values want) const {
    const auto is_finite = [](double value) { return std::isfinite(value); };
    if (!std::ranges::all_of(got, is_finite) || !std::ranges::all_of(want, is_finite)) return false;
    std::ranges::sort(got);
    std::ranges::sort(want);
    return are_near(got, want);
  }

  const Scene& scene_;
  const Problem& problem_;
  const SampledRow& row_;
  double share_;
};

Causes moved_symptom(const Scene& scene) {
  const SampledRow& row = scene.sample.rows.front();
  // A result that is nearly right is near many others by chance.
  if (scene.survey.rows[row.index].worst_share < 32 || scene.problem.n < 4 || row.fit.fits) return {};
  const MoveFinder finder(scene);
  for (const auto look : {&MoveFinder::whole_row, &MoveFinder::within_row, &MoveFinder::run_of_results}) {
    if (Causes causes = (finder.*look)(); !causes.empty()) return causes;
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
  return fmt::format("{} of {} rows, from row {} to row {}", internal::grouped(std::ssize(rows)),
                     internal::grouped(problem.rows), first, problem.row_name(rows.back()));
}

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

Causes first_symptom(const Scene& scene, std::initializer_list<Causes (*)(const Scene&)> readers) {
  for (const auto reader : readers) {
    if (Causes causes = reader(scene); !causes.empty()) return causes;
  }
  return {};
}

Causes plain_symptoms(const Scene& scene) {
  if (Causes causes = masked_row_symptom(scene); !causes.empty() || scene.sample.rows.empty()) return causes;
  return first_symptom(scene, {unwritten_block_symptom, softmax_nan_symptom, unwritten_symptom,
                               cut_row_symptom, moved_symptom});
}

}  // namespace lastbit::norms
