#include "norms/slack.hpp"

#include <algorithm>
#include <array>

#include "norms/thresholds.hpp"

namespace lastbit::norms {
namespace {

// Equal or similar terms round the same way each time, by an amount that depends on their last bits. A kernel
// may scale its terms first, so each order is tried at several scales.
constexpr std::array trial_scales{1.0, 0.9173, 0.8311, 0.7243, 0.6389, 0.5557};

double largest_magnitude(const Values& values) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

template <typename Float>
void add_chain_errors(const Values& terms, double truth, Values& errors) {
  const std::int64_t n = std::ssize(terms);
  const std::int64_t peak = std::ranges::max_element(terms) - terms.begin();
  for (const auto& [first, step] : {std::pair<std::int64_t, int>(0, 1), {n - 1, -1}, {peak, 1}}) {
    std::array<Float, trial_scales.size()> sums{};
    for (std::int64_t i = 0, j = first; i < n; ++i, j += step) {
      if (j == n) j = 0;
      for (std::size_t k = 0; k < sums.size(); ++k) sums[k] += static_cast<Float>(terms[j] * trial_scales[k]);
    }
    for (std::size_t k = 0; k < sums.size(); ++k) errors.push_back(sums[k] / trial_scales[k] - truth);
  }
}

// The errors of single chains, which lose more than trees and lanes do: up, down, and from the largest term.
Values chain_errors(const Problem& problem, const Values& terms) {
  CarefulSum sum;
  for (const double term : terms) sum.add(term);
  Values errors;
  if (problem.work == formats::f64) {
    add_chain_errors<double>(terms, sum.value(), errors);
  } else {
    add_chain_errors<float>(terms, sum.value(), errors);
  }
  return errors;
}

struct TrialErrors {
  Values mean{};
  Values spread{};
};

template <typename Float>
void add_welford_errors(const TrueRow& row, TrialErrors& errors) {
  const std::int64_t n = std::ssize(row.x);
  for (const bool ascending : {true, false}) {
    std::array<Float, trial_scales.size()> means{};
    std::array<Float, trial_scales.size()> squares{};
    for (std::int64_t i = 0; i < n; ++i) {
      const Float share = 1 / static_cast<Float>(i + 1);
      for (std::size_t k = 0; k < means.size(); ++k) {
        const auto x = static_cast<Float>(row.x[ascending ? i : n - 1 - i] * trial_scales[k]);
        const Float delta = x - means[k];
        means[k] += delta * share;
        squares[k] += delta * (x - means[k]);
      }
    }
    for (std::size_t k = 0; k < means.size(); ++k) {
      const double scale = trial_scales[k];
      errors.mean.push_back(means[k] / scale - row.statistics.centre);
      errors.spread.push_back(squares[k] / (scale * scale * static_cast<double>(n)) - row.statistics.spread);
    }
  }
}

// Two passes sum about the mean. One pass sums about zero or the first element, and then corrects.
TrialErrors norm_trials(const Problem& problem, const TrueRow& row) {
  const auto n = static_cast<double>(problem.n);
  const double mean = row.statistics.centre;
  const bool centred = problem.kind == Kind::layer_norm;
  TrialErrors errors;
  for (const double origin : centred ? Values{mean, 0, row.x[0]} : Values{0}) {
    Values terms = row.x;
    for (double& term : terms) term -= origin;
    const Values first = centred ? chain_errors(problem, terms) : Values{};
    for (double& term : terms) term *= term;
    const Values second = chain_errors(problem, terms);
    for (std::size_t k = 0; k < second.size(); ++k) {
      if (centred) errors.mean.push_back(first[k] / n);
      errors.spread.push_back(second[k] / n);
      if (centred) errors.spread.push_back((second[k] - 2 * (mean - origin) * first[k]) / n);
    }
  }
  if (centred && problem.work == formats::f64) add_welford_errors<double>(row, errors);
  if (centred && problem.work == formats::f32) add_welford_errors<float>(row, errors);
  return errors;
}

// For f64, the reference has roundings of the same size as the kernel's.
double working_roundoff(const Problem& problem) { return std::max(unit_roundoff(problem.work), 0x1p-52); }

// A share of the sum of the terms' magnitudes.
double sum_error(const Problem& problem, Rigour rigour, double proven_roundings_per_term) {
  const auto n = static_cast<double>(problem.n);
  const double roundings = rigour == Rigour::proven ? proven_roundings_per_term * n + 32
                                                    : thresholds::chance_roundings * std::sqrt(n) + 12;
  return std::expm1(roundings * working_roundoff(problem));
}

Slack norm_slack(const Problem& problem, const TrueRow& row, Rigour rigour) {
  const auto n = static_cast<double>(problem.n);
  const double u = working_roundoff(problem);
  const auto [mean, spread] = row.statistics;
  const double peak = largest_magnitude(row.x);
  const double flushed = (n + 2) * least_normal(problem.work);
  const double share = sum_error(problem, rigour, 2);

  double mean_error = 0;
  double squares = spread + mean * mean;
  double spread_error = share * squares + flushed;
  if (problem.kind == Kind::layer_norm) {
    double magnitude = 0;
    for (const double x : row.x) magnitude += std::abs(x) / n;
    const double shift = std::abs(row.x[0] - mean);
    // The trials show what a chain about the first element loses by chance.
    const double shifted_share = rigour == Rigour::proven ? share : 8 * u;
    mean_error = share * magnitude + shifted_share * shift + flushed;
    spread_error +=
        2 * share * std::abs(mean) * magnitude + shifted_share * shift * (3 * shift + 2 * std::sqrt(spread));
    squares = std::max(squares, spread + shift * shift);
  }
  Slack slack;
  const double divisor = spread + problem.eps;
  if (rigour == Rigour::trials) {
    const TrialErrors errors = norm_trials(problem, row);
    mean_error += thresholds::trial_margin * largest_magnitude(errors.mean);
    spread_error += thresholds::trial_margin * largest_magnitude(errors.spread);
    for (const double error : errors.spread) slack.drifts.push_back(-error / divisor / 2);
  }
  // Even a kernel of f64 may take its eps as an f32.
  const double eps_error = std::abs(rounded(problem.eps, formats::f32) - problem.eps);
  const double lost = (spread_error + mean_error * mean_error + eps_error) / divisor;

  double heaviest = 1;
  for (const double w : problem.weight)
    heaviest = std::isfinite(w) ? std::max(heaviest, std::abs(w)) : heaviest;
  const double room = largest_finite(problem.work) / 2;
  const bool overflows = n * squares * (1 + share) + problem.eps > room ||
                         (2 * peak + row.factor) * (1 + peak * row.factor) * heaviest > room;
  slack.is_bounded = lost < 1 && !overflows;
  slack.factor = 1 / std::sqrt(1 - lost) - 1 + thresholds::root_roundings * u;
  slack.centre = mean_error + 4 * u * std::abs(mean);
  slack.floor = least_normal(problem.work) * (4 + 2 * peak + row.factor + std::sqrt(n));
  return slack;
}

// An online softmax rescales its sum at each new maximum. This adds up the shares of the sum that it held.
double rescaled_share(const TrueRow& row) {
  const std::int64_t n = std::ssize(row.z);
  double most = 0;
  for (const bool ascending : {true, false}) {
    double peak = 0;
    double sum = 0;
    double rescaled = 0;
    for (std::int64_t i = 0; i < n; ++i) {
      const double term = row.z[ascending ? i : n - 1 - i];
      if (term > peak) rescaled += sum;
      peak = std::max(peak, term);
      sum += term;
    }
    most = std::max(most, rescaled / sum);
  }
  return most;
}

Slack softmax_slack(const Problem& problem, const TrueRow& row, Rigour rigour) {
  const double u = working_roundoff(problem);
  const auto [maximum, sum] = row.statistics;
  // x, the maximum and the logarithm of the sum may each be scaled to base 2 and rounded, more than once.
  const double slope = (rigour == Rigour::proven ? 8 : 4) * u;
  const double argument = slope * (std::abs(maximum) + std::log(sum)) + thresholds::exp_roundings * u;
  double depth = 0;
  for (std::int64_t j = 0; j < problem.n; ++j) depth += row.z[j] > 0 ? row.y[j] * (maximum - row.x[j]) : 0;
  constexpr double rescale_roundings = 6;
  double lost = sum_error(problem, rigour, rescale_roundings);
  if (rigour == Rigour::trials) {
    lost += thresholds::trial_margin * largest_magnitude(chain_errors(problem, row.z)) / sum +
            rescale_roundings * u * rescaled_share(row);
  }
  return {.is_bounded = argument < thresholds::widest_argument_error,
          .factor = (1 + lost) * std::exp(argument + slope * depth) - 1,
          .centre = argument,
          .slope = slope,
          // A kernel need not subtract a maximum that is safe without it.
          .floor = 4 * least_normal(problem.work) * std::exp(std::clamp(-maximum, 0.0, 50.0))};
}

}  // namespace

Slack slack_of(const Problem& problem, const TrueRow& row, Rigour rigour) {
  if (!row.is_finite || row.is_masked) return {};
  return problem.is_softmax() ? softmax_slack(problem, row, rigour) : norm_slack(problem, row, rigour);
}

}  // namespace lastbit::norms
