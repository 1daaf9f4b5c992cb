// What the spelling of `ldmatrix`, `stmatrix` or `movmatrix` says.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "isa/gpus.hpp"
#include "lastbit/warp.hpp"

namespace lastbit::internal {

struct MoveForm {
  MoveInstruction::Kind kind{};
  int matrices = 1;
  bool transposed = false;
  bool names_shared = false;  ///< It has `.shared`, without which its address is a generic one.
  int addressing_lanes = 0;   ///< How many lanes must give a valid address.
};

/// Whether it is one of the three, by its first word.
[[nodiscard]] bool is_move(std::string_view instruction);

/// Throws InputError if the GPU has no such instruction.
[[nodiscard]] MoveForm parse_move_form(const Gpu& gpu, std::string_view instruction);

[[nodiscard]] std::string_view move_opcode(MoveInstruction::Kind kind);
[[nodiscard]] std::vector<std::string> move_instructions(const Gpu& gpu);

}  // namespace lastbit::internal
