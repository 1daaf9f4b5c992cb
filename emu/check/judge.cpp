#include "check/judge.hpp"

#include <cmath>

#include "check/accuracy.hpp"
#include "check/conclusion.hpp"
#include "check/difference.hpp"
#include "check/screen.hpp"
#include "check/trials.hpp"
#include "diagnose/diagnosis.hpp"
#include "diagnose/search.hpp"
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
      if (std::isnan(allowance)) return;  // Near the end of f64's range, the trials' own sums overflow.
      finding.possible = finding.error <= allowance;
      finding.allowed = std::min(finding.allowed, allowance);
    };
  });
  return std::ranges::count_if(suspects, [](const Suspect& suspect) { return !suspect.finding.possible; });
}

void keep_suspects(Report& report, const BoundResult& screening, const Tensor& got, const Tensor& golden) {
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
                      const Execution& execution, const CheckOptions& check) {
  BoundResult screening = screen(problem, got, golden, execution);
  Report::Bounds bounds{.beyond_proven = screening.impossible};
  if (screening.impossible == 0 && !check.proven_only) {
    bounds.tried = std::ssize(screening.suspects);
    bounds.beyond_trials = run_trials(problem, screening.suspects, execution.threads);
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

// The problem to judge by and its output: as stated, or with the schedule or the unit that fits.
diagnose::Recovery model_for(diagnose::CheckRequest request, const CheckOptions& check) {
  const Problem& problem = request.problem;
  const bool order_matters = problem.instruction.accumulator().is_float() || problem.scales;
  request.schedule_stated = request.schedule_stated || !check.search || !order_matters;
  if (!request.schedule_stated || request.any_arch) return diagnose::recover(request);
  return {.problem = problem, .golden = solve_toward(problem, request.execution, request.got)};
}

void judge_with_causes(Report& report, const diagnose::CheckRequest& request, const Tensor& golden,
                       const CheckOptions& check) {
  const auto breaks_bounds = [&] {
    if (!report.bounds)
      judge_mismatches(report, request.problem, request.got, golden, request.execution, check);
    return report.verdict == Verdict::wrong;
  };
  const diagnose::Diagnosis diagnosis =
      check.diagnose ? diagnose::find_causes(request, golden, breaks_bounds) : diagnose::Diagnosis{};
  report.causes = diagnosis.causes;
  const bool convicted = diagnosis.convicts && !check.proven_only;
  // The bounds cost more than the product itself, and could not overturn a conviction.
  const bool skips_bounds = convicted && diagnose::spare_runs(request.problem) == 1;
  if (!skips_bounds && breaks_bounds()) {
    if (check.diagnose && report.causes.empty()) report.reason += ", and no known fault explains it";
  } else if (convicted) {
    report.verdict = Verdict::wrong;
    report.reason = "a fault gives the bits of the output, which no legal order would meet by chance";
  }
}

}  // namespace

Report judge(diagnose::CheckRequest request, const CheckOptions& check) {
  diagnose::Recovery model = model_for(request, check);
  const Problem& problem = request.problem = model.problem;
  const Tensor& got = request.got;
  Tensor& golden = model.golden;
  if (!problem.instruction.nan_is_known()) adopt_nans(golden, got);

  const Placement placement = placement_of(problem);
  Report report = measure_difference(got, golden, &placement);
  report.unit = problem.instruction.unit->info;
  report.schedule = schedule_of(problem);
  report.schedule->found = model.found;
  if (model.found) report.schedule->flags = model.flags;
  report.schedule->alike = model.alike;
  report.warnings = model.warnings;
  measure_accuracy(report, problem, got, golden, request.execution.threads);
  if (report.mismatches > 0) {
    judge_with_causes(report, request, golden, check);
  } else {
    report.verdict = Verdict::exact;
    report.reason = problem.schedule.split_k_merge == Schedule::Merge::atomic
                        ? "every element has the bits that some order of the atomic additions gives"
                        : "every bit equals the golden output";
    if (model.found) report.reason += ", under " + model.flags;
  }
  if (check.diagnose && report.verdict != Verdict::wrong) {
    for (const std::string& warning : diagnose::blind_spots(request, golden))
      report.warnings.push_back(warning);
  }
  describe_elements(report, problem);
  return report;
}

}  // namespace lastbit::internal
