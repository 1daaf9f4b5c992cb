#include "check/pooled_patterns.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "check/bound.hpp"
#include "diagnose/fault.hpp"
#include "diagnose/thresholds.hpp"

namespace lastbit::internal {
namespace {

using PooledElement = PooledSample::Element;

// A fault in one operand of two gives half of the pattern.
constexpr double half_strength = 0.35;
// Any noise carries up to half of the elements near a tie across it.
constexpr double most_strength = 0.7;

Column column_of(const PooledSample& sample, const std::function<double(const PooledElement&)>& value) {
  Column column;
  for (const PooledElement& element : sample.elements()) column.push_back(value(element));
  return column;
}

Report::Cause factor_cause(std::string_view what, double strength) {
  if (std::abs(strength) > 0.5)
    return {"constant-factor", fmt::format("every {} is multiplied by about {:.3g}", what, 1 + strength)};
  return {"constant-factor", fmt::format("every {} is about {:.2g}% too {}, as from a wrong scale", what,
                                         100 * std::abs(strength), strength > 0 ? "high" : "low")};
}

Report::Cause addend_cause(const std::string& id, std::string_view name, double strength) {
  constexpr double close = 0.1;
  if (std::abs(strength + 1) < close) return {"wrong-epilogue", fmt::format("{} is not added", name)};
  if (std::abs(strength - 1) < close) return {id, fmt::format("{} is added twice", name)};
  return {id, fmt::format("{} counts about {:.3g} times", name, 1 + strength)};
}

std::function<Report::Cause(double)> always(const Report::Cause& cause) {
  return [cause](double) { return cause; };
}

void add_cast_patterns(std::vector<ErrorPattern>& patterns, const PooledSample& sample) {
  const Format& out = sample.problem().out_format;
  const auto add = [&](std::string_view words, double (*sign)(double)) {
    patterns.push_back(
        {fmt::format("a cast that rounds {}", words),
         column_of(sample,
                   [&](const PooledElement& one) {
                     return sign(one.truth) * gap_at(std::abs(one.truth), out) / 2;
                   }),
         half_strength,
         always({"output-rounding", fmt::format("the cast to {} rounds {}", out.name, words)})});
  };
  add("toward zero", [](double value) { return value < 0 ? 1.0 : -1.0; });
  add("down", [](double) { return -1.0; });
  add("up", [](double) { return 1.0; });
}

}  // namespace

std::vector<ErrorPattern> patterns_of(const PooledSample& sample) {
  const Problem& problem = sample.problem();
  const Epilogue& epilogue = problem.epilogue;
  std::vector<ErrorPattern> patterns{
      {"the result itself",
       column_of(sample, [](const PooledElement& one) { return one.affine.factor * one.sum; }), 0,
       [](double strength) { return factor_cause("sum of products", strength); }, true}};
  if (epilogue.bias || epilogue.c) {
    patterns.push_back({"the result itself",
                        column_of(sample, [](const PooledElement& one) { return one.truth; }), 0,
                        [](double strength) { return factor_cause("result", strength); }, true});
  }
  if (epilogue.bias) {
    patterns.push_back({"the bias",
                        column_of(sample, [](const PooledElement& one) { return one.affine.bias; }), 0,
                        [](double strength) { return addend_cause("bias", "the bias", strength); }});
  }
  if (epilogue.c) {
    patterns.push_back(
        {"C", column_of(sample, [](const PooledElement& one) { return one.affine.addend - one.affine.bias; }),
         0, [](double strength) { return addend_cause("wrong-epilogue", "C", strength); }});
  }
  if (epilogue.c && epilogue.bias) {
    patterns.push_back({"C and the bias",
                        column_of(sample, [](const PooledElement& one) { return one.affine.addend; }), 0,
                        [](double strength) {
                          return addend_cause("wrong-epilogue", "the sum of C and the bias", strength);
                        }});
  }
  const bool has_scales =
      epilogue.scale_a || epilogue.scale_b || (problem.scales && !problem.scales->in_unit);
  for (const Format& format : has_scales ? std::vector{formats::bf16, formats::f16} : std::vector<Format>{}) {
    patterns.push_back(
        {fmt::format("a rounding of the scales to {}", format.name),
         sample.shift_by(diagnose::with_scales_in(format)), half_strength,
         always({"rounded-scales", fmt::format("the scales are rounded to {}", format.name)})});
  }
  const bool casts = diagnose::has_narrow_output(problem) &&
                     (!holds(problem.out_format, problem.instruction.accumulator()) || !epilogue.empty());
  if (casts && problem.out_round <= Rounding::nearest_zero) add_cast_patterns(patterns, sample);
  if (diagnose::count_subnormals(problem.a.tensor) > 0 || diagnose::count_subnormals(problem.b.tensor) > 0) {
    patterns.push_back({"the products of subnormal inputs",
                        sample.shift_by(diagnose::with_flushed_operands()), half_strength,
                        always({"flushed-subnormals", "subnormal inputs count as zero"})});
  }
  // A shift of under a step moves just those elements that lie near a tie, and which they are tells more.
  for (std::size_t i = 0, count = patterns.size(); i < count && diagnose::has_narrow_output(problem); ++i) {
    if (patterns[i].least_strength == 0) continue;
    patterns.push_back(patterns[i]);
    patterns.back().shift = sample.as_cast(patterns[i].shift);
    patterns.back().least_strength = most_strength;
  }
  return patterns;
}

Regression::Regression(const PooledSample& sample, const Column& output, const Column& shift,
                       const Column* apart_from)
    : sample_(&sample),
      output_(&output),
      raw_shift_(&shift),
      apart_from_(apart_from),
      ideal_(sample.ideal_output(Column(sample.size()))) {
  set_weights(1);
  // Most outputs show no trace of most patterns, and better weights would not change that.
  if (std::abs(score(0)) < thresholds::pattern_score / 2) return;
  for (int pass = 0; pass < 2; ++pass) set_weights(likeliest_noise_scale());
}

namespace {

// Two casts lie between the output and the ideal one.
double variance_of(const PooledElement& element, double noise_scale) {
  const double noise = noise_scale * element.noise;
  const double leeway = element.leeway / thresholds::epilogue_roundings;
  return noise * noise + 2 * element.rounding * element.rounding + leeway * leeway;
}

}  // namespace

void Regression::set_weights(double noise_scale) {
  weights_ = column_of(*sample_, [&](const PooledElement& one) { return 1 / variance_of(one, noise_scale); });
  shift_ = without_nuisance(*raw_shift_);
  norm_ = dot(shift_, shift_);
  // What little is left of a pattern that nearly equals the other is mostly the bend in a legal bias.
  constexpr double least_share = 0.02;
  if (norm_ < least_share * dot(*raw_shift_, *raw_shift_)) norm_ = 0;
  errors_ = errors_in(*output_);
  own_ = fit(*output_);
}

double Regression::likeliest_noise_scale() const {
  const Column left = rest();
  std::pair best(std::numeric_limits<double>::infinity(), 1.0);
  for (int exponent = -10; exponent <= 6; exponent += 2) {
    double cost = 0;
    for (std::size_t i = 0; i < left.size(); ++i) {
      const double variance = variance_of(sample_->elements()[i], std::ldexp(1, exponent));
      cost += std::log(variance) + left[i] * left[i] / variance;
    }
    best = std::min(best, {cost, std::ldexp(1, exponent)});
  }
  return best.second;
}

double Regression::dot(const Column& x, const Column& y) const {
  double sum = 0;
  for (std::size_t i = 0; i < x.size(); ++i) sum += weights_[i] * x[i] * y[i];
  return sum;
}

Column Regression::without_nuisance(Column column) const {
  const double norm = apart_from_ == nullptr ? 0 : dot(*apart_from_, *apart_from_);
  if (norm == 0) return column;
  const double share = dot(column, *apart_from_) / norm;
  for (std::size_t i = 0; i < column.size(); ++i) column[i] -= share * (*apart_from_)[i];
  return column;
}

Column Regression::errors_in(const Column& output) const {
  Column errors(output.size());
  std::ranges::transform(output, ideal_, errors.begin(), std::minus{});
  return without_nuisance(std::move(errors));
}

Regression::Fit Regression::fit(const Column& output) const {
  const Column errors = errors_in(output);
  const double strength = norm_ == 0 ? 0 : dot(errors, shift_) / norm_;
  double squares = 0;
  for (std::size_t i = 0; i < errors.size(); ++i) {
    squares += std::min(weights_[i] * std::pow(errors[i] - strength * shift_[i], 2),
                        std::pow(thresholds::largest_deviation, 2));
  }
  return {strength, std::sqrt(squares / static_cast<double>(errors.size()))};
}

Column Regression::rest() const {
  Column left = errors_;
  for (std::size_t i = 0; i < left.size(); ++i) left[i] -= own_.strength * shift_[i];
  return left;
}

// A sum over the root of its own terms' squares has light tails however few or unequal the terms are.
double Regression::score(double strength) const {
  double sum = 0;
  double squares = 0;
  for (std::size_t i = 0; i < errors_.size() && norm_ > 0; ++i) {
    const double term = weights_[i] * shift_[i] * (errors_[i] - strength * shift_[i]);
    sum += term;
    squares += term * term;
  }
  return squares == 0 ? 0 : sum / std::sqrt(squares);
}

double Regression::clustered_deviation() const {
  const Problem& problem = sample_->problem();
  std::vector<double> rows(problem.batch * problem.m);
  std::vector<double> columns(problem.n);
  const Column left = rest();
  for (std::size_t i = 0; i < left.size(); ++i) {
    const std::int64_t index = sample_->elements()[i].index;
    rows[index / problem.n] += weights_[i] * shift_[i] * left[i];
    columns[index % problem.n] += weights_[i] * shift_[i] * left[i];
  }
  const auto length = [](const std::vector<double>& sums) {
    return std::sqrt(std::inner_product(sums.begin(), sums.end(), sums.begin(), 0.0));
  };
  return std::max(length(rows), length(columns)) / norm_;
}

bool Regression::exceeds(double strength) const {
  if (norm_ == 0) return false;
  const double direction = own_.strength < 0 ? -1 : 1;
  double leeway = 0;
  for (std::size_t i = 0; i < shift_.size(); ++i)
    leeway += weights_[i] * std::abs(shift_[i]) * sample_->elements()[i].leeway / norm_;
  const double limit = std::max(0.0, direction * strength) + leeway;
  return direction * score(direction * limit) >= thresholds::pattern_score &&
         std::abs(own_.strength) - limit >= thresholds::clustered_pattern_score * clustered_deviation();
}

}  // namespace lastbit::internal
