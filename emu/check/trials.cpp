#include "check/trials.hpp"

#include <cmath>
#include <limits>
#include <numeric>

#include "check/bound.hpp"
#include "exact/dot.hpp"
#include "exact/value.hpp"
#include "support/random.hpp"
#include "unit/dot.hpp"

namespace lastbit::internal {
namespace {

constexpr int shuffles = 12;
// A suspect is the worst of perhaps 10^9 elements, some 7 deviations out, and the largest of 14 blind trials
// is above half a deviation all but always.
constexpr double blind_margin = 16;
// Sorting is already far worse than any order that does not look at the data.
constexpr double sorted_margin = 2;

}  // namespace

double allowance_by_trial(const Instruction& instruction, const Terms& terms) {
  const Format& accumulator = instruction.accumulator();
  const Number c = decode(terms.c, accumulator);
  const double truth = exact_dot(terms.a, terms.b, c).nearest;
  if (!std::isfinite(truth)) return 0;

  std::vector<double> products(terms.a.size());
  double largest = std::max({std::abs(truth), weight_of(c, accumulator), two_to(accumulator.min_exponent())});
  for (std::size_t k = 0; k < products.size(); ++k) {
    products[k] = value_of(terms.a[k]) * value_of(terms.b[k]);
    largest = std::max(largest, weight_of(terms.a[k], instruction.unit->info.a) *
                                    weight_of(terms.b[k], instruction.unit->info.b));
  }

  std::vector<std::size_t> order(products.size());
  std::iota(order.begin(), order.end(), 0);
  Terms permuted = terms;
  double allowance = 0;
  const auto try_order = [&](double margin) {
    for (std::size_t k = 0; k < order.size(); ++k) {
      permuted.a[k] = terms.a[order[k]];
      permuted.b[k] = terms.b[order[k]];
    }
    const double sum = value_of(decode(run_chain(instruction, permuted.a, permuted.b, terms.c), accumulator));
    allowance = std::isfinite(sum) ? std::max(allowance, margin * std::abs(sum - truth))
                                   : std::numeric_limits<double>::infinity();
  };
  const auto try_both_ways = [&](double margin) {
    try_order(margin);
    std::ranges::reverse(order);
    try_order(margin);
  };

  try_both_ways(blind_margin);
  Random random(1);
  for (int trial = 0; trial < shuffles; ++trial) {
    random.shuffle(std::span(order));
    try_order(blind_margin);
  }
  std::ranges::stable_sort(order, {}, [&](std::size_t k) { return products[k]; });
  try_both_ways(sorted_margin);
  std::ranges::stable_sort(order, {}, [&](std::size_t k) { return std::abs(products[k]); });
  try_both_ways(sorted_margin);

  // Every trial may happen to be exact where some other order is not.
  return allowance + 2 * step_loss(instruction) * largest;
}

}  // namespace lastbit::internal
