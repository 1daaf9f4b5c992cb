#include "diagnose/sieve.hpp"

#include <bit>
#include <map>

#include "kernel/epilogue.hpp"

namespace lastbit::internal::diagnose {
namespace {

// Whether the whole epilogue follows one finished sum.
bool is_separable(const Order& order, bool but_for_scales = false) {
  const Schedule& schedule = order.schedule;
  return !order.term_order && (but_for_scales || !schedule.scale_at) &&
         schedule.epilogue < Schedule::Epilogue::c_first && schedule.split_k_merge != Schedule::Merge::serial;
}

Format sum_format_of(const Problem& problem) {
  const Format& accumulator = problem.instruction.accumulator();
  return accumulator.is_float() || problem.scales ? problem.work_format() : accumulator;
}

std::optional<std::uint64_t> scaled_sum_of(const Problem& whole, const Execution& execution) {
  Problem problem = whole;
  problem.epilogue = {};
  problem.epilogue.scale_a = whole.epilogue.scale_a;
  problem.epilogue.scale_b = whole.epilogue.scale_b;
  problem.schedule.epilogue.reset();
  problem.out_format = problem.work_format();
  problem.out_overflow = Overflow::nonfinite;
  try {
    return solve(problem, execution).bits(0);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

Sieve::Sieve(const Candidates& candidates) : candidates_(candidates) {
  for (std::size_t order = 0; order < candidates.orders().size(); ++order)
    live_.push_back(candidates.finishes_for(order));
}

void Sieve::add(const OutputPatch& patch) {
  patches_.push_back(patch);
  for (const OutputPatch::Part& element : patch.witnesses())
    witnesses_.push_front({patches_.size() - 1, element});
}

std::optional<Candidate> Sieve::next(std::size_t first_order) {
  for (std::size_t order = first_order; order < live_.size(); ++order) {
    std::uint64_t& live = live_[order];
    while (live != 0) {
      const auto refuting = std::ranges::find_if(witnesses_, [&](Witness& witness) {
        live = fitting_finishes(witness, order, live);
        return live == 0;
      });
      if (refuting != witnesses_.end()) {
        witnesses_.splice(witnesses_.begin(), witnesses_, refuting);
        break;
      }
      const Candidate candidate{order, static_cast<std::size_t>(std::countr_zero(live))};
      if (gives_patches(candidate)) return candidate;
      live &= ~(std::uint64_t{1} << candidate.finish);
    }
  }
  return std::nullopt;
}

std::optional<std::uint64_t> Sieve::sum_of(const Witness& witness, std::size_t order) const {
  Problem problem = witness.element.problem;
  candidates_.apply({order, 0}, problem);
  problem.epilogue = {};
  problem.out_format = sum_format_of(problem);
  problem.out_overflow = Overflow::nonfinite;
  try {
    return solve(problem, witness.element.execution).bits(0);
  } catch (const InputError&) {
    return std::nullopt;  // The order does not fit the instruction or the scales.
  }
}

std::uint64_t Sieve::fitting_finishes(Witness& witness, std::size_t order, std::uint64_t finishes) {
  const OutputPatch::Part& element = witness.element;
  const auto those_that = [&](std::uint64_t among, const auto& gives) {
    std::uint64_t fitting = 0;
    for (std::size_t finish = 0; finish < candidates_.finishes().size(); ++finish) {
      if ((among >> finish) % 2 != 0 && gives(Candidate{order, finish}))
        fitting |= std::uint64_t{1} << finish;
    }
    return fitting;
  };
  if (const Order& own = candidates_.orders()[order]; own.schedule.scale_at && is_separable(own, true)) {
    // Such a sum has taken its scales, so it depends on their order, and on no other part of the finish.
    std::map<std::optional<Schedule::ScaleOrder>, std::optional<std::uint64_t>> sums;
    return those_that(finishes, [&](const Candidate& candidate) {
      Problem problem = element.problem;
      candidates_.apply(candidate, problem);
      const auto [sum, is_new] = sums.try_emplace(problem.schedule.scale_order);
      if (is_new) sum->second = scaled_sum_of(problem, element.execution);
      if (place_of_scales(problem) == Schedule::ScaleAt::end)
        return patches_[witness.patch].gives(candidates_.variant(candidate), element);
      problem.schedule.scale_at.reset();
      problem.epilogue.scale_a.reset();
      problem.epilogue.scale_b.reset();
      const auto code =
          sum->second ? finish_element(problem, *sum->second, problem.work_format()) : std::nullopt;
      return code && same_code(*code, element.got.bits(0), problem.out_format);
    });
  }
  if (!is_separable(candidates_.orders()[order])) {
    return those_that(finishes, [&](const Candidate& candidate) {
      return patches_[witness.patch].gives(candidates_.variant(candidate), element);
    });
  }
  const std::optional<std::uint64_t> sum = sum_of(witness, order);
  if (!sum) return 0;
  const auto [known, is_new] = witness.finishes_of_sum.try_emplace(*sum);
  if (is_new) {
    Problem problem = element.problem;
    known->second = those_that(~std::uint64_t{0}, [&](const Candidate& candidate) {
      candidates_.apply(candidate, problem);
      const std::optional<std::uint64_t> code = finish_element(problem, *sum, sum_format_of(problem));
      return code && same_code(*code, element.got.bits(0), problem.out_format);
    });
  }
  return finishes & known->second;
}

bool Sieve::gives_patches(const Candidate& candidate) {
  const Variant variant = candidates_.variant(candidate);
  for (std::size_t place = patches_.size(); place-- > 0;) {
    const OutputPatch& patch = patches_[place];
    const std::optional<Tensor> output = patch.rerun(variant);
    if (!output) return false;
    const ElementMask differing = mismatches_of(patch.got(), *output);
    if (differing.count == 0) continue;
    witnesses_.push_front({place, patch.witness_at(differing.some(1).front())});
    return false;
  }
  return true;
}

}  // namespace lastbit::internal::diagnose
