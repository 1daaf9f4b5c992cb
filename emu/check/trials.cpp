#include "check/trials.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "check/bound.hpp"
#include "exact/dot.hpp"
#include "exact/value.hpp"
#include "support/random.hpp"
#include "unit/dot.hpp"
#include "unit/loss.hpp"

namespace lastbit::internal {
namespace {

constexpr int shuffles = 12;
// A suspect is the worst of perhaps 10^9 elements, some 7 deviations out, and the largest of 14 blind trials
// is above half a deviation all but always.
constexpr double blind_margin = 16;
// What all blind trials lose alike, as truncation does on terms of one sign, needs no such margin.
constexpr double bias_margin = 2;
// Sorting is already far worse than any order that does not look at the data.
constexpr double sorted_margin = 2;

// An order of k that keeps together what must stay so: a scale's block, and within it a sparse group.
class TrialOrder {
 public:
  TrialOrder(const Problem& problem, Terms terms)
      : problem_(problem),
        terms_(std::move(terms)),
        group_(std::max(problem.instruction.unit->info.sparse_group, 1)) {
    block_ =
        terms_.block > 0 ? terms_.block : round_up(std::max<std::int64_t>(std::ssize(terms_.a), 1), group_);
    terms_.a.resize(round_up(std::ssize(terms_.a), block_));
    terms_.b.resize(terms_.a.size());
    const Terms scaled = with_scales_applied(terms_);
    sums_.resize(terms_.a.size() / group_);
    for (std::size_t k = 0; k < terms_.a.size(); ++k)
      sums_[k / group_] += value_of(scaled.a[k]) * value_of(scaled.b[k]);
    groups_.resize(sums_.size());
    std::iota(groups_.begin(), groups_.end(), 0);
    blocks_.resize(terms_.a.size() / block_);
    std::iota(blocks_.begin(), blocks_.end(), 0);
  }

  /// `change` reorders a span of indices, given the value that each stands for.
  template <typename Change>
  void reorder(const Change& change) {
    std::vector<double> block_sums;
    for (std::int64_t block = 0; block < std::ssize(blocks_); ++block) {
      change(groups_in(block), sums_);
      block_sums.push_back(0);
      for (const std::int64_t group : groups_in(block)) block_sums.back() += sums_[group];
    }
    change(std::span(blocks_), block_sums);
  }

  void reverse() {
    reorder([](auto items, const auto&) { std::ranges::reverse(items); });
  }

  /// The largest magnitude that the running sum reaches.
  [[nodiscard]] double largest_prefix() {
    double sum = 0;
    double largest = 0;
    for (const std::int64_t block : blocks_) {
      for (const std::int64_t group : groups_in(block))
        largest = std::max(largest, std::abs(sum += sums_[group]));
    }
    return largest;
  }

  /// What is lost if equal slices are rounded to `format`, and added up in it.
  [[nodiscard]] double loss_in_partials(const Format& format, std::int64_t slices) {
    const auto rounded = [&](double x) { return to_double(from_double(x, format).code, format); };
    const std::int64_t length = ceil_div(std::ssize(sums_), slices);
    double exact = 0;
    double total = 0;
    double part = 0;
    std::int64_t done = 0;
    for (const std::int64_t block : blocks_) {
      for (const std::int64_t group : groups_in(block)) {
        part += sums_[group];
        exact += sums_[group];
        ++done;
        if (done % length == 0 || done == std::ssize(sums_))
          total = rounded(total + rounded(std::exchange(part, 0)));
      }
    }
    return total - exact;
  }

  /// In one chain, which loses the most, or in one for each block whose scales a promotion applies.
  [[nodiscard]] double sum() {
    const Terms ordered = ordered_terms();
    const Instruction& instruction = problem_.instruction;
    const auto value = [&](std::uint64_t code) { return value_of(decode(code, instruction.accumulator())); };
    if (terms_.block == 0 || instruction.is_scaled()) {
      return value(run_chain(instruction, ordered.a, ordered.b, terms_.c,
                             {.a = ordered.scale_a, .b = ordered.scale_b}));
    }
    double total = value(terms_.c);
    for (std::size_t i = 0; i < blocks_.size(); ++i) {
      const double part = value(run_chain(instruction, std::span(ordered.a).subspan(i * block_, block_),
                                          std::span(ordered.b).subspan(i * block_, block_), 0));
      total += part * value_of(ordered.scale_a[i]) * value_of(ordered.scale_b[i]);
      total = to_double(from_double(total, problem_.work_format()).code, problem_.work_format());
    }
    return total;
  }

 private:
  [[nodiscard]] std::span<std::int64_t> groups_in(std::int64_t block) {
    return std::span(groups_).subspan(block * block_ / group_, block_ / group_);
  }

  [[nodiscard]] Terms ordered_terms() {
    Terms ordered;
    for (const std::int64_t block : blocks_) {
      for (const std::int64_t group : groups_in(block)) {
        for (std::int64_t k = group * group_; k < (group + 1) * group_; ++k) {
          ordered.a.push_back(terms_.a[k]);
          ordered.b.push_back(terms_.b[k]);
        }
      }
      if (terms_.block == 0) continue;
      ordered.scale_a.push_back(terms_.scale_a[block]);
      ordered.scale_b.push_back(terms_.scale_b[block]);
    }
    return ordered;
  }

  const Problem& problem_;
  Terms terms_;
  std::int64_t group_;
  std::int64_t block_;
  std::vector<double> sums_;  // Of each group.
  std::vector<std::int64_t> groups_;
  std::vector<std::int64_t> blocks_;
};

// Over the signed errors of blind trials.
double margin_over(const std::vector<double>& errors) {
  if (!std::ranges::all_of(errors, [](double error) { return std::isfinite(error); }))
    return std::numeric_limits<double>::infinity();
  const auto [least, most] = std::ranges::minmax(errors);
  const double worst = std::max(-least, most);
  return std::min(blind_margin * worst, bias_margin * worst + blind_margin * (most - least));
}

double heaviest_product(const Problem& problem, const Terms& terms) {
  double heaviest = 0;
  for (std::int64_t k = 0; k < std::ssize(terms.a); ++k) {
    double weight = weight_of(terms.a[k], problem.a.format()) * weight_of(terms.b[k], problem.b.format());
    if (terms.block > 0) {
      weight *= weight_of(terms.scale_a[k / terms.block], problem.scales->a.format()) *
                weight_of(terms.scale_b[k / terms.block], problem.scales->b.format());
    }
    heaviest = std::max(heaviest, weight);
  }
  return heaviest;
}

}  // namespace

double allowance_by_trial(const Problem& problem, const Terms& terms) {
  const Format& accumulator = problem.instruction.accumulator();
  const Number c = decode(terms.c, accumulator);
  const Terms scaled = with_scales_applied(terms);
  const double truth = exact_dot(scaled.a, scaled.b, c).nearest;
  if (!std::isfinite(terms.affine.of(truth))) return 0;

  TrialOrder order(problem, terms);
  const std::optional<Format>& partial = problem.schedule.split_k_format;
  const bool narrow = partial && partial->is_float();
  std::vector<double> unit_errors;
  std::vector<double> partial_errors;
  double reach = 0;
  Random random(1);
  for (int trial = 0; trial < shuffles + 2; ++trial) {
    if (trial == 1) order.reverse();
    if (trial > 1) order.reorder([&](auto items, const auto&) { random.shuffle(items); });
    unit_errors.push_back(order.sum() - truth);
    partial_errors.push_back(narrow ? order.loss_in_partials(*partial, slices_of(problem)) : 0);
    reach = std::max(reach, order.largest_prefix());
  }
  double allowance = margin_over(unit_errors);
  for (const bool by_size : {false, true}) {
    order.reorder([&](auto items, const std::vector<double>& values) {
      std::ranges::stable_sort(items, {},
                               [&](std::int64_t i) { return by_size ? std::abs(values[i]) : values[i]; });
    });
    for (int way = 0; way < 2; ++way, order.reverse()) {
      const double error = std::abs(order.sum() - truth);
      allowance = std::isfinite(error) ? std::max(allowance, sorted_margin * error)
                                       : std::numeric_limits<double>::infinity();
    }
  }

  // Every trial may happen to be exact where some other order is not.
  const double smallest_normal = accumulator.is_float() ? two_to(accumulator.min_exponent()) : 0;
  const double largest = std::max(
      {std::abs(truth), weight_of(c, accumulator), smallest_normal, heaviest_product(problem, terms)});
  const double steps = static_cast<double>(terms.a.size()) / problem.instruction.step_products();
  allowance += 2 *
               (step_loss(problem.instruction) + std::sqrt(steps) * losses_of(problem.instruction).result) *
               largest;
  if (losses_of(problem.instruction).flushes_subnormals)
    allowance += 2 * smallest_normal * static_cast<double>(problem.k + 1);
  const double slice_reach = 2 * reach + largest;  // A slice's sum is the difference of two running sums.
  if (narrow) allowance += margin_over(partial_errors) + 2 * two_to(-partial->fraction_bits) * slice_reach;
  const OuterLoss outer = outer_loss(problem);
  const double factor = std::abs(terms.affine.factor);
  const double starts = factor * weight_of(c, accumulator) + terms.affine.addend_weight;
  return factor * (allowance + outer.epilogue_share * slice_reach) + outer.share * starts +
         outer.underflow * std::max(1.0, factor);
}

}  // namespace lastbit::internal
