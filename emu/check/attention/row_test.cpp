#include "check/attention/row_test.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "exact/value.hpp"

namespace lastbit::internal::sdpa {
namespace {

double ulp_at(double size, const Format& format) {
  const int binade = static_cast<int>(std::bit_cast<std::uint64_t>(std::abs(size)) >> 52) - 1023;
  return two_to(std::clamp(std::max(binade, format.min_exponent()) - format.fraction_bits, -1022, 1023));
}

struct Element {
  std::int64_t column;
  double got;
  double value;
  double half_ulp;
  double bound;
  double slack;
  double variance;
};

std::vector<Element> judged_elements(const Problem& problem, const RowTruth& truth,
                                     std::span<const double> got) {
  const Format& format = problem.out_format;
  const double largest = to_double(detail::max_finite_magnitude(format) << format.padding_bits, format);
  std::vector<Element> elements;
  elements.reserve(got.size());
  for (std::int64_t i = 0; truth.is_settled && i < std::ssize(got); ++i) {
    const std::int64_t d = problem.window[3].first + i;
    const double value = truth.values[d];
    const bool overflows = std::abs(value) + truth.bounds[d] >= largest && !(std::abs(got[i]) < largest);
    if (std::isnan(value) || overflows || (truth.may_be_nan[d] && !std::isfinite(got[i]))) continue;
    const double size = std::isfinite(got[i]) ? std::max(std::abs(got[i]), std::abs(value)) : value;
    elements.push_back(
        {i, got[i], value, ulp_at(size, format) / 2, truth.bounds[d], truth.slacks[d], truth.variances[d]});
  }
  return elements;
}

// By least squares. The errors of a row's weights and of its sum give it a common factor.
double common_factor(std::span<const Element> elements) {
  double along = 0;
  double size = 0;
  for (const Element& one : elements) {
    if (!std::isfinite(one.got)) continue;
    const double spread = one.variance + (one.half_ulp * one.half_ulp + one.slack * one.slack) / 3;
    along += (one.got - one.value) * one.value / spread;
    size += one.value * one.value / spread;
  }
  return size > 0 && std::isfinite(along / size) ? along / size : 0;
}

Lean lean_of(const Element& one, double factor_limit, const Format& format) {
  const double ulp = ulp_at(one.value, format);
  if (one.variance > ulp * ulp || !(std::abs(one.got - one.value) < 8 * ulp) || one.value == 0) return {};
  const double place = std::abs(one.value) / ulp;
  const auto turn = static_cast<float>(2 * std::numbers::pi * (place - std::floor(place)));
  return {.count = 1,
          .outward = (one.value < 0 ? one.value - one.got : one.got - one.value) / ulp,
          .allowed = factor_limit * place + one.slack / ulp,
          .variance = one.variance / (ulp * ulp) + 1.0 / 12,
          .cosine = std::cos(turn),
          .sine = std::sin(turn)};
}

}  // namespace

void Lean::add(const Lean& other) {
  count += other.count;
  outward += other.outward;
  allowed += other.allowed;
  variance += other.variance;
  cosine += other.cosine;
  sine += other.sine;
}

RowTest test_row(const Problem& problem, const RowTruth& truth, std::span<const double> got) {
  constexpr double endless = std::numeric_limits<double>::infinity();
  const std::vector<Element> elements = judged_elements(problem, truth, got);
  const double factor = std::clamp(common_factor(elements), -truth.factor_limit, truth.factor_limit);
  RowTest test{.judged = std::ssize(elements)};
  for (const Element& one : elements) {
    const double error = std::isfinite(one.got) ? one.got - one.value : endless;
    // The fitted factor is only an estimate, so it may excuse an element but not accuse one.
    const double left =
        std::min(std::abs(error), std::abs(error - factor * one.value)) - one.half_ulp - one.slack;
    const bool is_beyond = !std::isfinite(one.got) || std::abs(error) - one.half_ulp > one.bound;
    const double excess = left > 0 ? std::min(left / std::sqrt(one.variance), 1e30) : 0;
    test.squared_excess += excess * excess;
    if (is_beyond == (test.beyond_proven > 0) ? excess >= test.largest_excess : is_beyond) {
      test.worst_column = one.column;
      test.worst_value = one.value;
      test.worst_allowed = one.bound;
    }
    test.largest_excess = std::max(test.largest_excess, excess);
    test.beyond_proven += is_beyond ? 1 : 0;
    test.lean.add(lean_of(one, truth.factor_limit, problem.out_format));
  }
  return test;
}

}  // namespace lastbit::internal::sdpa
