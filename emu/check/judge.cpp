#include "check/judge.hpp"

#include <numeric>

#include "check/accuracy.hpp"
#include "check/difference.hpp"
#include "check/screen.hpp"
#include "check/trials.hpp"
#include "support/fail.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

// Lowers each suspect's allowance to what the trials support, and returns how many then exceed it.
std::int64_t run_trials(const Problem& problem, std::vector<Suspect>& suspects, int threads) {
  parallel_for(std::ssize(suspects), threads, [&]() -> Task {
    return [&](std::int64_t i) {
      ProvenBound::Finding& finding = suspects[i].finding;
      const double allowance = allowance_by_trial(problem, terms_of(problem, suspects[i].index));
      finding.possible = finding.error <= allowance;
      finding.allowed = std::min(finding.allowed, allowance);
    };
  });
  return std::ranges::count_if(suspects, [](const Suspect& suspect) { return !suspect.finding.possible; });
}

// A large ULP distance near zero is often innocent, so the elements that decided the verdict go first.
void lead_with_wrong_elements(Report& report, const std::vector<Suspect>& suspects, const Tensor& got,
                              const Tensor& golden) {
  std::vector<Report::Element> worst;
  for (const Suspect& suspect : suspects) {
    if (suspect.finding.possible || worst.size() == worst_shown) continue;
    worst.push_back(element_at(got, golden, suspect.index));
    worst.back().allowed = suspect.finding.allowed;
    worst.back().wrong = true;
  }
  for (const Report::Element& element : report.worst) {
    if (worst.size() < worst_shown &&
        std::ranges::count(worst, element.index, &Report::Element::index) == 0) {
      worst.push_back(element);
    }
  }
  report.worst = worst;
}

void judge_mismatches(Report& report, const Problem& problem, const Tensor& got, const Tensor& golden,
                      const GemmOptions& options, const CheckOptions& check) {
  Screening screening = screen(problem, got, golden, Execution::of(options));
  Report::Bounds bounds{.beyond_proven = screening.impossible};
  if (screening.impossible == 0 && !check.proven_only) {
    bounds.tried = std::ssize(screening.suspects);
    bounds.beyond_trials = run_trials(problem, screening.suspects, options.threads);
  }
  report.bounds = bounds;
  report.verdict = Verdict::wrong;
  if (bounds.beyond_proven > 0) {
    report.reason = fmt::format("no order of summation on this unit can give {} of the elements",
                                grouped(bounds.beyond_proven));
  } else if (bounds.beyond_trials > 0) {
    report.reason = fmt::format(
        "the error is far beyond that of other orders of summation in {} of the {} most "
        "suspect elements",
        bounds.beyond_trials, bounds.tried);
  } else {
    report.verdict = Verdict::plausible;
    report.reason =
        "not the bits of this schedule, but no further off than another order of summation may be";
  }
  lead_with_wrong_elements(report, screening.suspects, got, golden);
}

// Where no source says which NaN a unit writes, the kernel's is as good as ours.
void adopt_nans(Tensor& golden, const Tensor& got) {
  std::array<std::uint64_t, chunk_size> theirs{};
  for_each_chunk(golden, [&](std::int64_t first, std::span<std::uint64_t> ours) {
    read_codes(got, first, std::span(theirs).first(ours.size()));
    for (std::size_t i = 0; i < ours.size(); ++i) {
      if (ours[i] != theirs[i] && decode(ours[i], got.format()).is_nan() &&
          decode(theirs[i], got.format()).is_nan()) {
        golden.set_bits(first + static_cast<std::int64_t>(i), theirs[i]);
      }
    }
  });
}

Report::Schedule schedule_of(const Problem& problem) {
  const bool promotes_scales = problem.scales && !problem.scales->in_unit;
  return {
      .instruction_k = problem.instruction.k,
      .split_k = problem.schedule.split_k.value_or(1),
      .promote_every = problem.schedule.promote_every.value_or(promotes_scales ? problem.scales->block : 0),
      .flags = to_flags(problem.schedule),
      .kernel = problem.kernel ? problem.kernel->name : "",
      .kernel_evidence = problem.kernel ? std::optional(problem.kernel->evidence) : std::nullopt};
}

}  // namespace

Report judge(const Problem& problem, const Tensor& got, const GemmOptions& options,
             const CheckOptions& check) {
  Tensor golden = solve_toward(problem, Execution::of(options), got);
  if (!problem.instruction.nan_is_known()) adopt_nans(golden, got);

  Report report = measure_difference(got, golden);
  report.unit = problem.instruction.unit->info;
  report.schedule = schedule_of(problem);
  report.accuracy = measure_accuracy(problem, got, golden, options.threads);
  if (report.mismatches == 0) {
    report.verdict = Verdict::exact;
    report.reason = problem.schedule.split_k_merge == Schedule::Merge::atomic
                        ? "every element has the bits that some order of the atomic additions gives"
                        : "every bit equals the golden output";
    return report;
  }
  judge_mismatches(report, problem, got, golden, options, check);
  for (Report::Element& element : report.worst) {
    const ExactValue truth =
        true_value(problem, std::inner_product(element.index.begin(), element.index.end(),
                                               golden.strides().begin(), std::int64_t{0}));
    element.exact = truth.nearest;
    element.exact_hex = truth.hex;
  }
  return report;
}

}  // namespace lastbit::internal
