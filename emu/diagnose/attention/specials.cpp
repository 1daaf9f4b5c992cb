// Why rows are infinite or NaN although their true values are finite.
#include <fmt/core.h>

#include <cmath>

#include "diagnose/attention/trial.hpp"

namespace lastbit::internal::sdpa {
namespace {

bool is_spoiled(const Witness& witness) {
  return witness.is_bad && !std::isfinite(diagnose::rms_of(witness.got));
}

// The first block of either direction has no key that the row sees.
bool starts_hidden(const Terms& terms, const Problem& problem, std::int64_t size, bool backward) {
  const std::int64_t length = problem.kv_lengths[terms.query.batch];
  const std::int64_t first = backward && length > 0 ? (length - 1) / size * size : 0;
  return std::all_of(terms.scores.begin() + first, terms.scores.begin() + std::min(first + size, length),
                     [](double score) { return score == hidden; });
}

bool has_nonfinite_padding(Trials& trials, const Witness& witness) {
  const std::int64_t length = trials.problem().kv_lengths[witness.right.query.batch];
  const auto is_special = [](double x) { return !std::isfinite(x); };
  return std::ranges::any_of(
             trials.values_of(witness.right.query).subspan(length * trials.problem().columns()),
             is_special) ||
         std::ranges::any_of(std::span(witness.right.products).subspan(length), is_special);
}

}  // namespace

std::optional<Report::Cause> read_nonfinite(Trials& trials) {
  const std::vector<Witness>& witnesses = trials.witnesses();
  const auto example = std::ranges::find_if(witnesses, is_spoiled);
  if (example == witnesses.end()) return std::nullopt;
  const auto all_spoiled = [&](const std::function<bool(const Witness&)>& has) {
    return std::ranges::all_of(witnesses, [&](const Witness& one) { return !is_spoiled(one) || has(one); });
  };
  const Problem& problem = trials.problem();
  const std::string row = fmt::format("row {} has an infinity or a NaN", row_name(example->right.query));
  if (all_spoiled([](const Witness& one) { return one.right.sum == 0; }))
    return Report::Cause{
        "masked-row",
        row + ", since it sees no key; such a row must be zero, so guard its maximum and its sum"};
  if (all_spoiled([&](const Witness& one) { return has_nonfinite_padding(trials, one); }))
    return Report::Cause{
        "wrong-padding",
        row +
            " from the padding beyond its keys; a weight of zero does not cancel that, so load zeros there"};
  const double limit = problem.format() == formats::f16 ? 9 : 80;
  if (all_spoiled(
          [&](const Witness& one) { return std::abs(one.right.maximum) > limit && one.right.sum > 0; })) {
    return Report::Cause{
        "missing-maximum",
        fmt::format(
            "{}, and its largest score is {:.4g}: the maximum is not subtracted, or is not the row's own",
            row, example->right.maximum)};
  }
  for (const std::int64_t size : {256, 128, 64, 32, 16, 8}) {
    for (const bool backward : {false, true}) {
      if (all_spoiled(
              [&](const Witness& one) { return starts_hidden(one.right, problem, size, backward); })) {
        return Report::Cause{
            "masked-row",
            fmt::format(
                "{}, since it sees none of its {} {} keys, and infinity is subtracted from itself there", row,
                backward ? "last" : "first", size)};
      }
    }
  }
  if (!trials.anchors(1).empty() &&
      2 * std::ranges::count_if(witnesses, is_spoiled) < std::ssize(trials.anchors(24)))
    return std::nullopt;
  return Report::Cause{"bad-region", row + " that its inputs do not explain, as if it were never written"};
}

}  // namespace lastbit::internal::sdpa
