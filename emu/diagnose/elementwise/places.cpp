// Results and operands that are right, but come from other places.
#include <fmt/core.h>

#include <set>

#include "diagnose/elementwise/residual.hpp"
#include "diagnose/residual/relocation.hpp"
#include "support/random.hpp"

namespace lastbit::internal::diagnose::elementwise {
namespace {

const IndexNames& index_names() {
  static const IndexNames names{"matrix", "row", "column"};
  return names;
}

// The value of one operand that gives the output beside the others; NaN if the operation does not tell.
double solved(const Computation& computation, const Specimen& one, std::size_t which, double result) {
  using enum Opcode;
  const auto [a, b, c] = one.inputs;
  switch (computation.operation->code) {
    case add: return result - (which == 0 ? b : a);
    case sub: return which == 0 ? result + b : a - result;
    case mul: return result / (which == 0 ? b : a);
    case div: return !computation.got.format().is_float() ? NAN : which == 0 ? result * b : a / result;
    case fma:
    case muladd: return which == 2 ? result - a * b : (result - c) / (which == 0 ? b : a);
    case min:
    case max:
    case min_nan:
    case max_nan: return result == (which == 0 ? b : a) ? NAN : result;
    default: return NAN;
  }
}

std::vector<Measurement> solutions(const Residual& residual, const Numbers& stored, std::size_t which) {
  const Computation& computation = residual.computation;
  const Format& format = computation.got.format();
  std::vector<Measurement> measurements;
  for (const Specimen& one : residual.wrong) {
    const double value = solved(computation, one, which, one.got);
    const double gap = format.is_float() ? gap_at(one.got, format) : 0;
    const double error = std::abs(solved(computation, one, which, one.got + gap) - value) / 2;
    if (std::isfinite(value + error) && one.got != 0)
      measurements.push_back({stored.place(one.index), value, error});
  }
  return measurements;
}

Findings located(const Residual& residual, std::size_t which, const Estimate& estimate, Budget& budget) {
  const Numbers& stored = estimate.stored();
  const Place extents = stored.extents();
  const std::string name = residual.computation.name_of(which);
  for (const bool by_rules : {true, false}) {
    for (const Misplacement& guess :
         by_rules
             ? locate_by_rules(estimate, index_names(), {extents.matrix, extents.row, extents.entry}, budget)
             : locate_by_tables(estimate, index_names(), budget)) {
      if (guess.score.evidence < 40) continue;
      const auto source = [&](const Tensor&, std::int64_t index) {
        const Place from = guess.source(stored.place(index), extents);
        return stored.holds(from) ? stored.flat(from) : -1;
      };
      Findings found =
          if_misread(residual, which, source,
                     {.id = misplacement_id(guess, extents, "permuted-operand"),
                      .message = fmt::format("{} is read {}", name, guess.words),
                      .sketch = sketch_of(guess, extents, 0, index_names(), "Where " + name + " was read")});
      if (!found.empty()) return found;
    }
  }
  return {};
}

// The solution is a multiple of the operand, or has nothing to do with either operand.
Findings unlocated(const Residual& residual, std::size_t which) {
  const Computation& computation = residual.computation;
  const Format& format = computation.got.format();
  const std::string name = computation.name_of(which);
  const Trait solution = [&](const Specimen& one) { return solved(computation, one, which, one.got); };
  Specimens known = residual.wrong;
  std::erase_if(known, [&](const Specimen& one) { return !std::isfinite(solution(one) + one.model); });
  if (distinct_outputs(known) < 12 || residual.follows_values() ||
      !computation.is({Opcode::add, Opcode::sub, Opcode::mul, Opcode::div, Opcode::fma, Opcode::muladd}))
    return {};
  std::vector<double> ratios(known.size());
  std::ranges::transform(known, ratios.begin(),
                         [&](const Specimen& one) { return solution(one) / one.inputs[which]; });
  const double factor = median_of(ratios);
  const auto is_multiple = [&](const Specimen& one) {
    const double error =
        std::abs(solved(computation, one, which, one.got + gap_at(one.got, format)) - solution(one));
    return std::abs(solution(one) - factor * one.inputs[which]) <=
           2 * error + std::abs(factor - 1) * std::abs(one.inputs[which]) / 32;
  };
  if (std::abs(factor - 1) > 0.01 && share_of(known, is_multiple) > 0.95) {
    if (std::abs(factor) < 0x1p-20) return {};
    if (std::abs(factor - 2) < 0.01)
      return {{"stale-terms",
               fmt::format("{} counts twice, as if the operation ran again on its own output", name)}};
    return {{"constant-factor", fmt::format("{} counts {:.4g} times", name, factor)}};
  }
  const double chance = 4 / std::sqrt(static_cast<double>(known.size()));
  const bool multiplies = computation.is({Opcode::mul, Opcode::div});
  const auto relation = [&](const Trait& trait, std::size_t input) {
    const auto form = [&](double value) { return multiplies ? std::abs(value) : value; };
    return std::abs(correlation(
        known, [&](const Specimen& one) { return form(trait(one)); },
        [&](const Specimen& one) { return form(one.inputs[input]); }));
  };
  if (known.size() < 128 ||
      share_of(known, [&](const Specimen& one) { return one.got == one.inputs[which == 0 ? 1 : 0]; }) > 0.9 ||
      relation(&Specimen::got, which == 0 ? 1 : 0) < 2 * chance)
    return {};
  for (std::size_t i = 0; i < computation.inputs.size(); ++i) {
    if (relation(solution, i) > chance) return {};
  }
  return {{"wrong-stride",
           fmt::format("the wrong results follow from other numbers in place of {}, which are not found in "
                       "it; usually its pointer or a stride is wrong",
                       name)}};
}

// Whether it moves elements within a row by other than whole words of eight, or between the rows of a pair.
bool moves_nibbles(const Relocation& found, const Numbers& got, const Specimens& wrong) {
  bool splits_words = false;
  for (const Specimen& one : wrong) {
    const Place at = got.place(one.index);
    const Place from = found.source(at);
    if (from.row != at.row && from != Place{at.matrix, at.row ^ 1, at.entry}) return false;
    splits_words = splits_words || from.row != at.row || (from.entry - at.entry) % 8 != 0;
  }
  return splits_words;
}

// Whether the wrong results begin runs that the right output has too, bit for bit.
bool holds_right_runs(const Residual& residual) {
  constexpr std::int64_t length = 8;
  const Tensor& got = residual.computation.got;
  // A hash in which a code has no part once `length` more have followed.
  const auto with = [](std::uint64_t hash, std::uint64_t code) {
    return (hash << 64 / length) + Random(code).next();
  };
  std::set<std::uint64_t> runs;
  for (const std::int64_t first : indices_of(residual.wrong, 256)) {
    std::uint64_t hash = 0;
    for (std::int64_t i = first; i < std::min(first + length, got.size()); ++i)
      hash = with(hash, got.bits(i));
    runs.insert(hash);
  }
  const std::size_t sought = runs.size();
  std::uint64_t hash = 0;
  for_each_chunk(residual.model, [&](std::int64_t, std::span<const std::uint64_t> codes) {
    for (const std::uint64_t code : codes) runs.erase(hash = with(hash, code));
  });
  return sought >= 8 && 2 * runs.size() < sought;
}

// Where values repeat, a table with a line for each element finds them all somewhere.
bool is_beyond_chance(const Relocation& found, const Residual& residual, const Numbers& want) {
  if (!found.source) {
    // Results that are only a little off also have nearly the right values, once they are sorted.
    return correlation(residual.wrong, &Specimen::got, &Specimen::model) < 0.5 &&
           (found.explained > 0 || holds_right_runs(residual));
  }
  const Indices wrong = residual.mask.some(1 << 16);
  std::set<std::int64_t> distances;
  for (const std::int64_t index : wrong) distances.insert(want.flat(found.source(want.place(index))) - index);
  return wrong.size() >= 8 * distances.size();
}

}  // namespace

Findings read_relocation(const Residual& residual, Budget& budget) {
  const Computation& computation = residual.computation;
  const Format& format = computation.got.format();
  if (distinct_outputs(residual.wrong) < 4) return {};
  const Numbers want = as_stack(residual.model);
  const auto tolerance = [&](const Place& at) {
    return computation.tolerates ? 4 * gap_at(want(at), format) : 0;
  };
  const OutputPair pair{as_stack(computation.got), want, tolerance, residual.mask, index_names()};
  std::optional<Relocation> found = find_relocation(pair, false, budget);
  if (!found || found->explained < 0.95) {
    const std::optional<Relocation> table = find_relocation(pair, true, budget);
    if (table && is_beyond_chance(*table, residual, want)) found = table;
  }
  if (!found) return {};
  Finding finding{found->id, found->message};
  if (!found->source) return {finding};
  finding.sketch = found->sketch;
  if (found->id == "permuted-operand") {
    const auto source = [&](const Place& at, const Place&) { return found->source(at); };
    finding.id = misplacement_id({.kind = found->kind, .source = source, .manner = IndexRule::Kind::repeat},
                                 want.extents(), "");
  }
  const bool is_packed = format.bits() == 4 || computation.inputs[0].format().bits() == 4;
  if (is_packed && finding.id == "permuted-output" && moves_nibbles(*found, want, residual.wrong))
    finding.id = "nibble-order";
  // What a message says of a product's epilogue does not apply here.
  if (found->id == "permuted-output") {
    finding.message = finding.message.substr(0, finding.message.find(';')) +
                      "; usually the lanes of a vector are unpacked or packed in another order";
  }
  const auto runs_backwards = [](const Tensor& input) {
    return std::ranges::any_of(input.strides(), [](std::int64_t stride) { return stride < 0; });
  };
  if (std::ranges::any_of(computation.inputs, runs_backwards)) {
    finding.id = "wrong-stride";
    finding.message = "an input with a negative stride is read forwards, so " +
                      finding.message.substr(0, finding.message.find(';'));
  }
  // The bits cannot tell a repeat in the loads from one in the stores.
  finding.confirmed = found->id != "permuted-operand" && found->explained == 1 &&
                      residual.mask.count <= most_confirmed && !computation.tolerates &&
                      std::ranges::all_of(residual.mask.some(residual.mask.count), [&](std::int64_t index) {
                        const Place from = found->source(want.place(index));
                        return want.holds(from) && same_code(computation.got.bits(index),
                                                             residual.model.bits(want.flat(from)), format);
                      });
  return {finding};
}

Findings read_solved_operand(const Residual& residual, Budget& budget) {
  const Inputs& inputs = residual.computation.inputs;
  if (inputs.size() < 2) return {};
  for (std::size_t which = inputs.size(); which-- > 0;) {
    if (std::isnan(solved(residual.computation, {.inputs = {1, 2, 3}}, which, 5))) return {};
    const Numbers stored = as_stack(inputs[which]);
    Findings found = located(residual, which, {stored, solutions(residual, stored, which)}, budget);
    if (!found.empty()) return found;
  }
  for (std::size_t which = inputs.size(); which-- > 0;) {
    if (Findings found = unlocated(residual, which); !found.empty()) return found;
  }
  return {};
}

}  // namespace lastbit::internal::diagnose::elementwise
