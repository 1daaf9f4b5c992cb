#include "diagnose/residual/relocation.hpp"

#include <fmt/core.h>

#include <set>

#include "diagnose/alter.hpp"

namespace lastbit::internal::diagnose {
namespace {

constexpr std::int64_t most_measured = 1 << 16;

Estimate estimate_of(const OutputPair& outputs, const Indices& bad) {
  std::vector<Measurement> measurements;
  for (const std::int64_t index : bad) {
    const Place at = outputs.got.place(index);
    const double value = outputs.got(at);
    // A zero is as likely to be an element that was never written.
    if (value == 0) continue;
    // The tolerance is that of the place which the value came from, so this only estimates it.
    const double tolerance = outputs.tolerance(at);
    const double rounding = outputs.got.format().is_float() && tolerance > 0
                                ? std::ldexp(std::abs(value), -outputs.got.format().fraction_bits)
                                : 0;
    measurements.push_back({at, value, std::max(tolerance, rounding) / 2});
  }
  return {outputs.want, measurements};
}

std::string message_of(const Misplacement& found, const std::string& id) {
  if (id == "permuted-output") {
    return fmt::format(
        "the results are right, but they are stored {}; the epilogue's layout or the order of "
        "the tiles is the usual cause",
        found.words);
  }
  if (id == "stale-terms") return "in place of zeros, the output holds earlier results, " + found.words;
  if (id == "permuted-operand") {
    return fmt::format("some results stand in for others, {}", found.words);
  }
  return fmt::format("the results are right, but the output, or an operand that they follow, is addressed {}",
                     found.words);
}

// A rule that fits the bad lines need not hold for the others. The lines themselves then say more.
std::string words_for_bad(const OutputPair& outputs, const Indices& bad, const Misplacement& found) {
  using enum Misplacement::Kind;
  if (found.kind > matrices || !found.is_rule) return found.words;
  const auto axis =
      found.kind == entries ? &Place::entry : (found.kind == rows ? &Place::row : &Place::matrix);
  const Place extents = outputs.want.extents();
  IndexPairs pairs;
  for (const std::int64_t index : bad)
    pairs[outputs.got.place(index).*axis] = found.source(outputs.got.place(index), extents).*axis;
  std::int64_t moved = 0;
  for (Place at = outputs.got.place(bad.front()); const std::int64_t line : ascending(extents.*axis)) {
    at.*axis = line;
    moved += found.source(at, extents) != at ? 1 : 0;
  }
  const IndexNames& names = outputs.names;
  if (10 * std::ssize(pairs) > 9 * moved) return found.words;
  return fmt::format("with {} {}",
                     found.kind == entries ? names.entry : (found.kind == rows ? names.row : names.matrix),
                     pairs_text(pairs));
}

constexpr double least_relocation_bits = 40;

// What a guess makes of the bad elements.
struct Agreement {
  double agreeing = 0;
  double unwritten = 0;
  double garbage = 0;  // Of those, the ones that are neither zeros nor NaNs.
  double vacated = 0;  // Results whose own place is bad too.
  double bits = 0;
  Indices sources{};
};

Agreement agreement_of(const OutputPair& outputs, const Indices& bad,
                       const std::function<Place(const Place&)>& source) {
  const double spread = spread_of(outputs.want).deviation;
  Agreement total;
  std::set<double> seen;
  for (const std::int64_t index : bad) {
    const Place at = outputs.got.place(index);
    const Place from = source(at);
    const double value = outputs.got(at);
    if (!outputs.want.holds(from) || (from == at && value == 0)) {
      ++total.unwritten;
      total.garbage += value == 0 || std::isnan(value) ? 0 : 1;
      continue;
    }
    const double want = outputs.want(from);
    const double tolerance = outputs.tolerance(from);
    const bool agrees =
        value == want || std::abs(value - want) <= tolerance || (std::isnan(value) && std::isnan(want));
    total.agreeing += agrees ? 1 : 0;
    total.sources.push_back(outputs.want.flat(from));
    total.vacated += outputs.bad.marked[outputs.got.flat(from)] ? 1 : 0;
    if (agrees && total.bits < 4 * least_relocation_bits && seen.insert(value).second)
      total.bits += std::clamp(std::log2(spread / (4 * tolerance + 0x1p-500)), 0.0, 8.0);
  }
  std::ranges::sort(total.sources);
  total.sources.erase(std::ranges::unique(total.sources).begin(), total.sources.end());
  return total;
}

// By what happened to the bad elements, whatever the rule would do to others.
std::string id_of(const OutputPair& outputs, const Indices& bad, const Misplacement& found,
                  const Agreement& total) {
  using enum Misplacement::Kind;
  // A result that is missing from its own place was stored elsewhere, and one that is not was computed twice.
  const bool was_moved = 2 * total.vacated > total.agreeing;
  // Where there was nothing to sum, the accumulator kept its last value.
  if (!was_moved && std::ranges::all_of(
                        bad, [&](std::int64_t index) { return outputs.want(outputs.got.place(index)) == 0; }))
    return "stale-terms";
  if (found.kind == transposed) return "transposed";
  const bool is_one_to_one = found.kind <= matrices && total.sources.size() == bad.size() &&
                             total.vacated > 0.9 * static_cast<double>(bad.size());
  if (is_one_to_one) return "permuted-output";
  if (found.manner == IndexRule::Kind::stride) return "wrong-stride";
  if (was_moved && (found.manner == IndexRule::Kind::shuffle || total.unwritten > 0))
    return "permuted-output";
  return found.kind == matrices && found.is_rule ? "wrong-stride" : "permuted-operand";
}

// Nothing unless the results that it moves agree far too often for chance.
std::optional<Relocation> verified(const OutputPair& outputs, const Indices& bad, Misplacement found) {
  constexpr double least_agreeing = 0.9;
  // An element that is near the golden one may have moved all the same.
  const auto source = [got = outputs.got, want = outputs.want, marks = &outputs.bad,
                       map = found.source](const Place& at) {
    const Place from = map(at, want.extents());
    if (marks->marked[got.flat(at)]) return from;
    return want.holds(from) && std::abs(got(at) - want(from)) < std::abs(got(at) - want(at)) ? from : at;
  };
  const Agreement total = agreement_of(outputs, bad, source);
  const auto count = static_cast<double>(bad.size());
  // A table has as many parameters as it has lines, and its score has paid for them.
  if (total.bits < least_relocation_bits || total.agreeing < least_agreeing * (count - total.unwritten) ||
      (!found.is_rule && (found.score.evidence < least_relocation_bits || total.garbage > total.agreeing)))
    return std::nullopt;
  const std::string id = id_of(outputs, bad, found, total);
  found.words = words_for_bad(outputs, bad, found);
  return Relocation{.id = id,
                    .message = message_of(found, id),
                    .source = source,
                    .sketch = sketch_of(found, outputs.want.extents(), outputs.got.place(bad.front()).matrix,
                                        outputs.names, "Which result each place holds"),
                    .kind = found.kind,
                    .explained = total.agreeing / count,
                    .unwritten = total.unwritten / count};
}

// Sorted, two outputs of unrelated values are about as far apart as neighbours in them; those of the same
// values are as near as rounding leaves them.
bool holds_same_values(const OutputPair& outputs) {
  constexpr std::int64_t fewest = 256;
  if (outputs.bad.count < fewest || outputs.bad.count > 16 * most_measured) return false;
  std::vector<double> got;
  std::vector<double> want;
  for (const std::int64_t index : outputs.bad.some(outputs.bad.count)) {
    const Place at = outputs.got.place(index);
    if (!std::isfinite(outputs.got(at) + outputs.want(at))) return false;
    got.push_back(outputs.got(at));
    want.push_back(outputs.want(at));
  }
  double in_place = 0;
  for (std::size_t i = 0; i < got.size(); ++i)
    in_place += std::abs(got[i] - want[i]) / static_cast<double>(got.size());
  std::ranges::sort(got);
  std::ranges::sort(want);
  const auto size = static_cast<double>(got.size());
  double apart = 0;
  for (std::size_t i = 0; i < got.size(); ++i) apart += std::abs(got[i] - want[i]) / size;
  const double quartiles = want[3 * want.size() / 4] - want[want.size() / 4];
  return apart < std::min(quartiles, in_place) / std::sqrt(size) / 8;
}

void keep_best(std::optional<Relocation>& best, const OutputPair& outputs, const Indices& bad,
               const Misplacements& guesses, Budget& budget) {
  for (const Misplacement& guess : guesses) {
    budget.spend(60 * static_cast<double>(bad.size()));
    const std::optional<Relocation> found = verified(outputs, bad, guess);
    if (found && (!best || found->explained > best->explained + (guess.is_rule ? 0.01 : 0.05))) best = found;
  }
}

}  // namespace

std::optional<Relocation> find_relocation(const OutputPair& outputs, bool thorough, Budget& budget) {
  const Indices bad = outputs.bad.some(most_measured);
  const Estimate estimate = estimate_of(outputs, bad);
  budget.spend(150 * static_cast<double>(bad.size()));
  const Place extents = outputs.want.extents();
  std::optional<Relocation> best;
  Misplacements known = outputs.guesses;
  double steps = 0;
  std::erase_if(known, [&](const Misplacement& guess) {
    const auto source = [&](const Place& at) { return guess.source(at, extents); };
    return estimate.score_sources(estimate.sample(), source, steps).gain <= 0;
  });
  keep_best(best, outputs, bad,
            locate_by_rules(estimate, outputs.names, {extents.matrix, extents.row, extents.entry}, budget),
            budget);
  keep_best(best, outputs, bad, known, budget);
  if (!thorough || (best && best->explained > 0.95)) return best;
  keep_best(best, outputs, bad, locate_by_tables(estimate, outputs.names, budget), budget);
  if (best) return best;
  const bool is_shuffled = holds_same_values(outputs);
  const std::optional<std::string> example = locate_runs(estimate, outputs.names, budget);
  if (!is_shuffled && !example) return std::nullopt;
  return Relocation{
      .id = is_shuffled ? "permuted-output" : "wrong-stride",
      .message = fmt::format("{} right results in the wrong places, by no rule that was tried{}",
                             is_shuffled ? "the output holds the" : "the output holds some",
                             example ? ": " + *example : ""),
      .explained = is_shuffled ? 1.0 : 0.0};
}

}  // namespace lastbit::internal::diagnose
