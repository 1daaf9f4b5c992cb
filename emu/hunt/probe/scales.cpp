// Which scale each block gets.
#include <fmt/core.h>

#include <cmath>

#include "hunt/probe/evidence.hpp"
#include "hunt/probe/misread.hpp"
#include "tensor/swizzle.hpp"

namespace lastbit::internal::probing {
namespace {

struct ScaleUse {
  std::int64_t output = 0;
  std::int64_t term = 0;
  std::int64_t right = 0;
  std::int64_t used = -1;      // -1 if it is no element of these scales.
  std::optional<int> power{};  // If it is the right scale, but to a power other than 1.
};

std::optional<int> power_of(const Code& code, std::int64_t number, const std::vector<double>& exponents) {
  for (const int power : {0, 2, -1}) {
    bool fits = true;
    for (int place = 0; place < code.digits; ++place)
      fits &= exponents[place] == power * code.digit(number, place);
    if (fits) return power;
  }
  return std::nullopt;
}

std::vector<ScaleUse> trace_scales(const Evidence& evidence, int side) {
  const Plan& plan = evidence.plan;
  const Code& code = plan.scale_codes[side];
  std::vector<ScaleUse> uses;
  std::vector<double> exponents(code.digits);
  for (const Round& round : plan.rounds) {
    if (!round.of_scales) continue;
    const int first = round.first_call + 1 + side * plan.scale_codes[0].digits;
    for (std::int64_t output = 0; output < plan.output().size(); ++output) {
      const float count = evidence.got[round.first_call][output];
      if (evidence.states[output] > Evidence::State::differs || count == 0 || !std::isfinite(count)) continue;
      for (int place = 0; place < code.digits; ++place)
        exponents[place] = std::log2(evidence.got[first + place][output] / count);
      const std::int64_t term = plan.term_of(round, plan.wiring().line_of(output));
      ScaleUse use{.output = output, .term = term, .right = plan.scale_index(side, output, term)};
      use.used = std::max<std::int64_t>(code.number([&](int place) { return exponents[place]; }) - 1, -1);
      if (use.used != use.right) use.power = power_of(code, use.right + 1, exponents);
      uses.push_back(use);
    }
  }
  return uses;
}

// The index in [line,block] of an element of the scales as they are stored.
std::int64_t by_lines(const Side& scales, std::int64_t index) {
  return scales.axes[0] == "block" ? index % scales.shape[1] * scales.shape[0] + index / scales.shape[1]
                                   : index;
}

std::optional<Finding> swizzle_finding(const Side& scales, const std::vector<Swap>& swaps) {
  const Shape plain = scales.axes[0] == "block" ? Shape{scales.shape[1], scales.shape[0]} : scales.shape;
  const auto all_lie = [&](bool reversed) {
    return std::ranges::all_of(swaps, [&](Swap swap) {
      if (reversed) std::swap(swap.first, swap.second);
      const std::int64_t at = swizzled_index(by_lines(scales, swap.first), plain);
      return at == swap.second || at == by_lines(scales, swap.second);
    });
  };
  if (all_lie(false)) {
    return Finding{"scale-layout", scales.name +
                                       " is read as if it were swizzled in tiles of 128 by 4, as cuBLAS "
                                       "and CUTLASS take it. Usually the step that swizzles it is left out"};
  }
  if (all_lie(true))
    return Finding{"scale-layout",
                   scales.name + " is swizzled in tiles of 128 by 4, and then read as if it were plain"};
  return std::nullopt;
}

// Whether an operand's scales follow the other operand's line.
bool are_exchanged(const Plan& plan, int side, const std::vector<ScaleUse>& uses) {
  const std::int64_t columns = plan.output().shape[1];
  return columns > 1 && plan.output().shape[0] == columns &&
         std::ranges::all_of(uses, [&](const ScaleUse& use) {
           return use.used ==
                  plan.scale_index(side, use.output % columns * columns + use.output / columns, use.term);
         });
}

// For scales in whose place no other element is used.
Finding explain_lost_scales(const Side& scales, const std::string& where,
                            const std::vector<std::int64_t>& lost, std::optional<int> power) {
  const std::string box = scales.box_text(lost);
  const std::string which = scales.name + (box.empty() ? "" : " at " + box);
  if (!power)
    return {"scale-index", fmt::format("in {}, what is used for {} is none of its elements", where, which)};
  return {"wrong-epilogue", fmt::format("in {}, {} {}", where, which,
                                        *power == 0   ? "has no effect"
                                        : *power == 2 ? "is applied twice"
                                                      : "divides, and does not multiply")};
}

Finding explain_scales(const Plan& plan, int side, const std::vector<ScaleUse>& uses,
                       const std::vector<std::int64_t>& outputs) {
  const Side& scales = plan.scales[side];
  const std::string where = plan.output().outputs_text(outputs);
  std::vector<Swap> all;
  std::vector<Swap> moved;
  std::vector<std::int64_t> lost;
  std::optional<int> power;
  for (const ScaleUse& use : uses) {
    if (use.used >= 0 && !use.power) {
      all.emplace_back(use.right, use.used);
      if (use.used != use.right) moved.push_back(all.back());
    } else {
      power = lost.empty() || power == use.power ? use.power : std::nullopt;
      lost.push_back(use.right);
    }
  }
  if (moved.empty() || (power.value_or(0) != 0 && lost.size() > moved.size())) {
    return explain_lost_scales(scales, where, lost, power);
  }
  if (are_exchanged(plan, side, uses))
    return {"swapped-scales", "the scales of A are applied to B, and those of B to A"};
  // A few scales lie where a swizzle would put them under many a rule.
  if (const std::optional<Finding> found = swizzle_finding(scales, all); found && scales.size() > 32)
    return *found;
  Misread misread = find_misread(scales, all);
  const bool everywhere = misread.kind != Misread::Kind::unknown;
  if (!everywhere) misread = find_misread(scales, moved);
  const std::string text =
      fmt::format("{}{} is read {}", everywhere ? "" : "in " + where + ", ", scales.name, misread.text);
  if (misread.kind == Misread::Kind::layout)
    return {
        "scale-layout",
        text + ". Usually the quantiser stores them by rows and the kernel reads by columns, or the reverse"};
  return {"scale-index", text +
                             ". Usually the scales' pointer advances by the k tile and not the block, or "
                             "lacks the tile's offset"};
}

}  // namespace

Findings read_scales(Evidence& evidence) {
  Findings findings;
  std::vector<bool> misscaled(evidence.states.size());
  for (int side = 0; side < std::ssize(evidence.plan.scales); ++side) {
    const std::vector<ScaleUse> uses = trace_scales(evidence, side);
    std::vector<std::int64_t> outputs;
    for (const ScaleUse& use : uses) {
      if (use.used == use.right) continue;
      outputs.push_back(use.output);
      misscaled[use.output] = true;
    }
    if (outputs.empty()) continue;
    std::ranges::sort(outputs);
    outputs.erase(std::ranges::unique(outputs).begin(), outputs.end());
    const Finding finding = explain_scales(evidence.plan, side, uses, outputs);
    if (findings.empty() || findings[0].message != finding.message) findings.push_back(finding);
  }
  (void)claim(evidence, Evidence::State::explained, [&](std::int64_t output) { return misscaled[output]; });
  return findings;
}

}  // namespace lastbit::internal::probing
