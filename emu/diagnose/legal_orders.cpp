#include "diagnose/legal_orders.hpp"

#include <cmath>
#include <map>
#include <set>

#include "diagnose/alter.hpp"
#include "diagnose/orders.hpp"
#include "diagnose/thresholds.hpp"
#include "diagnose/true_sums.hpp"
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

// Any order of k that keeps a scale's block together, and within it whatever the instruction does.
Variant shuffled(const Problem& problem, Random& random) {
  const std::int64_t run = problem.instruction.granule();
  const std::int64_t runs_in_block = granule_of(problem) / run;
  std::vector<std::int64_t> blocks = ascending(ceil_div(problem.k, granule_of(problem)));
  random.shuffle(std::span(blocks));
  if (runs_in_block == 1) return in_runs(blocks, run);
  std::vector<std::int64_t> runs;
  for (const std::int64_t block : blocks) {
    for (std::int64_t i = 0; i < runs_in_block; ++i) runs.push_back(block * runs_in_block + i);
    random.shuffle(std::span(runs).last(runs_in_block));
  }
  return in_runs(runs, run);
}

Variant reversed(const Problem& problem) {
  std::vector<std::int64_t> runs = ascending(ceil_div(problem.k, granule_of(problem)));
  std::ranges::reverse(runs);
  return in_runs(runs, granule_of(problem));
}

// Steps that are half full, which is how another architecture's shorter ones look.
std::optional<Variant> half_full(const Problem& problem) {
  const std::int64_t half = problem.instruction.step_products() / 2;
  if (half == 0 || half % granule_of(problem) != 0) return std::nullopt;
  std::vector<std::int64_t> spaced;
  for (std::int64_t run = 0; run * half < problem.k; ++run) spaced.insert(spaced.end(), {run, no_term});
  return in_runs(spaced, half);
}

Variant promoted_every(std::int64_t length) {
  return {.alter = [length](Problem& problem) {
    problem.schedule.promote_every = length;
    problem.schedule.promote_first.reset();
  }};
}

// The longest chains that the statements allow.
Schedule loosest_schedule(const Problem& problem, const Latitude& latitude) {
  const Schedule& own = problem.schedule;
  if (own.split_k_format || own.scale_at || (problem.scales && !problem.scales->in_unit)) return own;
  Schedule schedule = in_style({}, own);
  if (latitude.promotion > 0) schedule.promote_every = latitude.promotion;
  return schedule;
}

// An outlier costs most where it comes early, so the walks start in several places.
void add_walks(std::vector<Variant>& walks, const Problem& problem) {
  constexpr std::int64_t rotations = 6;
  const std::int64_t granule = granule_of(problem);
  const std::int64_t count = ceil_div(problem.k, granule);
  for (std::int64_t turn = 1; turn < std::min(rotations, count); ++turn) {
    std::vector<std::int64_t> runs = ascending(count);
    std::ranges::rotate(runs, runs.begin() + turn * count / std::min(rotations, count));
    walks.push_back(in_runs(runs, granule));
  }
  // Where neighbouring terms cancel, warps that take them apart carry far larger sums.
  for (std::int64_t stripe = 1; stripe < count && stripe * granule <= 256; stripe *= 2) {
    std::vector<std::int64_t> runs = ascending(count);
    std::ranges::stable_partition(runs, [&](std::int64_t run) { return run / stripe % 2 == 0; });
    walks.push_back(in_runs(runs, granule));
  }
}

// Whatever the factors, a kernel can start from addends that it has divided by them.
Variant starting_from(bool c, bool bias) {
  return {.alter = [=](Problem& dense) {
    Epilogue& epilogue = dense.epilogue;
    Tensor start(dense.instruction.accumulator(), dense.shape);
    const auto value = [](const std::optional<Tensor>& tensor, std::int64_t i, double absent) {
      return tensor ? tensor->value(i) : absent;
    };
    for (std::int64_t i = 0; i < start.size(); ++i) {
      const double addend =
          (c ? epilogue.beta * value(epilogue.c, i, 0) : 0) + (bias ? value(epilogue.bias, i, 0) : 0);
      const double factor =
          epilogue.alpha.value_or(1) * value(epilogue.scale_a, i, 1) * value(epilogue.scale_b, i, 1);
      start.set_bits(i, from_double(value(dense.acc_init, i, 0) + addend / factor, start.format()).code);
    }
    dense.acc_init = start;
    dense.schedule.epilogue.reset();
    if (c) epilogue.c.reset();
    if (bias) epilogue.bias.reset();
  }};
}

constexpr std::size_t accurate_orders = 2;

// The most accurate ones come first.
std::vector<Variant> legal_orders(const Problem& problem) {
  const Variant accurate{.alter = [](Problem& other) {
    other.schedule = in_style({.promote_every = other.instruction.k}, other.schedule);
  }};
  std::vector<Variant> orders{with_true_sums(), accurate, reversed(problem)};
  Random random(1);
  for (int trial = 0; trial < 3; ++trial) orders.push_back(shuffled(problem, random));
  if (const std::optional<Variant> spaced = half_full(problem)) orders.push_back(*spaced);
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

std::vector<Variant> lossy_orders(const Problem& dense, const Latitude& latitude) {
  Random random(1);
  std::vector<Variant> orders{{}, reversed(dense), shuffled(dense, random)};
  const bool floats = dense.instruction.accumulator().is_float();
  const bool may_start = latitude.epilogue_open && floats;
  const bool has_c = may_start && dense.epilogue.c;
  const bool has_bias = may_start && dense.epilogue.bias;
  const bool has_scalar = dense.instruction.accumulator() == formats::f32;
  if (has_c && has_bias)
    orders.insert(orders.end(), {starting_from(true, false), starting_from(false, true)});
  if (has_c || has_bias) {
    const Variant start = starting_from(has_c, has_bias);
    orders.insert(orders.end(), {start, followed_by(start, shuffled(dense, random))});
    if (has_scalar) orders.push_back(followed_by(start, with_scalar_sums()));
    if (const std::optional<Variant> spaced = half_full(dense)) orders.push_back(followed_by(start, *spaced));
    // A total that starts large is rounded at that size by every promotion.
    orders.push_back(followed_by(start, promoted_every(dense.instruction.k)));
  }
  if (has_scalar) orders.push_back(with_scalar_sums());
  if (const std::optional<Variant> spaced = half_full(dense)) orders.push_back(*spaced);
  const Schedule loosest = loosest_schedule(dense, latitude);
  const std::int64_t longest = latitude.promotion > 0 ? latitude.promotion : dense.k;
  for (std::int64_t length = dense.instruction.k; length < longest; length *= 2)
    orders.push_back(promoted_every(length));
  if (dense.epilogue.scale_a || dense.epilogue.scale_b) {
    orders.push_back(followed_by(promoted_every(dense.instruction.k), {.alter = [](Problem& problem) {
                                   problem.schedule.scale_at = Schedule::ScaleAt::promotion;
                                 }}));
  }
  if (floats) add_walks(orders, dense);
  for (int trial = 0; floats && trial < 2; ++trial) orders.push_back(shuffled(dense, random));
  for (Variant& order : orders)
    order = followed_by({.alter = [loosest](Problem& problem) { problem.schedule = loosest; }}, order);
  orders.emplace_back();
  return orders;
}

double bits_against_unrelated_orders(const Problem& problem, const Tensor& got, const Execution& execution) {
  constexpr int decoys = 4;
  constexpr double products = 0x1p26;
  const auto side = static_cast<std::int64_t>(
      std::clamp(std::sqrt(products / static_cast<double>(problem.k + 1)), 4.0, 256.0));
  const Selection selection = select_around(problem, {}, {}, side);
  const Problem part = part_of(problem, selection);
  const Tensor sample = part_of(got, selection);
  std::vector<int> disagreeing(sample.size());
  Random random(3);
  for (int decoy = 0; decoy < decoys; ++decoy) {
    Problem other = part;
    shuffled(part, random).alter(other);
    try {
      const ElementMask differing =
          mismatches_of(sample, solve(other, {.threads = 1, .path = execution.path}));
      for (std::int64_t i = 0; i < sample.size(); ++i) disagreeing[i] += differing.marked[i] ? 1 : 0;
    } catch (const InputError&) {
      return 0;  // The schedule does not fit the problem, or this order ends in a NaN that the format lacks.
    }
  }
  double bits = 0;
  std::set<std::uint64_t> seen;  // Equal rows or columns repeat one event.
  for (std::int64_t i = 0; i < sample.size(); ++i) {
    if (disagreeing[i] > 0 && seen.insert(sample.bits(i)).second)
      bits += std::log2((decoys + 1.0) / (decoys + 1 - disagreeing[i]));
  }
  const double repeats = static_cast<double>(got.size()) / static_cast<double>(sample.size());
  return bits < thresholds::telling_bits ? bits : bits * repeats;
}

bool is_far_off(const OutputPatch& patch) {
  const Format& format = patch.got().format();
  return patch.got().size() >= 4 * thresholds::fewest_to_fit && format.is_float() &&
         distance_of(patch.got(), patch.golden()).mean >
             std::max(format.fraction_bits - thresholds::gross_bits, 2.0);
}

bool LegalOrders::is_gross() const {
  return is_far_off(*patch_) &&
         distance_of(patch_->got(), patch_->golden()).mean > noise_.mean + thresholds::gross_gap;
}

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
    bits_ += std::log2(static_cast<double>(outputs.size() + 1) / static_cast<double>(agreeing + 1));
  }
  bits_ = std::min(bits_, information_in(patch));
}

double LegalOrders::evidence_bits() const { return bits_ == 0 || is_met_by_chance(*patch_) ? 0 : bits_; }

}  // namespace lastbit::internal::diagnose
