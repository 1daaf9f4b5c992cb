// A fault that leaves the golden output as it is would have passed the check.
#include <fmt/core.h>

#include "diagnose/diagnosis.hpp"
#include "diagnose/fault.hpp"
#include "diagnose/words.hpp"
#include "unit/loss.hpp"

namespace lastbit::internal::diagnose {
namespace {

void last_term_missing(const CheckRequest& request, const OutputPatch& /*patch*/, Faults& faults) {
  const std::int64_t k = request.problem.k;
  if (k > 0) faults.push_back({.message = "the sum lacks its last term", .variant = without_terms(k - 1, k)});
}

struct Probe {
  Hypothesis* hypothesis;
  bool applies;
  std::string_view advice;
  std::size_t tried = 1;  // Of its faults, from the first.
};

}  // namespace

std::vector<std::string> blind_spots(const CheckRequest& request, const Tensor& golden) {
  const Problem& problem = request.problem;
  CheckRequest faultless = request;
  faultless.got = golden;
  const OutputPatch patch(problem, golden, select_around(problem, {}), request.execution);
  const auto lacks_subnormals = [](const Problem& one) {
    return count_subnormals(one.a.tensor) == 0 && count_subnormals(one.b.tensor) == 0;
  };
  // A window or a sample may touch only a sliver of the inputs, and must not pay for the rest.
  const bool reads_most = problem.a.tensor.size() + problem.b.tensor.size() <=
                          4 * problem.batch * (problem.m + problem.n) * problem.k;
  const bool may_flush = problem.a.format().is_float() && !losses_of(problem.instruction).flushes_subnormals;
  const bool no_subnormals =
      may_flush && lacks_subnormals(patch.problem()) && (!reads_most || lacks_subnormals(problem));
  const bool narrows = problem.out_format.fraction_bits < problem.instruction.accumulator().fraction_bits;

  std::vector<std::string> warnings;
  if (no_subnormals) {
    warnings.push_back(
        fmt::format("no input {}is subnormal, so a flush would not show; scale some into that range",
                    reads_most ? "" : "of a sample "));
  }
  if (!may_flush && reads_most) {
    Faults flushes;
    flushed_subnormals(faultless, patch, flushes);
    if (!flushes.empty() && patch.is_given_by(flushes[0].variant)) {
      warnings.push_back(
          fmt::format("{} itself flushes: {} in the golden output too; scale the inputs up to keep them",
                      problem.instruction.unit->info.name, flushes[0].message));
    }
  }
  for (const Probe& probe : {
           Probe{flushed_subnormals, may_flush && !no_subnormals, "scale more inputs into that range"},
           Probe{output_rounding, narrows, "use inputs with more significant bits"},
           Probe{overflow_policy, problem.out_format.bytes() == 1 && problem.out_format.has_nan(),
                 "add larger inputs"},
           Probe{narrow_accumulator, true, "use inputs with more significant bits, or a wider output"},
           Probe{last_term_missing, true, "make that term larger, or the output wider"},
           Probe{transposed, !request.conv, "use inputs that are not symmetric", 4},
           Probe{swapped_scales, true, "use scales that differ"},
       }) {
    if (!probe.applies) continue;
    Faults faults;
    probe.hypothesis(faultless, patch, faults);
    for (const Fault& fault : std::span(faults).first(std::min(probe.tried, faults.size()))) {
      if (!patch.is_given_by(fault.variant)) continue;
      warnings.push_back(fmt::format(
          "{} does not change if {}; {}",
          patch.is_whole() ? "the output" : "a sample of " + counted(patch.got().size(), "element"),
          fault.message, probe.advice));
      break;
    }
  }
  return warnings;
}

}  // namespace lastbit::internal::diagnose
