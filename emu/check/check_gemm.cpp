#include <cmath>
#include <numeric>

#include "check/accuracy.hpp"
#include "check/difference.hpp"
#include "check/screen.hpp"
#include "check/trials.hpp"
#include "lastbit/check.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"
#include "tensor/interpret.hpp"

namespace lastbit {
namespace {

using namespace internal;

Tensor output_under_test(const Tensor& got, const GemmOptions& options, Problem& problem) {
  require_comparable(got, problem.shape);
  if (!options.out_format && got.format().bytes() < problem.out_format.bytes()) {
    require_float(got.format(), "the output under test", "--out-format");
    problem.out_format = got.format();
  }
  if (!options.out_format && got.format() == formats::bf16) problem.out_format = got.format();
  return about("the output under test", [&] { return interpret(got, problem.out_format); });
}

// Lowers each suspect's allowance to what the trials support, and returns how many then exceed it.
std::int64_t run_trials(const Problem& problem, std::vector<Suspect>& suspects, int threads) {
  parallel_for(std::ssize(suspects), threads, [&]() -> Task {
    return [&](std::int64_t i) {
      ProvenBound::Finding& finding = suspects[i].finding;
      const double allowance = allowance_by_trial(problem.instruction, terms_of(problem, suspects[i].index));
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
  Screening screening = screen(problem, got, golden, options);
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

}  // namespace

Report check_gemm(const Tensor& a, const Tensor& b, const Tensor& got, const GemmOptions& options,
                  const CheckOptions& check) {
  const DefaultFloatEnvironment environment;
  Problem problem = make_problem(a, b, options);
  const Tensor output = output_under_test(got, options, problem);
  Tensor golden(problem.out_format, problem.shape);
  solve(problem, options, golden);

  Report report = measure_difference(output, golden);
  report.op = "gemm";
  report.unit = problem.instruction.unit->info;
  report.schedule = {.instruction_k = problem.instruction.k};
  report.accuracy = measure_accuracy(problem, output, golden, options.threads);
  if (report.mismatches == 0) {
    report.verdict = Verdict::exact;
    report.reason = "every bit equals the golden output";
    return report;
  }
  judge_mismatches(report, problem, output, golden, options, check);
  for (Report::Element& element : report.worst) {
    const ExactValue truth =
        true_value(problem, std::inner_product(element.index.begin(), element.index.end(),
                                               golden.strides().begin(), std::int64_t{0}));
    element.exact = truth.nearest;
    element.exact_hex = truth.hex;
  }
  return report;
}

}  // namespace lastbit
