// Terms that are not those of their output. Any of the three tensors may be to blame, so each is tried.
#include <fmt/core.h>

#include <tuple>

#include "hunt/probe/evidence.hpp"
#include "hunt/probe/misread.hpp"
#include "support/text.hpp"

namespace lastbit::internal::probing {
namespace {

struct Blame {
  int side = 0;
  int scope = 0;  // 0: the rule holds in every output. 1: in those that differ. 2: in the wrong terms alone.
  Misread misread{};
};

struct Route {
  Finding finding{};
  bool keeps_counts = false;  // No term is lost or repeated by it.
};

// Fitting a rule needs no more than this.
std::vector<Term> thinned(const std::vector<Term>& terms) {
  const std::size_t step = (terms.size() / 30011 * 2) | 1;
  std::vector<Term> kept;
  kept.reserve(terms.size() / step + 1);
  for (std::size_t i = 0; i < terms.size(); i += step) kept.push_back(terms[i]);
  return kept;
}

std::vector<std::int64_t> indices_on(int side, const std::vector<Term>& terms) {
  std::vector<std::int64_t> indices;
  indices.reserve(terms.size());
  for (const Term& term : terms) indices.push_back(term[side]);
  std::ranges::sort(indices);
  indices.erase(std::ranges::unique(indices).begin(), indices.end());
  return indices;
}

// Each output has only some of its terms traced.
std::string traced_outputs_text(const Side& output, const std::vector<Term>& terms) {
  const std::vector<std::int64_t> outputs = indices_on(output_side, terms);
  return (std::ssize(outputs) < output.size() ? "at least " : "") + output.outputs_text(outputs);
}

std::string term_text(const Wiring& wiring, const Term& term) {
  return fmt::format("{} sums {} times {}", wiring.sides[output_side].element_text(term[output_side]),
                     wiring.sides[0].element_text(term[0]), wiring.sides[1].element_text(term[1]));
}

// An output is explained by where it was stored, or else by where its value belongs.
Misread misplaced(const Side& output, std::vector<Swap> swaps) {
  Misread stored = find_misread(output, swaps);
  if (stored.kind < Misread::Kind::axes || stored.kind == Misread::Kind::offset) {
    stored.text = "is written " + stored.text;
    return stored;
  }
  for (Swap& swap : swaps) std::swap(swap.first, swap.second);
  Misread held = find_misread(output, swaps);
  held.text = "is filled " + held.text;
  // A gather of outputs by strides is better told of an operand.
  if (held.kind < Misread::Kind::axes) held.kind = Misread::Kind::flat;
  return held;
}

std::optional<Blame> blame(const Evidence& evidence, int side, const std::vector<Term>& wrong,
                           const std::vector<Term>& right) {
  const Wiring& wiring = evidence.plan.wiring();
  std::vector<Swap> of_wrong;
  for (const Term& term : wrong) {
    if (const std::int64_t index = wiring.completion(side, term); index >= 0)
      of_wrong.emplace_back(index, term[side]);
  }
  // What should have been padding has no index.
  const std::size_t needed = side == wiring.x && !wiring.is_gemm() ? (wrong.size() + 3) / 4 : wrong.size();
  if (of_wrong.size() < needed) return std::nullopt;
  Blame found{.side = side};
  for (; found.scope < 3; ++found.scope) {
    std::vector<Swap> swaps = of_wrong;
    for (const Term& term : right) {
      if (found.scope == 0 || (found.scope == 1 && evidence.tangled[term[output_side]]))
        swaps.emplace_back(term[side], term[side]);
    }
    if (side == output_side) {
      found.misread = misplaced(wiring.sides[side], swaps);
    } else {
      found.misread = find_misread(wiring.sides[side], swaps);
      found.misread.text = "is read " + found.misread.text;
    }
    if (found.misread.kind != Misread::Kind::unknown) break;
  }
  return found;
}

bool swaps_nibbles(const Blame& blame, const Wiring& wiring) {
  const Misread& misread = blame.misread;
  const Side& side = wiring.sides[blame.side];
  const auto may_be_packed = [&](const std::string& axis) { return axis == "k" || axis == side.axes.back(); };
  return side.format.bits() == 4 && std::ranges::all_of(misread.changed, may_be_packed) &&
         misread.kind == Misread::Kind::axes && misread.within_eight && misread.one_to_one &&
         blame.scope == 0;
}

Finding finding_for(const Blame& blame, const Wiring& wiring) {
  using enum Misread::Kind;
  const Misread& misread = blame.misread;
  std::string text = wiring.sides[blame.side].name + ' ' + misread.text;
  if (misread.kind == layout)
    return {"transposed", text + ". Usually a transpose flag is wrong, or a view is taken to be contiguous"};
  if (misread.kind == stride || misread.kind == offset)
    return {"wrong-stride",
            text + ". Usually a leading dimension or a base address is another tensor's, or is padded"};
  const bool along_k = misread.kind == axes && misread.changed == std::vector<std::string>{"k"};
  if (along_k && misread.one_to_one) {
    text += fmt::format(", but {} is not; the inverse in {} alone would give the same",
                        wiring.sides[1 - blame.side].name, wiring.sides[1 - blame.side].name);
  }
  if (swaps_nibbles(blame, wiring))
    return {"nibble-order",
            text + ". Usually the elements were packed in another order than the kernel unpacks"};
  if (blame.side == output_side) {
    if (misread.kind == axes && wiring.is_gemm()) text += "; an operand that is read so would give the same";
    return {"permuted-output", text + ". Usually a fragment's layout or a tile's number is decoded wrongly"};
  }
  if (along_k && !misread.one_to_one && misread.earlier) {
    return {
        "stale-terms",
        text +
            ". Usually a pointer is not advanced, or a pipeline's stage is read before its load has landed"};
  }
  return {"permuted-operand",
          text + ". Usually a swizzle or a fragment's layout differs between a store and its load"};
}

Route explain_wrong_terms(const Evidence& evidence, const std::vector<Term>& all_wrong) {
  const Wiring& wiring = evidence.plan.wiring();
  const std::vector<Term> wrong = thinned(all_wrong);
  const std::vector<Term> right = thinned(evidence.right_terms());
  if (const std::optional<Finding> finding = read_window(wiring, wrong, right)) return {*finding};

  std::vector<Blame> blames;
  for (const int side : {output_side, 1, 0}) {
    if (const std::optional<Blame> found = blame(evidence, side, wrong, right)) blames.push_back(*found);
  }
  const std::string outputs = traced_outputs_text(evidence.plan.output(), all_wrong);
  if (blames.empty()) {
    return {{"permuted-operand",
             fmt::format("in {}, more than one tensor is indexed wrongly: {}, and {}", outputs,
                         term_text(wiring, wrong.front()), term_text(wiring, wrong.back()))}};
  }
  const Blame& best = *std::ranges::min_element(blames, {}, [&](const Blame& blame) {
    // Outputs that hold the same value come from one row that is read twice, more often than from two stores.
    const bool copies = blame.side == output_side && !blame.misread.one_to_one;
    return std::tuple(blame.scope, blame.misread.kind, !swaps_nibbles(blame, wiring), copies);
  });
  Finding finding = finding_for(best, wiring);
  if (best.scope > 0) {
    const std::string part = wiring.sides[best.side].box_text(indices_on(best.side, all_wrong));
    const bool partly = best.scope == 2 && best.side != output_side && !part.empty();
    finding.message =
        fmt::format("in {}{}, {}", outputs, partly ? ", where it reaches " + part : "", finding.message);
  }
  return {finding, best.misread.kind == Misread::Kind::axes && best.misread.one_to_one && best.scope == 0};
}

// Whether the outputs of these terms sum more terms than they should.
bool are_additional(const Evidence& evidence, const std::vector<Term>& terms) {
  std::size_t more = 0;
  for (const Term& term : terms) {
    float surplus = 0;
    for (const Window& window : evidence.plan.windows)
      surplus += evidence.got[window.first_call][term[output_side]] -
                 evidence.right[window.first_call][term[output_side]];
    more += surplus > 0 ? 1 : 0;
  }
  return 10 * more > 9 * terms.size();
}

Finding explain_extra_terms(const Evidence& evidence) {
  const Wiring& wiring = evidence.plan.wiring();
  std::vector<std::string> parts;
  for (const int side : {0, 1}) {
    const std::string box = wiring.sides[side].box_text(indices_on(side, evidence.beside));
    if (!box.empty()) parts.push_back(fmt::format("{} at {}", wiring.sides[side].name, box));
  }
  return {"extra-terms",
          fmt::format(
              "in {}, other terms are added to the right ones{}: {}. Usually the last tile runs on into the "
              "next row without a mask, or a partial sum goes to the wrong tile",
              traced_outputs_text(evidence.plan.output(), evidence.beside),
              parts.empty() ? "" : ", from " + join(parts, " and "), term_text(wiring, evidence.beside[0]))};
}

}  // namespace

Findings read_routes(Evidence& evidence) {
  const bool extra =
      evidence.beside.size() > evidence.wrong.size() && are_additional(evidence, evidence.beside);
  // Two wrong terms that come at once can look like the right one and another, so single ones count first.
  const std::vector<Term>& terms = extra || evidence.wrong.empty() ? evidence.beside : evidence.wrong;
  // What is read from outside the operands can pass for a term now and then.
  const auto is_explained = [&](const Term& term) {
    return evidence.states[term[output_side]] == Evidence::State::explained;
  };
  if (terms.empty() ||
      (100 * terms.size() < evidence.counts.size() && std::ranges::all_of(terms, is_explained)))
    return {};
  const Route route = extra ? Route{explain_extra_terms(evidence)} : explain_wrong_terms(evidence, terms);

  const bool is_gemm = evidence.plan.wiring().is_gemm();
  if (route.keeps_counts && is_gemm) {
    // The windows still count the terms, but one that is missing would be traced to the wrong k.
    std::erase_if(evidence.counts, [](const Evidence::Count& count) { return count.times != 1; });
    return {route.finding};
  }
  // A term that is displaced is missing from somewhere, perhaps from an output in which none was traced.
  const std::vector<std::vector<bool>> box = evidence.plan.output().box_of(indices_on(output_side, terms));
  (void)claim(evidence, Evidence::State::explained, [&](std::int64_t output) {
    const std::int64_t columns = evidence.plan.output().shape[1];
    return !is_gemm || evidence.tangled[output] || box[0][output / columns] || box[1][output % columns];
  });
  return {route.finding};
}

}  // namespace lastbit::internal::probing
