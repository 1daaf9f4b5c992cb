#include "ptx/peeks.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace lastbit::ptx {
namespace peeks {
namespace {

// Stands for what a register holds. Equal expressions get equal ones, and sums add up.
using Value = std::uint64_t;

Value hashed(std::string_view text, Value value = 0) {
  return (std::hash<std::string_view>{}(text) + std::rotl(value, 23)) * 0x9e37'79b9'7f4a'7c15;
}

bool starts(const Instruction& instruction, std::string_view start) {
  return instruction.statement->spelling.starts_with(start);
}

Value address_of(const Instruction& instruction, const std::vector<Value>& values) {
  const std::vector<Operand>& operands = instruction.statement->operands;
  const auto brackets = std::ranges::find(operands, Operand::Kind::address, &Operand::kind);
  if (brackets == operands.end()) return 0;
  const Operand& base = brackets->items[0];
  return base.value +
         (instruction.addresses.empty() ? hashed(base.name) : values[instruction.addresses[0].row]);
}

Value result_of(const Instruction& instruction, const std::vector<Value>& values) {
  const std::string& spelling = instruction.statement->spelling;
  if (starts(instruction, "ld")) return hashed("ld", address_of(instruction, values));
  const bool is_sum =
      starts(instruction, "add.") || starts(instruction, "mov.") || starts(instruction, "cvt");
  Value result = 0;
  const auto include = [&](Value part) { result = is_sum ? result + part : hashed(spelling, result + part); };
  for (const Reg reg : instruction.reads) include(values[reg.row]);
  for (const Operand& operand : std::span(instruction.statement->operands).subspan(1))
    include(operand.value + (instruction.reads.empty() && !operand.name.empty() ? hashed(operand.name) : 0));
  return result;
}

// With `nvcc -G`, atomics are functions, which get their address as an argument.
bool passes_to_atomic(std::span<const Instruction> rest) {
  if (!starts(rest[0], "st.param")) return false;
  constexpr std::size_t most_arguments = 8;
  for (const Instruction& instruction : rest.first(std::min(rest.size(), most_arguments))) {
    if (!starts(instruction, "call")) continue;
    return std::ranges::any_of(instruction.statement->operands, [](const Operand& operand) {
      return operand.name.find("tomic") != std::string::npos;
    });
  }
  return false;
}

// Whether the first instruction's result reaches a branch or an argument, or else the last instruction.
bool decides(std::span<const Instruction> run) {
  std::set<std::uint32_t> rows{run[0].writes[0].row};
  for (const Instruction& instruction : run.subspan(1)) {
    const auto depends = [&](Reg reg) { return rows.contains(reg.row); };
    if (!(instruction.guarded && depends(instruction.guard)) &&
        std::ranges::none_of(instruction.reads, depends))
      continue;
    if (instruction.control != Instruction::Control::none || starts(instruction, "st.param") ||
        &instruction == &run.back())
      return true;
    for (const Reg reg : instruction.writes) rows.insert(reg.row);
  }
  return false;
}

}  // namespace
}  // namespace peeks

void mark_peeks(Program& program) {
  using namespace peeks;
  constexpr std::size_t farthest = 256;
  const std::span<Instruction> code = program.code;
  std::vector<Value> values(program.rows);
  std::map<Value, std::size_t> loads;  // The newest from each address.
  for (std::size_t pc = 0; pc < code.size(); ++pc) {
    const Instruction& instruction = code[pc];
    const bool passes = !instruction.reads.empty() && passes_to_atomic(code.subspan(pc));
    if (passes || starts(instruction, "atom.") || starts(instruction, "red.")) {
      const auto load =
          loads.find(passes ? values[instruction.reads.back().row] : address_of(instruction, values));
      std::size_t end = pc + 1;
      while (passes && !starts(code[end], "call")) ++end;
      if (load != loads.end() && pc - load->second <= farthest &&
          decides(code.subspan(load->second, end - load->second)))
        code[load->second].peeks = true;
    }
    if (starts(instruction, "ld.") && !starts(instruction, "ld.param") && instruction.writes.size() == 1)
      loads[address_of(instruction, values)] = pc;
    if (instruction.writes.empty()) continue;
    const Value result = result_of(instruction, values);
    for (const Reg reg : instruction.writes)
      values[reg.row] = instruction.writes.size() == 1 ? result : hashed("", result + reg.row);
  }
}

}  // namespace lastbit::ptx
