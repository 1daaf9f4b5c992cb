#include "isa/move_form.hpp"

#include <algorithm>
#include <array>

#include "isa/words.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

struct MoveOpcode {
  std::string_view name;
  MoveInstruction::Kind kind;
  int first_sm;
};

constexpr std::array move_opcodes{MoveOpcode{"ldmatrix", MoveInstruction::Kind::load, 75},
                                  MoveOpcode{"stmatrix", MoveInstruction::Kind::store, 90},
                                  MoveOpcode{"movmatrix", MoveInstruction::Kind::transpose, 75}};

const MoveOpcode* find_move_opcode(const Words& words) {
  const auto* found = std::ranges::find(move_opcodes, words.opcode(), &MoveOpcode::name);
  return found == move_opcodes.end() ? nullptr : found;
}

MoveForm read_move_form(const Gpu& gpu, Words words) {
  const MoveOpcode* opcode = find_move_opcode(words);
  if (opcode == nullptr) fail("it is not ldmatrix, stmatrix or movmatrix; give the PTX spelling of one");
  if (gpu.sm() < opcode->first_sm)
    fail("it is illegal on {}: it needs sm{} or later", gpu.name, opcode->first_sm);
  const bool in_registers = opcode->kind == MoveInstruction::Kind::transpose;
  words.take("sync");
  words.take("aligned");
  const std::string count = in_registers ? "x1" : words.take("x1 x2 x4");
  MoveForm form{.kind = opcode->kind,
                .transposed = words.take_flag("trans"),
                .names_shared = words.take_flag("shared shared::cta")};
  if (count.empty() || !words.take_flag("m8n8") || !words.take_flag("b16") || !words.left().empty() ||
      (in_registers && !form.transposed)) {
    fail("only {}.m8n8{}.b16 is modelled", opcode->name, in_registers ? ".trans" : "{.x1|.x2|.x4}[.trans]");
  }
  form.matrices = count[1] - '0';
  form.addressing_lanes = gpu.reads_every_address ? 32 : 8 * form.matrices;
  return form;
}

}  // namespace

bool is_move(std::string_view instruction) { return find_move_opcode(Words(instruction)) != nullptr; }

MoveForm parse_move_form(const Gpu& gpu, std::string_view instruction) {
  return about(fmt::format("instruction '{}'", printable(instruction)),
               [&] { return read_move_form(gpu, Words(instruction)); });
}

std::string_view move_opcode(MoveInstruction::Kind kind) {
  return std::ranges::find(move_opcodes, kind, &MoveOpcode::kind)->name;
}

std::vector<std::string> move_instructions(const Gpu& gpu) {
  std::vector<std::string> names;
  for (const MoveOpcode& opcode : move_opcodes) {
    if (gpu.sm() < opcode.first_sm) continue;
    if (opcode.kind == MoveInstruction::Kind::transpose) {
      names.emplace_back("movmatrix.sync.aligned.m8n8.trans.b16");
      continue;
    }
    for (const std::string_view form : {"x1", "x2", "x4", "x1.trans", "x2.trans", "x4.trans"}) {
      names.push_back(fmt::format("{}.sync.aligned.m8n8.{}.shared.b16", opcode.name, form));
    }
  }
  return names;
}

}  // namespace lastbit::internal
