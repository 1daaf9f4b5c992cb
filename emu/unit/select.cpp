#include "unit/select.hpp"

#include "support/fail.hpp"
#include "support/text.hpp"
#include "unit/spelling.hpp"

namespace lastbit::internal {
namespace {

using Candidates = std::vector<const Unit*>;

// Keeps the units that `wanted` accepts. If that leaves none, `refuse` gets a list of what the others offer.
template <typename Wanted, typename Offer, typename Refuse>
void narrow_down(Candidates& candidates, const Wanted& wanted, const Offer& offer, const Refuse& refuse) {
  if (std::ranges::none_of(candidates, [&](const Unit* unit) { return wanted(unit->info); })) {
    std::vector<std::string> offers;
    for (const Unit* unit : candidates) add_once(offers, offer(unit->info));
    refuse(join(offers));
  }
  std::erase_if(candidates, [&](const Unit* unit) { return !wanted(unit->info); });
}

std::string input_names(const Format& a, const Format& b) {
  return a == b ? std::string(a.name) : fmt::format("{} x {}", a.name, b.name);
}

bool size_fits(int offered, int wanted, int granule) {
  constexpr int largest_tile = 256;
  return offered != 0 ? offered == wanted : wanted % granule == 0 && wanted <= largest_tile;
}

// The largest K among the unit's shapes that fit; 0 if none does.
int depth_for(const UnitInfo& unit, const std::optional<TileShape>& wanted) {
  int depth = 0;
  for (const std::string& text : unit.shapes) {
    const TileShape shape = parse_tile_shape(text).value_or(TileShape{});
    if (!wanted ||
        (shape.k == wanted->k && size_fits(shape.m, wanted->m, 32) && size_fits(shape.n, wanted->n, 8))) {
      depth = std::max(depth, shape.k);
    }
  }
  return depth;
}

void require_spelled(const std::vector<Format>& allowed, const Format& given, std::string_view operand) {
  if (!allowed.empty() && std::ranges::count(allowed, given) == 0) {
    fail("the instruction spells {} as {}, but it is {}; correct one of them", operand, allowed[0].name,
         given.name);
  }
}

}  // namespace

Format accumulator_format(std::string_view instruction, const std::optional<Format>& stated) {
  const std::optional<Format> spelled = parse_spelling(instruction).accumulator;
  if (stated && spelled) require_spelled({*spelled}, *stated, "the accumulator");
  return stated.value_or(spelled.value_or(formats::f32));
}

Instruction select_instruction(std::string_view arch_name, std::string_view instruction, const Format& a,
                               const Format& b, const std::optional<Format>& stated_accumulator) {
  const std::string arch = parse_arch(arch_name);
  const Spelling spelling = parse_spelling(instruction);
  require_spelled(spelling.a, a, "A");
  require_spelled(spelling.b, b, "B");
  const Format accumulator = accumulator_format(instruction, stated_accumulator);
  const std::string inputs = input_names(a, b);

  Candidates candidates;
  for (const Unit& unit : unit_table()) {
    if (unit.info.arch == arch) candidates.push_back(&unit);
  }
  narrow_down(
      candidates, [&](const UnitInfo& unit) { return unit.a == a && unit.b == b; },
      [](const UnitInfo& unit) { return input_names(unit.a, unit.b); },
      [&](const std::string& offers) {
        const bool wide = a.fraction_bits > formats::f16.fraction_bits;
        fail("{} has no modelled unit for {} inputs; it supports {}{}", arch, inputs, offers,
             wide ? ". Name the format that these values are in with --format" : "");
      });
  narrow_down(
      candidates,
      [&](const UnitInfo& unit) {
        return spelling.kind.empty() || split(unit.instruction, '.')[0] == spelling.kind;
      },
      [](const UnitInfo& unit) { return unit.instruction; },
      [&](const std::string& offers) {
        fail("{} has no {} for {} inputs; it supports {}", arch, spelling.kind, inputs, offers);
      });
  narrow_down(
      candidates, [&](const UnitInfo& unit) { return unit.accumulator == accumulator; },
      [](const UnitInfo& unit) { return unit.accumulator.name; },
      [&](const std::string& offers) {
        fail("{} cannot accumulate {} inputs in {}; it supports {}. To round the result, use --out-format",
             arch, inputs, accumulator.name, offers);
      });
  narrow_down(
      candidates, [&](const UnitInfo& unit) { return depth_for(unit, spelling.shape) != 0; },
      [](const UnitInfo& unit) { return join(unit.shapes); },
      [&](const std::string& offers) {
        fail("{} has no {} for {} inputs; it supports the shapes {}", arch, instruction, inputs, offers);
      });
  return {.unit = candidates.front(), .k = depth_for(candidates.front()->info, spelling.shape)};
}

}  // namespace lastbit::internal
