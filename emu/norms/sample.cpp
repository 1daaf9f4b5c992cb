#include "norms/sample.hpp"

#include <fmt/core.h>

#include <set>

#include "check/decide.hpp"
#include "norms/thresholds.hpp"

namespace lastbit::norms {
namespace {

std::vector<std::int64_t> choose_rows(const Problem& problem, const Survey& survey) {
  const std::int64_t count =
      std::min(problem.rows, std::clamp(thresholds::sampled_elements / problem.n,
                                        thresholds::fewest_sampled_rows, thresholds::most_sampled_rows));
  std::vector<std::int64_t> chosen;
  const auto offer = [&](std::int64_t row) {
    if (survey.rows[row].state == RowSummary::State::judged && std::ranges::count(chosen, row) == 0)
      chosen.push_back(row);
  };
  for (const std::int64_t row : worst_rows(survey, count == problem.rows ? count : count / 2)) offer(row);
  const std::int64_t spread = std::max<std::int64_t>(count - std::ssize(chosen), 2);
  for (std::int64_t i = 0; i < spread; ++i) offer((problem.rows - 1) * i / (spread - 1));
  return chosen;
}

std::vector<std::int64_t> strays_of(const Problem& problem, const SampledRow& row, const Casts& casts) {
  const Forecast forecast(problem, row.truth, row.slack);
  std::vector<std::int64_t> strays;
  if (gives_row(problem, forecast, row.got, casts)) return strays;
  for (std::int64_t j = 0; j < problem.n; ++j) {
    if (!forecast.gives(j, row.got[j], casts)) strays.push_back(j);
  }
  return strays;
}

Casts likeliest_casts(const Problem& problem, const std::vector<SampledRow>& rows) {
  const std::int64_t step = 1 + std::ssize(rows) * problem.n / 4096;
  const std::vector<Casts> legal = legal_casts(problem);
  std::vector<std::int64_t> strays(legal.size());
  for (const SampledRow& row : rows) {
    const Forecast forecast(problem, row.truth, row.slack);
    for (std::size_t i = 0; i < legal.size(); ++i) {
      for (std::int64_t j = 0; j < problem.n; j += step)
        strays[i] += forecast.gives(j, row.got[j], legal[i]) ? 0 : 1;
    }
  }
  return legal[std::ranges::min_element(strays) - strays.begin()];
}

// The RMS error, less what the statistics may add, over that of the legal casts that have the most.
double noise_ratio(const Problem& problem, const Sample& sample) {
  const std::vector<Casts> legal = legal_casts(problem);
  Values legal_noise(legal.size());
  double noise = 0;
  double count = 0;
  for (const SampledRow& row : sample.rows) {
    const Forecast forecast(problem, row.truth, row.slack);
    for (std::int64_t j = 0; j < problem.n; ++j) {
      const double unit = forecast.error_unit(j);
      const double excess =
          std::max(std::abs(row.got[j] - forecast.value(j)) - forecast.working_error(j), 0.0) / unit;
      if (!std::isfinite(excess) || row.got[j] == forecast.value(j)) continue;
      noise += excess * excess;
      count += 1;
      for (std::size_t i = 0; i < legal.size(); ++i)
        legal_noise[i] += std::pow((forecast.result(j, legal[i]) - forecast.value(j)) / unit, 2);
    }
  }
  // The legal casts may all be lucky on data with few distinct values.
  constexpr double least_noise = 0.15;
  return std::sqrt(noise / std::max(std::ranges::max(legal_noise), least_noise * least_noise * count));
}

}  // namespace

bool gives_row(const Problem& problem, const Forecast& forecast, const Values& got, const Casts& casts) {
  const auto gives_all = [&](const Forecast& from) {
    for (std::int64_t j = 0; j < problem.n; ++j) {
      if (!from.gives(j, got[j], casts)) return false;
    }
    return true;
  };
  if (gives_all(forecast)) return true;
  if (!problem.is_softmax() || !casts.normalized) return false;
  Forecast of_cast_terms = forecast;
  of_cast_terms.sum_cast_terms();
  return gives_all(of_cast_terms);
}

double noise_of(const Forecast& forecast, const Values& got) {
  constexpr double most = 1e12;
  double noise = 0;
  for (std::int64_t j = 0; j < std::ssize(got); ++j) {
    const double share = std::abs(got[j] - forecast.value(j)) / forecast.error_unit(j);
    if (!std::isfinite(share) && forecast.allows(j, got[j])) continue;
    noise += share < most ? share * share : most * most;
  }
  return noise;
}

Sample::Sample(const Problem& problem, const Tensor& got, const Survey& survey)
    : fitting(legal_casts(problem)) {
  for (const std::int64_t index : choose_rows(problem, survey)) {
    TrueRow truth(problem, index);
    Slack slack = slack_of(problem, truth, Rigour::trials);
    if (!slack.is_bounded) continue;
    SampledRow row{index, std::move(truth), std::move(slack), read_values(got, index * problem.n, problem.n)};
    const Forecast forecast(problem, row.truth, row.slack);
    row.fit = fit_row(problem, row.truth, row.slack, row.got);
    row.noise = noise_of(forecast, row.got);
    std::erase_if(fitting, [&](const Casts& casts) { return !gives_row(problem, forecast, row.got, casts); });
    rows.push_back(std::move(row));
  }
  likeliest = fitting.empty() ? likeliest_casts(problem, rows) : fitting.front();
  if (!fitting.empty()) return;
  std::set<std::pair<double, double>> distinct;
  for (SampledRow& row : rows) {
    const std::vector<std::int64_t> columns = strays_of(problem, row, likeliest);
    row.strays = std::ssize(columns);
    strays += row.strays;
    stray_rows += columns.empty() ? 0 : 1;
    for (const std::int64_t j : columns) {
      // Values that differ by a power of two round alike.
      int exponent = 0;
      if (distinct.size() < 256 && std::isfinite(row.truth.y[j]))
        distinct.emplace(row.truth.factor, std::abs(std::frexp(row.truth.z[j], &exponent)));
    }
  }
  distinct_strays = std::ssize(distinct);
  std::ranges::stable_sort(rows, {}, [](const SampledRow& row) { return row.strays == 0; });
}

std::vector<std::int64_t> Sample::indices() const {
  std::vector<std::int64_t> list(rows.size());
  std::ranges::transform(rows, list.begin(), &SampledRow::index);
  return list;
}

std::optional<double> drift_of(const Problem& problem, const Sample& sample) {
  // After a cast to 16 bits, the fit of a row has errors of its own that are far larger.
  if (problem.is_softmax() || problem.out != problem.work || sample.likeliest.format) return std::nullopt;
  const double u = std::max(unit_roundoff(problem.work), 0x1p-52);
  // A few rows that legal kernels compute poorly would drown the others.
  Values slacks;
  for (const SampledRow& row : sample.rows) slacks.push_back(row.slack.factor);
  std::ranges::sort(slacks);
  const double widest = slacks.empty() ? 0 : 2 * slacks[(slacks.size() - 1) / 2];
  double eps_error = 0;
  std::set<double> seen;
  Values gains;
  Values trials;
  for (const SampledRow& row : sample.rows) {
    const bool is_sharp = row.fit.fits && row.fit.gain_error < row.slack.factor && row.slack.factor <= widest;
    // Rows that differ by a power of two, or by an offset, round alike.
    int exponent = 0;
    const double significand = rounded(std::frexp(row.truth.statistics.spread, &exponent), formats::f32);
    if (!is_sharp || !seen.insert(significand).second) continue;
    eps_error += std::abs(rounded(problem.eps, formats::f32) - problem.eps) * std::pow(row.truth.factor, 2);
    gains.push_back(row.fit.gain - 1);
    trials.resize(row.slack.drifts.size());
    for (std::size_t k = 0; k < trials.size(); ++k) trials[k] += row.slack.drifts[k];
  }
  if (std::ssize(gains) < thresholds::fewest_drift_rows) return std::nullopt;
  const auto count = static_cast<double>(gains.size());
  const auto [drift, variance] = statistics_of(Kind::layer_norm, gains);
  double allowed = 0;
  for (const double trial : trials)
    allowed = std::max(allowed, thresholds::drift_margin * std::abs(trial) / count);
  allowed += eps_error / count;
  // A variance from few rows is itself uncertain.
  allowed += thresholds::drift_errors * (1 + 8 / count) * std::sqrt(variance / count) +
             thresholds::drift_roundings * u;
  return std::abs(drift) > allowed ? std::optional(drift) : std::nullopt;
}

std::string pooled_reason(const Problem& problem, const Sample& sample) {
  if (const std::optional<double> drift = drift_of(problem, sample)) {
    return fmt::format(
        "the rows are too {} by a share of {:.2g} on average, which no order of summation explains",
        *drift > 0 ? "large" : "small", std::abs(*drift));
  }
  if (sample.distinct_strays < thresholds::fewest_strays) return "";
  const auto elements = static_cast<double>(std::ssize(sample.rows) * problem.n);
  if (problem.out.bytes() > 2 && static_cast<double>(sample.strays) > thresholds::stray_share * elements)
    return "the error is as large as that of a cast to 16 bits, but no legal cast gives it";
  const double ratio = noise_ratio(problem, sample);
  if (ratio > thresholds::noise_margin * (1 + 4 / static_cast<double>(sample.distinct_strays))) {
    return fmt::format("taken together, the elements have {} times the error of the worst legal casts",
                       internal::ratio_text(ratio));
  }
  return "";
}

}  // namespace lastbit::norms
