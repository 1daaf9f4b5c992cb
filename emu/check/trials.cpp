#include "check/trials.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "check/bound.hpp"
#include "diagnose/thresholds.hpp"
#include "exact/dot.hpp"
#include "exact/value.hpp"
#include "support/random.hpp"
#include "unit/dot.hpp"
#include "unit/loss.hpp"

namespace lastbit::internal {
namespace {

constexpr int shuffles = 12;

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

  /// From `start`, in the longest chains that are allowed, which lose the most. 0 allows any.
  [[nodiscard]] double sum(std::int64_t promotion, double start) {
    const Terms ordered = ordered_terms();
    const Instruction& instruction = problem_.instruction;
    const Format& accumulator = instruction.accumulator();
    const auto value = [&](std::uint64_t code) { return value_of(decode(code, accumulator)); };
    if (instruction.is_scaled() || (terms_.block == 0 && promotion == 0)) {
      return value(run_chain(instruction, ordered.a, ordered.b, from_double(start, accumulator).code,
                             {.a = ordered.scale_a, .b = ordered.scale_b}));
    }
    const std::int64_t length = terms_.block > 0 ? block_ : promotion;
    double total = start;
    for (std::int64_t first = 0; first < std::ssize(ordered.a); first += length) {
      const std::int64_t count = std::min(length, std::ssize(ordered.a) - first);
      double part = value(run_chain(instruction, std::span(ordered.a).subspan(first, count),
                                    std::span(ordered.b).subspan(first, count), 0));
      if (terms_.block > 0)
        part *= value_of(ordered.scale_a[first / length]) * value_of(ordered.scale_b[first / length]);
      total = to_double(from_double(total + part, problem_.work_format()).code, problem_.work_format());
    }
    return total;
  }

  /// As a kernel without a matrix unit adds them.
  [[nodiscard]] double scalar_sum(double start) {
    auto total = static_cast<float>(start);
    for (const std::int64_t block : blocks_) {
      for (const std::int64_t group : groups_in(block)) total = static_cast<float>(total + sums_[group]);
    }
    return total;
  }

 private:
  [[nodiscard]] std::span<std::int64_t> groups_in(std::int64_t block) {
    return std::span(groups_).subspan(block * block_ / group_, block_ / group_);
  }

  [[nodiscard]] Terms ordered_terms() {
    Terms ordered;
    ordered.a.reserve(terms_.a.size());
    ordered.b.reserve(terms_.b.size());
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
  if (errors.empty()) return 0;
  if (!std::ranges::all_of(errors, [](double error) { return std::isfinite(error); }))
    return std::numeric_limits<double>::infinity();
  const auto [least, most] = std::ranges::minmax(errors);
  const double worst = std::max(-least, most);
  return std::min(thresholds::blind_margin * worst,
                  thresholds::bias_margin * worst + thresholds::blind_margin * (most - least));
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

// The errors that the trials so far have left in one element, and what they allow.
class Trials {
 public:
  Trials(const Problem& problem, const diagnose::Latitude& latitude, const Terms& terms)
      : problem_(problem),
        affine_(terms.affine),
        outer_(outer_loss(problem)),
        promotion_(problem.instruction.accumulator().is_float()
                       ? latitude.promotion * terms_for_each_k(problem)
                       : 0) {
    const Format& accumulator = problem.instruction.accumulator();
    const Number c = decode(terms.c, accumulator);
    const Terms scaled = with_scales_applied(terms);
    truth_ = exact_dot(scaled.a, scaled.b, c).nearest;
    start_ = value_of(c);
    start_weight_ = weight_of(c, accumulator);
    const bool may_start = latitude.epilogue_open || problem.schedule.epilogue >= Schedule::Epilogue::c_first;
    if (may_start && accumulator.is_float()) {
      for (const double addend : {affine_.addend, affine_.bias, affine_.addend - affine_.bias}) {
        const double early = addend / affine_.factor;
        if (early != 0 && std::abs(early) < largest_value(accumulator) &&
            std::ranges::count(early_, early) == 0)
          early_.push_back(early);
      }
    }
    smallest_normal_ = accumulator.is_float() ? two_to(accumulator.min_exponent()) : 0;
    largest_ =
        std::max({std::abs(truth_), start_weight_, smallest_normal_, heaviest_product(problem, terms)});
    for (const double early : early_) largest_ = std::max(largest_, std::abs(early));
    steps_ = static_cast<double>(terms.a.size()) / problem.instruction.step_products();
  }

  [[nodiscard]] bool has_truth() const { return std::isfinite(affine_.of(truth_)); }

  /// An order that does not look at the data.
  void add_blind(TrialOrder& order) {
    unit_errors_.push_back(order.sum(promotion_, start_) - truth_);
    if (const Format* partial = narrow_partials())
      partial_errors_.push_back(order.loss_in_partials(*partial, slices_of(problem_)));
    reach_ = std::max(reach_, order.largest_prefix());
    if (problem_.instruction.accumulator() == formats::f32)
      add_odd(order.scalar_sum(start_) - truth_, scalar_errors_);
    for (const double early : early_) {
      add_odd(order.sum(promotion_, start_ + early) - early - truth_, early_errors_);
      if (problem_.instruction.accumulator() == formats::f32)
        add_odd(order.scalar_sum(start_ + early) - early - truth_, early_errors_);
    }
  }

  void add_sorted(TrialOrder& order) {
    const double error = std::abs(order.sum(promotion_, start_) - truth_);
    sorted_error_ =
        std::isfinite(error) ? std::max(sorted_error_, error) : std::numeric_limits<double>::infinity();
  }

  /// It never falls as trials are added.
  [[nodiscard]] double allowance() const {
    const Losses losses = losses_of(problem_.instruction);
    double allowance = std::max({margin_over(unit_errors_), margin_over(scalar_errors_),
                                 margin_over(early_errors_), thresholds::sorted_margin * sorted_error_});
    // Every trial may happen to be exact where some other order is not.
    allowance += 2 * (step_loss(problem_.instruction) + std::sqrt(steps_) * losses.result) * largest_;
    if (losses.flushes_subnormals) allowance += 2 * smallest_normal_ * static_cast<double>(problem_.k + 1);
    const double slice_reach = 2 * reach_ + largest_;  // A slice's sum is the difference of two running sums.
    if (const Format* partial = narrow_partials())
      allowance += margin_over(partial_errors_) + 2 * two_to(-partial->fraction_bits) * slice_reach;
    const double factor = std::abs(affine_.factor);
    const double starts = factor * start_weight_ + affine_.addend_weight;
    return factor * (allowance + outer_.epilogue_share * slice_reach) + outer_.share * starts +
           outer_.underflow * std::max(1.0, factor);
  }

 private:
  // An unusual kernel that overflows excuses nothing.
  static void add_odd(double error, std::vector<double>& errors) {
    if (std::isfinite(error)) errors.push_back(error);
  }

  [[nodiscard]] const Format* narrow_partials() const {
    const std::optional<Format>& partial = problem_.schedule.split_k_format;
    return partial && partial->is_float() ? &*partial : nullptr;
  }

  const Problem& problem_;
  Affine affine_;
  OuterLoss outer_;
  std::int64_t promotion_;
  double truth_ = 0;
  double start_ = 0;
  double start_weight_ = 0;
  std::vector<double> early_;  // What C and the bias may have put into the accumulator.
  double smallest_normal_ = 0;
  double largest_ = 0;
  double steps_ = 0;
  double reach_ = 0;
  std::vector<double> unit_errors_;
  std::vector<double> scalar_errors_;
  std::vector<double> early_errors_;
  std::vector<double> partial_errors_;
  double sorted_error_ = 0;
};

}  // namespace

double allowance_by_trial(const Problem& problem, const diagnose::Latitude& latitude, const Terms& terms,
                          double error) {
  Trials trials(problem, latitude, terms);
  if (!trials.has_truth()) return 0;
  const auto is_enough = [&] { return trials.allowance() >= error; };
  if (is_enough()) return trials.allowance();

  TrialOrder order(problem, terms);
  Random random(1);
  for (int trial = 0; trial < shuffles + 2 && !is_enough(); ++trial) {
    if (trial == 1) order.reverse();
    if (trial > 1) order.reorder([&](auto items, const auto&) { random.shuffle(items); });
    trials.add_blind(order);
  }
  for (const bool by_size : {false, true}) {
    if (is_enough()) break;
    order.reorder([&](auto items, const std::vector<double>& values) {
      std::ranges::stable_sort(items, {},
                               [&](std::int64_t i) { return by_size ? std::abs(values[i]) : values[i]; });
    });
    for (int way = 0; way < 2; ++way, order.reverse()) trials.add_sorted(order);
  }
  return trials.allowance();
}

}  // namespace lastbit::internal
