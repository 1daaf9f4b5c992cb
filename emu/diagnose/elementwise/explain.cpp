#include "diagnose/elementwise/explain.hpp"

#include <fmt/core.h>

namespace lastbit::internal::diagnose::elementwise {
namespace {

// With fewer different inputs among the wrong elements, a fit may be luck.
constexpr std::size_t telling_inputs = 4;

// How a change fares on a sample.
struct Trial {
  const Change* change = nullptr;
  Recipe recipe{};
  double mended = 0;  // The share of the wrong elements that it gives.
  double spoilt = 0;  // That of the right ones that it no longer gives.
};

std::vector<Trial> trials_of(const Residual& residual, const Changes& changes) {
  const Computation& computation = residual.computation;
  const std::size_t limit = computation.is({Opcode::function}) ? 64 : 512;
  const Computation wrong = gathered(computation, indices_of(residual.wrong, limit));
  const Computation right = gathered(computation, indices_of(residual.right, limit));
  std::vector<Trial> trials;
  for (const Change& change : changes) {
    if (change.is_sweeping && distinct_inputs(residual.wrong) < 2 * telling_inputs) continue;
    Trial trial{&change, residual.recipe};
    change.apply(trial.recipe);
    const auto missed = [&](const Computation& sample) {
      if (sample.got.size() == 0) return 0.0;
      const std::optional<Tensor> output = output_of(sample, trial.recipe);
      return output ? static_cast<double>(wrong_elements(sample, *output).count) /
                          static_cast<double>(output->size())
                    : 1;
    };
    trial.mended = 1 - missed(wrong);
    if (trial.mended == 0) continue;
    trial.spoilt = missed(right);
    trials.push_back(trial);
  }
  return trials;
}

Finding finding_of(const Change& change, bool confirmed) {
  return {.id = change.id, .message = change.message, .confirmed = confirmed, .flags = change.flags};
}

// The first change that leaves no element wrong.
Findings whole_fit(const Residual& residual, const std::vector<Trial>& trials) {
  const Computation& computation = residual.computation;
  int reruns = 3;
  for (const Trial& trial : trials) {
    if (trial.mended < 1 || trial.spoilt > 0 || reruns-- <= 0) continue;
    const std::optional<Tensor> output = output_of(computation, trial.recipe);
    if (!output || wrong_elements(computation, *output).count > 0) continue;
    const bool is_telling = distinct_inputs(residual.wrong) >= telling_inputs;
    return {finding_of(*trial.change, is_telling && mismatches_of(computation.got, *output).count == 0)};
  }
  return {};
}

// The change that accounts for most, if it leaves the right elements alone.
const Trial* best_part(const Residual& residual, const std::vector<Trial>& trials) {
  const Trial* best = nullptr;
  const double share = residual.wrong_share();
  // In a format of a few bits, any change meets some wrong elements by chance.
  const double least = residual.computation.got.format().bits() <= 4 ? 0.6 : 0.25;
  for (const Trial& trial : trials) {
    const bool spares = trial.spoilt * (1 - share) <= 0.02 * trial.mended * share;
    if (!spares || trial.mended < least || trial.mended * static_cast<double>(residual.wrong.size()) < 16 ||
        trial.change->id == "other-profile" || (trial.change->is_sweeping && trial.mended < 0.9))
      continue;
    if (best == nullptr || trial.mended > best->mended + 0.005) best = &trial;
  }
  return best;
}

Findings read_all(const Residual& residual, Budget& budget) {
  for (const auto read :
       {read_offset, read_value_classes, read_factor, read_precision, read_raw_bits, read_strides}) {
    if (Findings found = read(residual); !found.empty()) return found;
  }
  const bool follows_values = residual.follows_values();
  Findings found = follows_values ? Findings{} : read_relocation(residual, budget);
  if (found.empty() && !follows_values) found = read_old_data(residual);
  if (found.empty() && !follows_values) found = read_solved_operand(residual, budget);
  if (found.empty()) found = read_noise(residual);
  return found.empty() ? read_table(residual) : found;
}

// One change that is rerun, and whatever can be read from the elements that it leaves wrong.
Findings two_faults(const Residual& residual, const Trial& part, const Changes& changes, Budget& budget) {
  const std::optional<Tensor> output = output_of(residual.computation, part.recipe);
  if (!output) return {};
  const Residual rest(residual.computation, part.recipe, *output);
  Findings findings;
  if (rest.mask.count > 0) findings = whole_fit(rest, trials_of(rest, changes));
  if (rest.mask.count > 0 && findings.empty()) findings = read_all(rest, budget);
  if (rest.mask.count > 0 && findings.empty()) findings = read_region(rest);
  if (findings.empty() && part.mended < 0.75) return {};
  const Finding first = finding_of(*part.change, findings.size() == 1 && findings[0].confirmed);
  findings.insert(part.mended >= 0.5 ? findings.begin() : findings.begin() + 1, first);
  for (Finding& finding : findings) finding.flags.clear();
  return findings;
}

// Many faults give one value throughout, but the likeliest is a kernel that never ran.
bool is_blank(const Residual& residual) {
  const auto is_same = [&](const Specimen& one) { return one.got_code == residual.wrong.front().got_code; };
  return residual.wrong.size() >= 8 && std::ranges::all_of(residual.wrong, is_same) &&
         std::ranges::all_of(residual.right, is_same);
}

}  // namespace

Budget budget_for(std::int64_t elements) { return Budget(3e8 + 20 * static_cast<double>(elements)); }

Findings explain(const Residual& residual, const Changes& settings, Budget& budget) {
  if (is_blank(residual)) {
    Findings found = read_value_classes(residual);
    if (found.size() == 1 && found[0].id != "overflow-policy") return found;
    return {{"bad-region", fmt::format("every element holds {:.6g}; usually the kernel never ran",
                                       residual.wrong.front().got)}};
  }
  Changes changes = settings;
  for (Change& change : detours(residual.computation)) changes.push_back(std::move(change));
  const std::vector<Trial> trials = trials_of(residual, changes);
  if (Findings found = whole_fit(residual, trials); !found.empty()) return found;
  const Trial* part = best_part(residual, trials);
  // A rerun that gives nearly all says more than a class does.
  Findings found =
      part != nullptr && part->mended >= 0.9 ? two_faults(residual, *part, changes, budget) : Findings{};
  if (found.empty()) found = read_all(residual, budget);
  if (found.empty() && part != nullptr) found = two_faults(residual, *part, changes, budget);
  return found.empty() ? read_region(residual) : found;
}

}  // namespace lastbit::internal::diagnose::elementwise
