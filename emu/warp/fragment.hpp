// Which lane and register holds which element.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "isa/move_form.hpp"
#include "isa/warp_form.hpp"
#include "lastbit/warp.hpp"

namespace lastbit::internal {

/// The operands that the instruction can take in registers, and D.
[[nodiscard]] std::vector<std::string> register_operands(const WarpForm& form);

/// Throws InputError unless `operand`, in any letter case, is one of them.
[[nodiscard]] std::string parse_register_operand(const WarpForm& form, std::string_view operand);

[[nodiscard]] Layout fragment_layout(const WarpForm& form, std::string_view operand);

/// The same, but a column of sparse A counts stored elements, and one of E counts groups.
[[nodiscard]] Layout stored_layout(const WarpForm& form, std::string_view operand);

/// Throws InputError unless `words` is `registers` for each of `lanes`.
void require_registers(std::string_view operand, std::size_t words, int lanes, int registers);

}  // namespace lastbit::internal
