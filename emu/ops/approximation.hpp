// An approximate instruction or a CUDA intrinsic, as an elementwise operation.
#pragma once

#include "lastbit/op.hpp"
#include "ops/element.hpp"
#include "sfu/instruction.hpp"

namespace lastbit::internal {

/// Throws InputError for an option that the operation has no use for.
[[nodiscard]] const sfu::Instruction& choose_approximation(const Operation& operation,
                                                           const std::vector<Tensor>& operands,
                                                           const OpOptions& options);

[[nodiscard]] ElementRule approximation_rule(const sfu::Instruction& instruction);

/// Its name, and for an intrinsic whether it flushes.
[[nodiscard]] std::string approximation_label(const sfu::Instruction& instruction);

/// Throws InputError if the GPU lacks the instruction. `arch` may be empty.
[[nodiscard]] Report::Profile approximation_profile(const sfu::Instruction& instruction,
                                                    std::string_view arch);

/// In the instruction's format. Throws InputError where that would round.
[[nodiscard]] Tensor operand_for(const sfu::Instruction& instruction, const Tensor& operand);

}  // namespace lastbit::internal
