#include "ptx/survey.hpp"

#include <algorithm>
#include <map>

namespace lastbit::ptx {
namespace {

// A bit for each parameter, modulo 64.
using Origins = std::uint64_t;

bool only_loads(const Instruction& instruction) {
  const std::string& spelling = instruction.statement->spelling;
  return spelling.starts_with("ld") || spelling.starts_with("cp.async.c") || spelling.starts_with("prefetch");
}

Origins parameters_named(const Program& program, const std::vector<Operand>& operands) {
  const std::vector<std::string>& names = program.entry->parameters;
  Origins found = 0;
  for (const Operand& operand : operands) {
    found |= parameters_named(program, operand.items);
    if (operand.name.empty() || !program.entry->scopes[0].variables.contains(operand.name)) continue;
    found |= Origins{1} << ((std::ranges::find(names, operand.name) - names.begin()) % 64);
  }
  return found;
}

// By row: the parameters that its value may be computed from, without passing through memory.
std::vector<Origins> origins_of_rows(const Program& program) {
  std::vector<Origins> origins(program.rows);
  std::vector<std::vector<const Instruction*>> readers(program.rows);
  std::vector<std::uint32_t> changed;
  const auto give = [&](const Instruction& instruction, Origins given) {
    for (const Reg reg : instruction.writes) {
      if ((given & ~origins[reg.row]) == 0) continue;
      origins[reg.row] |= given;
      changed.push_back(reg.row);
    }
  };
  for (const Instruction& instruction : program.code) {
    if (only_loads(instruction)) {
      give(instruction, parameters_named(program, instruction.statement->operands));
    } else {
      for (const Reg reg : instruction.reads) readers[reg.row].push_back(&instruction);
    }
  }
  while (!changed.empty()) {
    const std::uint32_t row = changed.back();
    changed.pop_back();
    for (const Instruction* reader : readers[row]) give(*reader, origins[row]);
  }
  return origins;
}

std::vector<bool> only_read_parameters(const Program& program) {
  const std::vector<Origins> origins = origins_of_rows(program);
  Origins used = 0;
  for (const Instruction& instruction : program.code) {
    if (only_loads(instruction)) continue;
    used |= parameters_named(program, instruction.statement->operands);
    if (!instruction.writes.empty() && instruction.addresses.empty()) continue;
    for (const Reg reg : instruction.reads) used |= origins[reg.row];
  }
  // A struct or a tensor map may point into any argument.
  if (std::ranges::any_of(program.parameters, [](const auto& parameter) { return parameter.size > 8; }))
    used = ~Origins{0};
  std::vector<bool> is_only_read(program.parameters.size());
  for (std::size_t i = 0; i < is_only_read.size(); ++i) is_only_read[i] = ((used >> (i % 64)) & 1) == 0;
  return is_only_read;
}

}  // namespace

Survey survey_of(const Program& program) {
  Survey survey{.sites = std::vector<std::uint32_t>(program.code.size()),
                .is_only_read = only_read_parameters(program),
                .is_by_triton = std::ranges::any_of(
                    program.syntax->files, [](const auto& file) { return file.second.ends_with(".py"); })};
  std::map<std::pair<std::string, std::string_view>, std::uint32_t> firsts;
  for (std::uint32_t pc = 0; pc < program.code.size(); ++pc) {
    const Instruction& instruction = program.code[pc];
    survey.sites[pc] = pc;
    if (instruction.addresses.empty()) continue;
    survey.sites[pc] =
        firsts.try_emplace({program.place_of(pc), instruction.statement->spelling}, pc).first->second;
  }
  return survey;
}

}  // namespace lastbit::ptx
