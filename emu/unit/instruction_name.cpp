#include "unit/instruction_name.hpp"

#include <fmt/core.h>

#include "isa/spelling.hpp"

namespace lastbit::internal {

std::string instruction_name(const Instruction& instruction) {
  const UnitInfo& info = instruction.unit->info;
  TileShape wanted;
  int deepest = 0;
  for (const std::string& text : info.shapes) {
    const TileShape shape = parse_tile_shape(text).value_or(TileShape{});
    if (shape.k == instruction.k) wanted = shape;
    deepest = std::max(deepest, shape.k);
  }
  if (deepest == instruction.k) return info.instruction;
  return fmt::format("{}.m{}n{}k{}", info.instruction, wanted.m == 0 ? 64 : wanted.m,
                     wanted.n == 0 ? 8 : wanted.n, wanted.k);
}

std::string instruction_flags(const Instruction& instruction) {
  const UnitInfo& info = instruction.unit->info;
  return fmt::format("--arch {} --instruction {} --a-format {} --b-format {} --acc-format {}", info.arch,
                     instruction_name(instruction), info.a.name, info.b.name, info.accumulator.name);
}

}  // namespace lastbit::internal
