#include "diagnose/attention/diagnose.hpp"

#include <fmt/core.h>

#include "diagnose/attention/trial.hpp"

namespace lastbit::internal::sdpa {
namespace {

struct Candidate {
  Fault fault;
  Fit fit;
};

// Earlier faults are likelier or simpler, so a later one must fit clearly better.
void keep_best(Trials& trials, const Faults& faults, std::optional<Candidate>& best) {
  const bool only_zeros = std::ranges::all_of(
      trials.anchors(24), [](const Witness* one) { return diagnose::rms_of(one->got) == 0; });
  for (const Fault& fault : faults) {
    const std::optional<Fit> fit = trials.fit(fault);
    if (!fit || fit->explained < 0.6) continue;
    // Any fault that hides all of a row's keys fits a row of zeros, so it must fit the other rows too.
    if (only_zeros && (fit->breaks_good || fit->explained < 0.9)) continue;
    if (!best || fit->cost < 0.85 * best->fit.cost - 0.01) best = {fault, *fit};
  }
}

void sketch_weights(Trials& trials, const Fault& fault, Report::Details& details) {
  const Witness& witness = *trials.anchors(1).front();
  const Terms faulty = trials.run(fault, witness.right.query);
  const std::vector<double>& right = witness.right.weights;
  if (faulty.weights == right) return;
  const std::size_t run = std::bit_ceil((faulty.weights.size() + 127) / 128);
  Report::Details::Sketch sketch{"The weights in row " + row_name(witness.right.query), "key",
                                 run == 1 ? "weight" : fmt::format("weight of {} keys", run)};
  for (std::size_t key = 0; key < faulty.weights.size(); ++key) {
    if (key % run == 0) {
      sketch.places.push_back(static_cast<double>(key));
      sketch.used.push_back(0);
      sketch.right.push_back(0);
    }
    sketch.used.back() += faulty.weights[key];
    sketch.right.back() += key < right.size() ? right[key] : 0;
  }
  details.sketches.push_back(std::move(sketch));
}

Report::Cause cause_of(Trials& trials, const Candidate& candidate, Report::Details& details) {
  const Fault& fault = candidate.fault;
  sketch_weights(trials, fault, details);
  // Many faults leave a row with one key's values, so such rows confirm none of them.
  const bool is_telling = std::ranges::any_of(trials.anchors(24), [&](const Witness* one) {
    const Terms terms = trials.run(fault, one->right.query);
    return terms.sum > 1.1;
  });
  const bool confirmed = is_telling && fault.is_another_problem() && !candidate.fit.breaks_good &&
                         trials.symptoms().confirm(fault.problem);
  const std::string where = candidate.fit.breaks_good ? ", but only in some rows, such as " +
                                                            row_name(trials.anchors(1).front()->right.query)
                                                      : "";
  return {fault.id, fault.message + where, confirmed, confirmed ? fault.flags : ""};
}

std::optional<Report::Cause> find_cause(Trials& trials, Report::Details& details) {
  if (const double lean = trials.symptoms().lean; std::abs(lean) > 0.35 && std::abs(lean) < 0.65) {
    return Report::Cause{"output-rounding",
                         fmt::format("the cast to {} seems to round {} zero",
                                     trials.problem().out_format.name, lean < 0 ? "toward" : "away from")};
  }
  std::optional<Report::Cause> special = read_nonfinite(trials);
  if (special && special->id != "bad-region") return special;
  if (std::optional<Report::Cause> narrow = read_output_format(trials)) return narrow;
  std::optional<Candidate> best;
  for (const auto propose : {propose_maxima, propose_masks, propose_softmaxes, propose_reads,
                             propose_from_residual, propose_narrow_partials}) {
    if (trials.anchors(1).empty() || trials.problem().keys() == 0) break;
    Faults faults;
    propose(trials, faults);
    keep_best(trials, faults, best);
  }
  if (best) return cause_of(trials, *best, details);
  if (special) return special;
  const std::optional<Report::Cause> of_rows = read_rows(trials, details);
  return of_rows ? of_rows : read_roundings(trials);
}

}  // namespace

void diagnose_attention(const Symptoms& symptoms, Report& report) {
  Trials trials(symptoms);
  const std::optional<Report::Cause> cause = find_cause(trials, report.details);
  if (cause) report.causes.push_back(*cause);
  if (trials.budget().ran_out()) {
    report.warnings.emplace_back(
        "the diagnosis used up its budget before it had tried everything; give it more with --effort 10");
  } else if (!cause) {
    report.warnings.emplace_back(
        "ruled out: another mask, length, scale, head or layout; a lost, doubled or stale block; a wrong "
        "rescale or merge; moved rows or columns");
  }
}

}  // namespace lastbit::internal::sdpa
