// Faults that only a softmax has: in its maximum, its scale and its mask.
#include <fmt/core.h>

#include <limits>
#include <numbers>

#include "norms/suspects.hpp"

namespace lastbit::norms {
namespace {

constexpr double masked_score = -std::numeric_limits<double>::infinity();

Fault::Edit scaled_by(double scale) {
  return [scale](std::int64_t, Values& x) {
    for (double& value : x) value = std::isinf(value) ? value : value * scale;
  };
}

double exp_below(double x, double maximum) { return x == masked_score ? 0 : std::exp(x - maximum); }

// The maximum that each score is held against when its exponential is taken.
struct LocalMaxima {
  enum class Rule : std::uint8_t { running, running_back, tile, lane, running_lane, warp };

  Rule rule;
  std::int64_t size;
  std::int64_t run = 1;  // The consecutive columns that a lane takes.

  [[nodiscard]] Values of(const Values& x) const {
    using enum Rule;
    const std::int64_t n = std::ssize(x);
    const auto group = [&](std::int64_t j) {
      return rule <= tile ? j / size : rule == warp ? j / run % size / 32 : j / run % size;
    };
    Values peaks(std::max(size, n / size + 1), masked_score);
    Values maxima(n);
    for (std::int64_t j = 0; j < n; ++j) maxima[j] = peaks[group(j)] = std::max(peaks[group(j)], x[j]);
    if (rule == running_lane) return maxima;
    for (std::size_t i = 1; rule == running && i < peaks.size(); ++i)
      peaks[i] = std::max(peaks[i], peaks[i - 1]);
    for (std::size_t i = peaks.size() - 1; rule == running_back && i > 0; --i)
      peaks[i - 1] = std::max(peaks[i], peaks[i - 1]);
    for (std::int64_t j = 0; j < n; ++j) maxima[j] = peaks[group(j)];
    return maxima;
  }

  [[nodiscard]] std::string text() const {
    const std::string lanes =
        fmt::format("{} lanes{}", size, run > 1 ? fmt::format(" that take {} columns at a time", run) : "");
    switch (rule) {
      case Rule::running:
        return size == 1 ? "the maximum so far" : fmt::format("the maximum up to its block of {}", size);
      case Rule::running_back: return fmt::format("the maximum from its block of {} on", size);
      case Rule::tile: return fmt::format("the maximum of its own block of {}", size);
      case Rule::lane: return "the maximum of its own lane, of " + lanes;
      case Rule::running_lane: return "the maximum so far in its own lane, of " + lanes;
      case Rule::warp: break;
    }
    return "the maximum of its own warp, of " + lanes;
  }

  [[nodiscard]] double sum(const Values& x) const {
    const Values maxima = of(x);
    double total = 0;
    for (std::size_t j = 0; j < x.size(); ++j) total += exp_below(x[j], maxima[j]);
    return total;
  }
};

void add_stale_maximum_faults(const LocalMaxima& local, bool in_sum_alone, Faults& faults) {
  if (in_sum_alone) {
    faults.push_back(
        {.id = "missing-rescale",
         .message = fmt::format(
             "the sum is not rescaled to the row's maximum: each term in it is still relative to {}",
             local.text()),
         .statistics = [local](std::int64_t, const Values& x, Statistics& statistics) {
           statistics.spread = local.sum(x);
         }});
    return;
  }
  for (const bool in_sum : {false, true}) {
    faults.push_back({.id = "missing-rescale",
                      .message = fmt::format(
                          "{} not rescaled to the row's maximum: each exponential is still relative to {}",
                          in_sum ? "the results and their sum are" : "the results are", local.text()),
                      .normalized = [local, in_sum](std::int64_t, Values& x) {
                        const Values maxima = local.of(x);
                        const double sum = in_sum ? local.sum(x) : statistics_of(Kind::softmax, x).spread;
                        for (std::size_t j = 0; j < x.size(); ++j) x[j] = exp_below(x[j], maxima[j]) / sum;
                      }});
  }
}

void add_scale_faults(const Scene& scene, Faults& faults) {
  const auto scale = [&](double by, std::string message) {
    faults.push_back({.id = "wrong-scale", .message = std::move(message), .input = scaled_by(by)});
  };
  scale(std::numbers::ln2, "the exponential is in base 2: exp2 needs its argument multiplied by log2(e)");
  scale(std::numbers::log2e, "the scores are multiplied by log2(e) once too often, as if exp were exp2");
  faults.push_back({.id = "wrong-scale",
                    .message = "the sum is of exponentials in base 2, but the results are in base e",
                    .terms = scaled_by(std::numbers::ln2),
                    .scope = Fault::Scope::spread});
  LineFit slopes;
  for (const SampledRow& row : scene.bad_rows()) {
    if (row.fit.scores.fits) slopes.add(0, row.fit.scores.slope, row.fit.scores.slope_error);
  }
  const double slope = slopes.line_with_slope(0).offset;
  if (slope == 0) return;
  std::vector<RoundNumber> candidates = round_numbers_near(slope);
  for (const auto& [temperature, freedom] : round_numbers_near(1 / slope))
    candidates.push_back({1 / temperature, freedom});
  for (const auto& [excess, freedom] : round_numbers_near(slope - 1))
    candidates.push_back({1 + excess, freedom});
  if (slope > 0 && slope < 0.8) candidates.push_back({1 / std::sqrt(std::round(1 / (slope * slope))), 8});
  for (const auto& [by, freedom] : candidates) {
    if (by == 1) continue;
    scale(by,
          fmt::format("the scores are multiplied by {:.7g}, which is a temperature of {:.7g}", by, 1 / by));
    // Every element bears on the slope, so a single row fixes it.
    faults.back().freedom = scene.problem.n > 16 ? 0 : freedom;
  }
}

}  // namespace

void add_softmax_faults(const Scene& scene, Faults& faults) {
  if (!scene.problem.is_softmax()) return;
  const auto subtract = [&](std::string message, const std::function<double(double)>& used) {
    faults.push_back({.id = "missing-maximum",
                      .message = std::move(message),
                      .statistics =
                          [used](std::int64_t, const Values& x, Statistics& statistics) {
                            statistics = {used(statistics.centre), 0};
                            for (const double value : x)
                              statistics.spread += rounded(std::exp(value - statistics.centre), formats::f32);
                          },
                      .needs_f32 = true});
  };
  subtract("the row's maximum is not subtracted, so exp overflows or underflows", [](double) { return 0.0; });
  subtract("the maximum starts at 0 and not at -inf, so a row of very negative scores underflows",
           [](double maximum) { return std::max(maximum, 0.0); });
  faults.push_back(
      {.id = "missing-maximum",
       .message = "the maximum is subtracted in the sum, but not in the results",
       .statistics = [](std::int64_t, const Values&, Statistics& statistics) { statistics.centre = 0; }});
  faults.push_back({.id = "missing-maximum",
                    .message = "the maximum is subtracted in the results, but not in the sum",
                    .statistics = [](std::int64_t, const Values&, Statistics& statistics) {
                      statistics.spread *= std::exp(statistics.centre);
                    }});
  faults.push_back({.id = "wrong-mask",
                    .message = "a score of -inf counts as 0",
                    .input = [](std::int64_t, Values& x) { std::ranges::replace(x, masked_score, 0.0); }});
  faults.push_back({.id = "wrong-statistic",
                    .message = "the exponentials are not divided by their sum",
                    .denominator = [](double) { return 1.0; }});
  faults.push_back({.id = "wrong-statistic",
                    .message = "the output is the logarithm of the softmax",
                    .normalized = [](std::int64_t, Values& x) {
                      const Statistics statistics = statistics_of(Kind::softmax, x);
                      for (double& value : x) value -= statistics.centre + std::log(statistics.spread);
                    }});
  add_scale_faults(scene, faults);

  LineFit additions;
  for (const SampledRow& row : scene.bad_rows()) {
    const double used = row.truth.statistics.spread / row.fit.gain;
    additions.add(0, used - row.truth.statistics.spread,
                  used * (row.fit.gain_error / row.fit.gain + row.slack.factor));
  }
  for (const auto& [added, freedom] :
       round_numbers_near(scene.has_linear_rows() ? additions.line_with_slope(0).offset : 0)) {
    if (added < 0) continue;
    faults.push_back({.id = added < 0.5 ? "wrong-eps" : "extra-terms",
                      .message = fmt::format("{:.6g} is added to the sum of exponentials", added),
                      .freedom = freedom + (added > 1 ? 4 : 0),
                      .denominator = [added](double sum) { return sum + added; }});
  }
}

void add_rescale_faults(const Scene& scene, Faults& faults) {
  using enum LocalMaxima::Rule;
  if (!scene.problem.is_softmax()) return;
  for (const LocalMaxima::Rule rule : {running, tile, running_back, lane, running_lane, warp}) {
    const std::int64_t most = std::min<std::int64_t>(scene.problem.n - 1, rule <= tile ? 8192 : 1024);
    for (std::int64_t size = rule == running ? 1 : rule == warp ? 64 : 4; size <= most; size *= 2) {
      for (const std::int64_t run : {1, 4, 8, 2}) {
        if (run == 1 || (rule >= lane && size * run < 2 * scene.problem.n))
          add_stale_maximum_faults({rule, size, run}, scene.has_linear_rows(), faults);
      }
    }
  }
}

}  // namespace lastbit::norms
