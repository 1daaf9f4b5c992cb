// Why rows are infinite or NaN although their true values are finite.
#include <fmt/core.h>

#include <cmath>

#include "diagnose/attention/trial.hpp"

namespace lastbit::internal::sdpa {
namespace {

bool is_spoiled(const Witness& witness) {
  return witness.is_bad && !std::isfinite(diagnose::rms_of(witness.got));
}

// The row sees none of the first, or none of the last, `size` keys. Blocks start at multiples of that.
bool starts_hidden(const Terms& terms, const Problem& problem, std::int64_t size, bool backward) {
  const std::int64_t length = problem.kv_lengths[terms.query.batch];
  const std::int64_t first = backward && length > 0 ? (length - 1) / size * size : 0;
  return std::all_of(terms.scores.begin() + first, terms.scores.begin() + std::min(first + size, length),
                     [](double score) { return score == hidden; });
}

// A condition on a row, under which some fault spoils it.
struct Suspicion {
  Report::Cause cause;
  std::function<bool(const Witness&)> holds;
};

bool has_nonfinite_padding(Trials& trials, const Witness& witness) {
  const std::int64_t length = trials.problem().kv_lengths[witness.right.query.batch];
  RowValues values(trials.problem().values_of(witness.right.query));
  for (std::int64_t key = length; key < trials.problem().keys(); ++key) {
    if (!std::isfinite(witness.right.products[key] + diagnose::rms_of(values[key]))) return true;
  }
  return false;
}

}  // namespace

std::optional<Report::Cause> read_nonfinite(Trials& trials) {
  const std::vector<Witness>& witnesses = trials.witnesses();
  const auto example = std::ranges::find_if(witnesses, is_spoiled);
  if (example == witnesses.end()) return std::nullopt;
  const Problem& problem = trials.problem();
  const std::string row = fmt::format("row {} has an infinity or a NaN", row_name(example->right.query));
  const Report::Cause overflow{
      "missing-maximum",
      fmt::format(
          "{}, and its largest score is {:.4g}: the maximum is not subtracted, or is not the whole row's",
          row, example->right.maximum)};
  // What spoils a maximum or a sum spoils the whole row.
  const auto finite = std::ranges::count_if(example->got, [](double x) { return std::isfinite(x); });
  if (finite > 0 && std::abs(example->right.maximum) < 10 && !has_nonfinite_padding(trials, *example))
    return Report::Cause{"bad-region", row + " in only some of its columns, as if those were never written"};
  const double limit = problem.format() == formats::f16 ? 10 : 85;
  std::vector<Suspicion> suspicions{
      {{"masked-row",
        row + ", since it sees no key; such a row must be zero, so guard its maximum and its sum"},
       [](const Witness& one) { return one.right.sum == 0; }},
      {{"wrong-padding",
        row +
            " from the padding beyond its keys; a weight of zero does not cancel that, so load zeros there"},
       [&](const Witness& one) { return has_nonfinite_padding(trials, one); }},
      {overflow,
       [&](const Witness& one) { return std::abs(one.right.maximum) > limit && one.right.sum > 0; }}};
  for (const std::int64_t size : block_sizes) {
    for (const bool backward : {false, true}) {
      suspicions.push_back({{"masked-row", fmt::format("{}, since it sees no key of its {} block of {}, and "
                                                       "infinity is subtracted from itself there",
                                                       row, backward ? "last" : "first", size)},
                            [&, size, backward](const Witness& one) {
                              return starts_hidden(one.right, problem, size, backward);
                            }});
    }
    suspicions.push_back({overflow, [=](const Witness& one) {
                            const std::vector<double>& scores = one.right.scores;
                            const double first = *std::max_element(
                                scores.begin(), scores.begin() + std::min(size, std::ssize(scores)));
                            return first != hidden && one.right.maximum - first > limit;
                          }});
  }
  suspicions.push_back(
      {{"masked-row", row + ", perhaps from a block or a split in which it sees no key"},
       [&](const Witness& one) { return std::ranges::count(one.right.scores, hidden) >= 8; }});
  // The condition must hold for every spoiled row, and for as few of the others as can be.
  const Suspicion* best = nullptr;
  std::int64_t fewest = std::ssize(witnesses) + 1;
  for (const Suspicion& suspicion : suspicions) {
    if (problem.keys() == 0 && best != nullptr) break;
    if (!std::ranges::all_of(witnesses,
                             [&](const Witness& one) { return !is_spoiled(one) || suspicion.holds(one); }))
      continue;
    const std::int64_t spared = std::ranges::count_if(
        witnesses, [&](const Witness& one) { return !is_spoiled(one) && suspicion.holds(one); });
    if (spared < fewest) std::tie(best, fewest) = std::pair(&suspicion, spared);
  }
  if (best != nullptr && fewest <= 4) return best->cause;
  if (!trials.anchors(1).empty() &&
      2 * std::ranges::count_if(witnesses, is_spoiled) < std::ssize(trials.anchors(24)))
    return std::nullopt;
  return Report::Cause{"bad-region", row + " that its inputs do not explain, as if it were never written"};
}

}  // namespace lastbit::internal::sdpa
