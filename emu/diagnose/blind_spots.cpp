#include "diagnose/blind_spots.hpp"

#include <fmt/core.h>

#include <cmath>

#include "diagnose/fault.hpp"
#include "diagnose/orders.hpp"
#include "diagnose/thresholds.hpp"
#include "diagnose/true_sums.hpp"
#include "support/text.hpp"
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

std::optional<std::string> unpromoted_sum_warning(const CheckRequest& request, bool is_exact) {
  constexpr std::int64_t usual_promotion = 128;
  const Problem& problem = request.problem;
  const bool keeps_few_bits =
      problem.instruction.accumulator() == formats::f32 && losses_of(problem.instruction).result > 0x1p-16;
  const bool was_chosen = request.stated.promote_every || request.latitude.promotion > 0 ||
                          (problem.kernel && problem.kernel->name.ends_with("-fast"));
  if (!keeps_few_bits || was_chosen || longest_chain(problem) <= usual_promotion) return std::nullopt;

  Problem promoted = problem;
  promoted.schedule = in_style({.promote_every = usual_promotion}, problem.schedule);
  const OutputPatch patch(promoted, request.got, select_around(problem, {}), request.execution);
  const std::optional<Tensor> truth = patch.rerun(
      followed_by({.alter = [](Problem& wide) { wide.out_format = formats::f32; }}, with_true_sums()));
  if (!truth || patch.mismatches().count == 0) return std::nullopt;
  double size = 0;
  double own_error = 0;
  double promoted_error = 0;
  for (std::int64_t i = 0; i < truth->size(); ++i) {
    const std::array values{truth->value(i), patch.got().value(i), patch.golden().value(i)};
    if (!std::isfinite(values[0] + values[1] + values[2])) continue;
    size = std::hypot(size, values[0]);
    own_error = std::hypot(own_error, values[1] - values[0]);
    promoted_error = std::hypot(promoted_error, values[2] - values[0]);
  }
  const bool shows = is_exact && patch.mismatches().count >= thresholds::telling_mismatches;
  if (size == 0 ||
      own_error <= (shows ? thresholds::notable_cost : thresholds::unpromoted_ratio) * promoted_error)
    return std::nullopt;
  return fmt::format(
      "the kernel {} its fp8 sum to f32{}: its error is {:.2g}% of the result, and would be {:.2g}% with a "
      "promotion every {} terms; state --promote-every {} if it should have one",
      shows ? "does not promote" : "seems not to promote", longest_chain(problem) < problem.k ? " often" : "",
      100 * own_error / size, 100 * promoted_error / size, usual_promotion, usual_promotion);
}

std::vector<std::string> blind_spots(const CheckRequest& request, const Tensor& golden) {
  const Problem& problem = request.problem;
  CheckRequest faultless = request;
  faultless.got = golden;
  faultless.latitude.overflow_open = false;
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
