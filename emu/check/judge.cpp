#include "check/judge.hpp"

#include <cmath>

#include "check/accuracy.hpp"
#include "check/decide.hpp"
#include "check/difference.hpp"
#include "check/pooled.hpp"
#include "check/screen.hpp"
#include "check/trials.hpp"
#include "diagnose/blind_spots.hpp"
#include "diagnose/product_subject.hpp"
#include "diagnose/search.hpp"
#include "support/memory.hpp"
#include "support/parallel.hpp"

namespace lastbit::internal {
namespace {

// Lowers each suspect's allowance to what the trials support, and returns how many then exceed it.
std::int64_t run_trials(const diagnose::CheckRequest& request, std::vector<Suspect>& suspects) {
  const Problem& problem = request.problem;
  parallel_for(std::ssize(suspects), request.execution.threads, [&]() -> Task {
    return [&](std::int64_t i) {
      ProvenBound::Finding& finding = suspects[i].finding;
      const double allowance =
          allowance_by_trial(problem, request.latitude, terms_of(problem, suspects[i].index), finding.error);
      if (std::isnan(allowance)) return;  // Near the end of f64's range, the trials' own sums overflow.
      finding.possible = finding.error <= allowance;
      finding.allowed = std::min(finding.allowed, allowance);
    };
  });
  return std::ranges::count_if(suspects, [](const Suspect& suspect) { return !suspect.finding.possible; });
}

void keep_suspects(Report& report, const BoundResult& result, const Tensor& got, const Tensor& golden) {
  report.details.suspect_limit = result.suspect_limit;
  for (const Suspect& suspect : result.suspects) {
    Report::Element element = element_at(got, golden, suspect.index);
    element.wrong = !suspect.finding.possible;
    if (element.wrong) element.allowed = suspect.finding.allowed;
    report.details.suspects.push_back({.element = element,
                                       .beyond_proven = element.wrong && result.impossible > 0,
                                       .relative_error = suspect.relative_error});
  }
}

// Writes the bounds into the report when they are first asked for.
class JudgedProduct : public diagnose::ProductSubject {
 public:
  JudgedProduct(const diagnose::CheckRequest& request, const Tensor& golden, bool proven_only, Report& report)
      : ProductSubject(request, golden),
        request_(request),
        golden_(golden),
        proven_only_(proven_only),
        report_(report) {}

  bool breaks_bounds() override {
    if (!report_.bounds) {
      BoundResult result = screen(request_, golden_);
      Report::Bounds& bounds = report_.bounds.emplace(Report::Bounds{.beyond_proven = result.impossible});
      if (result.impossible == 0 && !proven_only_) {
        bounds.tried = std::ssize(result.suspects);
        bounds.beyond_trials = run_trials(request_, result.suspects);
        bounds.beyond_pooled = bounds.beyond_trials == 0 && pooled().is_beyond;
      }
      keep_suspects(report_, result, request_.got, golden_);
    }
    const Report::Bounds& bounds = *report_.bounds;
    return bounds.beyond_proven + bounds.beyond_trials > 0 || bounds.beyond_pooled;
  }

  [[nodiscard]] std::string pooled_reason() const { return pooled_ ? pooled_->reason : ""; }

 private:
  std::optional<Report::Cause> pooled_cause() override { return cause_of(pooled(), request_); }

  const PooledFinding& pooled() {
    if (!pooled_) pooled_ = test_pooled(request_);
    return *pooled_;
  }

  const diagnose::CheckRequest& request_;
  const Tensor& golden_;
  bool proven_only_;
  Report& report_;
  std::optional<PooledFinding> pooled_;
};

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

Report::Schedule schedule_of(const diagnose::Recovery& model) {
  const Problem& problem = model.problem;
  const bool promotes_scales = problem.scales && !problem.scales->in_unit;
  return {
      .instruction_k = model.golden_instruction().k,
      .split_k = problem.schedule.split_k.value_or(1),
      .promote_every = problem.schedule.promote_every.value_or(promotes_scales ? problem.scales->block : 0),
      .flags = model.flags,
      .found = model.found,
      .alike = model.alike,
      .kernel = problem.kernel ? problem.kernel->name : "",
      .kernel_evidence = problem.kernel ? std::optional(problem.kernel->evidence) : std::nullopt,
      .undetermined = model.undetermined};
}

// The problem to judge by and its output: as stated, or with the schedule or the unit that fits.
diagnose::Recovery model_for(const diagnose::CheckRequest& request) {
  const Problem& problem = request.problem;
  if (request.search || request.any_arch) return diagnose::recover(request);
  return {.problem = problem,
          .golden = solve_toward(problem, request.execution, request.got),
          .flags = to_flags(problem.schedule)};
}

void examine_difference(Report& report, Findings& findings, const diagnose::CheckRequest& request,
                        const Tensor& golden, const CheckOptions& check) {
  // The search of a long sum leaves megabytes in small pieces, which the diagnosis's tables cannot reuse.
  if (check.diagnose && request.problem.k * (request.problem.m + request.problem.n) > 1 << 20)
    release_freed_memory();
  JudgedProduct subject(request, golden, check.proven_only, report);
  diagnose::Explanation explanation =
      check.diagnose ? diagnose::find_causes(subject) : diagnose::Explanation{};
  findings.fault_decides = explanation.decides_verdict && !check.proven_only;
  // The bounds cost more than the product itself, and could not overturn that.
  const bool skips_bounds = findings.fault_decides && diagnose::spare_runs(request.problem) == 1;
  const bool is_wrong = !skips_bounds && subject.breaks_bounds();
  findings.pooled_reason = subject.pooled_reason();
  // A legal schedule that contradicts no flag is no cause of anything.
  if (explanation.is_legal && !is_wrong && request.stated == Schedule{} && !request.instruction_stated) {
    report.warnings.push_back(explanation.causes[0].message);
  } else {
    report.causes = explanation.causes;
  }
  report.details.sketches = explanation.sketches.empty() ? subject.sketches() : explanation.sketches;
  const bool names_fault = !report.causes.empty() && report.causes[0].id != "bad-region";
  if (!is_wrong || (names_fault && report.causes[0].confirmed)) return;
  if (request.budget->ran_out()) {
    report.warnings.emplace_back(
        "the diagnosis used up its budget before it had tried everything; give it more with --effort 10");
  } else if (const std::string ruled_out = subject.ruled_out(); !names_fault && !ruled_out.empty()) {
    report.warnings.push_back(ruled_out);
  }
}

void add_warnings(Report& report, const diagnose::CheckRequest& request, const Tensor& golden) {
  if (const auto warning = diagnose::unpromoted_sum_warning(request, report.mismatches == 0))
    report.warnings.insert(report.warnings.begin(), *warning);
  for (const std::string& warning : diagnose::blind_spots(request, golden))
    report.warnings.push_back(warning);
}

// The report's indices are still those of [batch,M,N].
std::vector<std::int64_t> telling_elements(const Report& report, const Problem& problem) {
  std::vector<std::int64_t> indices;
  const auto add = [&](const Shape& at) {
    indices.push_back((at[0] * problem.m + at[1]) * problem.n + at[2]);
  };
  for (const Report::Details::Suspect& suspect : report.details.suspects) {
    if (suspect.element.wrong && indices.size() < worst_shown) add(suspect.element.index);
  }
  for (const Report::Element& element : report.worst) add(element.index);
  return indices;
}

}  // namespace

Judgement judge(diagnose::CheckRequest request, const CheckOptions& check) {
  const bool atomic = request.problem.schedule.split_k_merge == Schedule::Merge::atomic;
  // Integers add up alike in every order, and atomic additions have a search of their own.
  const bool has_choices = request.problem.instruction.accumulator().is_float() || request.problem.scales ||
                           !request.problem.epilogue.empty();
  request.search = request.search && has_choices && !atomic;
  diagnose::Recovery model = model_for(request);
  const Problem& problem = request.problem = model.problem;
  const Tensor& got = request.got;
  Tensor& golden = model.golden;
  if (!problem.instruction.nan_is_known()) adopt_nans(golden, got);

  const Placement placement = placement_of(problem);
  Report report = measure_difference(got, golden, &placement);
  report.unit = model.golden_instruction().unit->info;
  report.schedule = schedule_of(model);
  if (request.reading_flags) {
    report.schedule->flags = diagnose::joined_flags({*request.reading_flags, model.flags});
    report.schedule->found = true;
  }
  report.warnings = model.warnings;
  report.details.causes_sought = check.diagnose;
  measure_accuracy(report, problem, got, golden, request.execution.threads);
  Findings findings{.basis = Findings::Basis::product,
                    .atomic = atomic,
                    .causes_sought = check.diagnose,
                    .has_formula = problem.epilogue.is_curved()};
  if (report.mismatches > 0) examine_difference(report, findings, request, golden, check);
  conclude(report, findings);
  // An order that gives most of a correct output is a neighbour of the kernel's, and not the kernel's own.
  report.schedule->undetermined |= model.names_order && report.verdict == Verdict::plausible;
  if (report.schedule->undetermined) report.schedule->found = false;
  if (check.diagnose && report.verdict != Verdict::wrong) add_warnings(report, request, golden);
  std::vector<std::int64_t> telling = telling_elements(report, problem);
  describe_elements(report, problem);
  return {std::move(report), problem, std::move(telling)};
}

}  // namespace lastbit::internal
