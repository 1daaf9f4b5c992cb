#include "diagnose/legal_orders.hpp"

#include <cmath>
#include <map>
#include <set>

#include "diagnose/alter.hpp"
#include "diagnose/fault.hpp"
#include "support/integer.hpp"
#include "support/random.hpp"

namespace lastbit::internal::diagnose {
namespace {

// Runs of `length` terms in the given order, the last one padded.
Variant in_runs(const std::vector<std::int64_t>& runs, std::int64_t length) {
  return {.alter = [=](Problem& problem) {
    std::vector<std::int64_t> order;
    for (const std::int64_t run : runs) {
      for (std::int64_t k = run * length; k < (run + 1) * length; ++k) {
        order.push_back(run != no_term && k < problem.k ? k : no_term);
      }
    }
    pick_terms(problem, order);
  }};
}

constexpr std::size_t accurate_orders = 2;

// The most accurate ones come first.
std::vector<Variant> legal_orders(const Problem& problem) {
  const std::int64_t granule = granule_of(problem);
  std::vector<Variant> orders{with_true_sums(), {.alter = [](Problem& other) {
                                other.schedule = {.tf32 = other.schedule.tf32,
                                                  .promote_every = other.instruction.k};
                              }}};
  std::vector<std::int64_t> runs = ascending(ceil_div(problem.k, granule));
  std::ranges::reverse(runs);
  orders.push_back(in_runs(runs, granule));
  Random random(1);
  for (int trial = 0; trial < 3; ++trial) {
    random.shuffle(std::span(runs));
    orders.push_back(in_runs(runs, granule));
  }
  // Steps that are half full, which is how another architecture's shorter ones look.
  const std::int64_t half = problem.instruction.step_products() / 2;
  if (half > 0 && half % granule == 0) {
    std::vector<std::int64_t> spaced;
    for (std::int64_t run = 0; run * half < problem.k; ++run) spaced.insert(spaced.end(), {run, no_term});
    orders.push_back(in_runs(spaced, half));
  }
  return orders;
}

// On inputs that are much alike, all orders fall into a few outcomes, and a fault may share one of them.
bool is_met_by_chance(const OutputPatch& patch) {
  constexpr int trials = 96;
  const std::int64_t granule = granule_of(patch.problem());
  const std::int64_t step = std::max<std::int64_t>(granule, patch.problem().instruction.k);
  Random random(2);
  for (int trial = 0; trial < trials; ++trial) {
    const std::int64_t length = trial % 2 == 0 ? granule : step;
    std::vector<std::int64_t> runs = ascending(ceil_div(patch.problem().k, length));
    random.shuffle(std::span(runs));
    const Variant promoted{.alter = [every = step * (trial / 2 % 8)](Problem& problem) {
      if (every > 0) problem.schedule.promote_every = every;
    }};
    if (patch.is_given_by(followed_by(in_runs(runs, length), promoted))) return true;
  }
  return false;
}

// In bits: what it takes to write down the differences. One that all elements share is a single event.
double information_in(const OutputPatch& patch) {
  std::map<std::uint64_t, double> counts;
  const std::int64_t size = patch.got().size();
  for (std::int64_t i = 0; i < size; ++i) ++counts[patch.got().bits(i) - patch.golden().bits(i)];
  double bits = 0;
  for (const auto& [difference, count] : counts) bits += count * std::log2(static_cast<double>(size) / count);
  return bits;
}

}  // namespace

LegalOrders::LegalOrders(const OutputPatch& patch) : patch_(&patch) {
  const Tensor& got = patch.got();
  const Format& format = got.format();
  std::vector<Tensor> outputs;
  std::size_t accurate = 0;
  const std::vector<Variant> orders = legal_orders(patch.problem());
  for (const Variant& order : orders) {
    const std::optional<Tensor> output = patch.rerun(order);
    if (!output) continue;
    if (&order < orders.data() + accurate_orders) ++accurate;
    outputs.push_back(*output);
    const Distance distance = distance_of(*output, patch.golden());
    noise_ = {std::max(noise_.mean, distance.mean), std::max(noise_.most, distance.most)};
  }
  outputs.push_back(patch.golden());
  if (std::ranges::any_of(outputs,
                          [&](const Tensor& output) { return mismatches_of(got, output).count == 0; }))
    return;

  // Equal rows or columns repeat one event. And whether a sum overflows may hang on its order alone.
  std::set<std::pair<std::uint64_t, std::uint64_t>> seen;
  for (const std::int64_t index : patch.mismatches().some(got.size())) {
    const std::uint64_t code = got.bits(index);
    const auto agrees = [&](const Tensor& output) { return output.bits(index) == code; };
    if (!decode(code, format).is_finite() || !decode(patch.golden().bits(index), format).is_finite() ||
        std::ranges::any_of(std::span(outputs).first(accurate), agrees) ||
        !seen.emplace(code, patch.golden().bits(index)).second) {
      continue;
    }
    const auto agreeing = std::ranges::count_if(outputs, agrees);
    surprise_ += std::log2(static_cast<double>(outputs.size() + 1) / static_cast<double>(agreeing + 1));
  }
  surprise_ = std::min(surprise_, information_in(patch));
}

double LegalOrders::surprise() const { return surprise_ == 0 || is_met_by_chance(*patch_) ? 0 : surprise_; }

}  // namespace lastbit::internal::diagnose
