#include "check/judge.hpp"

#include "check/accuracy.hpp"
#include "check/conclusion.hpp"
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

void keep_suspects(Report& report, const Screening& screening, const Tensor& got, const Tensor& golden) {
  report.details.suspect_limit = screening.suspect_limit;
  for (const Suspect& suspect : screening.suspects) {
    Report::Element element = element_at(got, golden, suspect.index);
    element.wrong = !suspect.finding.possible;
    if (element.wrong) element.allowed = suspect.finding.allowed;
    report.details.suspects.push_back({.element = element,
                                       .beyond_proven = element.wrong && screening.impossible > 0,
                                       .relative_error = suspect.relative_error});
  }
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
  report.verdict = bounds.beyond_proven + bounds.beyond_trials > 0 ? Verdict::wrong : Verdict::plausible;
  report.reason = reason_of(bounds);
  keep_suspects(report, screening, got, golden);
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

  const Placement placement = placement_of(problem);
  Report report = measure_difference(got, golden, &placement);
  report.unit = problem.instruction.unit->info;
  report.schedule = schedule_of(problem);
  measure_accuracy(report, problem, got, golden, options.threads);
  if (report.mismatches == 0) {
    report.verdict = Verdict::exact;
    report.reason = problem.schedule.split_k_merge == Schedule::Merge::atomic
                        ? "every element has the bits that some order of the atomic additions gives"
                        : "every bit equals the golden output";
    return report;
  }
  judge_mismatches(report, problem, got, golden, options, check);
  describe_elements(report, problem);
  return report;
}

}  // namespace lastbit::internal
