// Errors that are only a few times those of rounding: which value was held in too few bits.
#include <fmt/core.h>

#include <cmath>

#include "diagnose/attention/trial.hpp"

namespace lastbit::internal::sdpa {
namespace {

double through(double x, const Format& format) { return to_double(from_double(x, format).code, format); }

// How much of the residual a fault foresees, from 0 to 1. Rounding p depends on the running maximum, so even
// the right fault foresees only a part.
double correlation(Trials& trials, const Fault& fault) {
  double sum = 0;
  const std::vector<const Witness*> anchors = trials.anchors(12);
  for (const Witness* anchor : anchors) {
    const Terms faulty = trials.run(fault, anchor->right.query);
    std::vector<double> seen = anchor->got;
    std::vector<double> foreseen(seen.size());
    for (std::size_t d = 0; d < seen.size(); ++d) {
      seen[d] -= trials.shown(anchor->right.output)[d];
      foreseen[d] = trials.shown(faulty.output)[d] - trials.shown(anchor->right.output)[d];
    }
    const double size = std::max(diagnose::dot(seen, seen), diagnose::dot(foreseen, foreseen));
    sum += size > 0 ? diagnose::dot(seen, foreseen) / size : 0;
  }
  return sum / static_cast<double>(anchors.size());
}

Faults narrow_weights(Trials& trials) {
  Faults faults;
  for (const Format& via : {formats::bf16, formats::f16, formats::e4m3, formats::e5m2}) {
    for (const bool normalised : {false, true}) {
      if (holds(via, trials.problem().format())) continue;
      faults
          .emplace_back(trials.fault(
              "wrong-format", fmt::format("p is cast to {}, which is narrower than the inputs", via.name)))
          .on_weights = [via, normalised](Terms& terms) {
        const double factor = normalised ? 1 : terms.sum;
        for (double& weight : terms.weights) weight = through(weight * factor, via) / factor;
      };
    }
  }
  return faults;
}

}  // namespace

std::optional<Report::Cause> read_roundings(Trials& trials) {
  const std::vector<const Witness*> anchors = trials.anchors(24);
  if (anchors.empty()) return std::nullopt;
  const Problem& problem = trials.problem();
  std::vector<double> shares;
  for (const Witness* anchor : anchors) {
    std::vector<double> residual = anchor->got;
    for (std::size_t d = 0; d < residual.size(); ++d) residual[d] -= trials.shown(anchor->right.output)[d];
    const double size = diagnose::rms_of(trials.shown(anchor->right.output));
    shares.push_back(size > 0 ? diagnose::rms_of(residual) / size : 1);
  }
  std::ranges::sort(shares);
  const double share = shares[shares.size() / 2];
  for (const Format& via : {formats::e5m2, formats::e4m3, formats::bf16, formats::f16}) {
    const auto is_held = [&](const Witness* one) {
      return std::ranges::all_of(one->got, [&](double x) { return through(x, via) == x; });
    };
    if (!holds(via, problem.out_format) && share < std::ldexp(0.6, -via.fraction_bits) &&
        std::ranges::all_of(anchors, is_held))
      return Report::Cause{"output-rounding", fmt::format("the output passes through {} on its way to {}",
                                                          via.name, problem.out_format.name)};
  }
  if (share > 0.15) return std::nullopt;
  Faults faults = narrow_weights(trials);
  propose_narrow_scores(trials, faults);
  std::optional<Report::Cause> best;
  double strongest = 0.25;
  for (const Fault& fault : faults) {
    if (const double strength = correlation(trials, fault); strength > strongest) {
      strongest = strength;
      best = {fault.id, fault.message};
    }
  }
  // Sixteen bits lose about 2^-9 in each of the steps of a sum.
  if (best || share > 0x1p-8 * std::sqrt(static_cast<double>(std::max(problem.keys(), problem.depth()))))
    return best;
  return Report::Cause{"narrow-accumulator",
                       fmt::format("the error, {:.2g}% of a row, has no pattern, as when the output or the "
                                   "scores are summed in 16 bits",
                                   100 * share)};
}

}  // namespace lastbit::internal::sdpa
