// Errors that are only a few times those of rounding: which value was held in too few bits.
#include <fmt/core.h>

#include <cmath>
#include <numeric>
#include <set>

#include "diagnose/attention/trial.hpp"

namespace lastbit::internal::sdpa {
namespace {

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

// The median, as a share of the row. It is 1 where no row can be measured.
double usual_error(const Trials& trials) {
  std::vector<double> shares;
  for (const Witness* anchor : trials.anchors(24)) {
    std::vector<double> residual = anchor->got;
    for (std::size_t d = 0; d < residual.size(); ++d) residual[d] -= trials.shown(anchor->right.output)[d];
    const double size = diagnose::rms_of(trials.shown(anchor->right.output));
    shares.push_back(size > 0 ? diagnose::rms_of(residual) / size : 1);
  }
  std::ranges::sort(shares);
  return shares.empty() ? 1 : shares[shares.size() / 2];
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

// Merges splits whose outputs, or whose LSE, have passed through a narrow format.
void merge_narrowly(Terms& terms, RowValues& values, std::int64_t size, const Format& via, bool of_lse) {
  const std::size_t columns = terms.output.size();
  std::ranges::fill(terms.output, 0.0);
  double total = 0;
  for (std::int64_t first = 0; first < std::ssize(terms.weights); first += size) {
    const std::vector<double> part = part_of_row(terms, values, {first, size});
    const auto weights =
        std::span(terms.weights).subspan(first, std::min(size, std::ssize(terms.weights) - first));
    const double share = std::reduce(weights.begin(), weights.end());
    if (share == 0) continue;
    const double lse = terms.maximum + std::log(share * terms.sum);
    const double weight = of_lse ? share * std::exp(through(lse, via) - lse) : share;
    for (std::size_t d = 0; d < columns; ++d)
      terms.output[d] += weight * (of_lse ? part[d] / share : through(part[d] / share, via));
    total += weight;
  }
  for (double& value : terms.output) value /= total > 0 ? total : 1;
}

}  // namespace

void propose_narrow_partials(Trials& trials, Faults& faults) {
  for (const std::int64_t size : split_sizes(trials.problem().keys())) {
    for (const Format& via : {formats::bf16, formats::f16}) {
      for (const bool of_lse : {false, true}) {
        const std::string message =
            fmt::format("the {} of each split of {} keys is rounded to {} before the merge",
                        of_lse ? "LSE" : "output", size, via.name);
        faults.emplace_back(trials.fault("narrow-partials", message)).on_output =
            [=](Terms& terms, RowValues& values) { merge_narrowly(terms, values, size, via, of_lse); };
      }
    }
  }
}

std::optional<Report::Cause> read_output_format(const Trials& trials) {
  const Format& format = trials.problem().out_format;
  // A few values may fit a narrower format by chance.
  std::set<double> values;
  for (const Witness* anchor : trials.anchors(24)) values.insert(anchor->got.begin(), anchor->got.end());
  if (values.size() < 12) return std::nullopt;
  for (const Format& via : {formats::e5m2, formats::e4m3, formats::bf16, formats::f16}) {
    const auto is_held = [&](const Witness* one) {
      return std::ranges::all_of(one->got, [&](double x) { return through(x, via) == x; });
    };
    if (!holds(via, format) && usual_error(trials) < std::ldexp(0.45, -via.fraction_bits) &&
        std::ranges::all_of(trials.anchors(24), is_held))
      return Report::Cause{"output-rounding", fmt::format("the output passes through {} on its way to {}",
                                                          via.name, format.name)};
  }
  return std::nullopt;
}

std::optional<Report::Cause> read_roundings(Trials& trials) {
  const Problem& problem = trials.problem();
  const double share = usual_error(trials);
  if (share > 0.15) return std::nullopt;
  Faults faults = narrow_weights(trials);
  propose_narrow_scores(trials, faults);
  propose_narrow_partials(trials, faults);
  std::optional<Report::Cause> best;
  double strongest = 0.25;
  for (const Fault& fault : faults) {
    if (!trials.budget().allows_more()) break;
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
