#include "lastbit/compare_archs.hpp"

#include "check/decide.hpp"
#include "check/sides.hpp"
#include "check/worst.hpp"
#include "kernel/problem.hpp"
#include "lastbit/check.hpp"
#include "support/fail.hpp"

namespace lastbit {

Report compare_archs(const Tensor& a, const Tensor& b, const GemmOptions& first, const GemmOptions& second) {
  using namespace internal;
  const Problem one = make_problem(a, b, first);
  const Problem other = make_problem(a, b, second);
  if (one.out_format != other.out_format) {
    fail("one result is {} and the other {}; round both to one format with --out-format", one.out_format.name,
         other.out_format.name);
  }
  Report report =
      check_gemm(a, b, gemm(a, b, second), first, {.proven_only = true, .search = false, .diagnose = false});
  report.got_unit = other.instruction.unit->info;
  // The bounds of one unit say nothing about another.
  report.bounds.reset();
  report.details.suspects.clear();
  list_worst(report);
  const Sides sides(report);
  conclude(report, {.basis = Findings::Basis::two_models,
                    .models = sides.got == "got" ? "the two models" : sides.golden + " and " + sides.got});
  if (other.schedule != one.schedule) {
    const std::string flags = to_flags(other.schedule);
    report.warnings.push_back(fmt::format("{} follows another schedule: {}", report.got_unit->name,
                                          flags.empty() ? "one chain" : flags));
  }
  return report;
}

}  // namespace lastbit
