#include "ops/approximation.hpp"

#include "support/fail.hpp"
#include "tensor/interpret.hpp"

namespace lastbit::internal {

const sfu::Instruction& choose_approximation(const Operation& operation, const std::vector<Tensor>& operands,
                                             const OpOptions& options) {
  if (options.round != Rounding::nearest_even || options.overflow || options.sat || options.relu ||
      options.promote != Promotion::none) {
    fail("{} has one result for each operand; leave out --round, --overflow, --sat, --relu and --promote",
         operation.name);
  }
  if (options.like.vendor != Vendor::none && options.like.vendor != Vendor::cuda) {
    fail("{} is NVIDIA's; leave out --like {}", operation.name, to_string(options.like));
  }
  if (!operation.instruction->routine) {
    if (options.ftz)
      fail("the spelling {} says whether subnormals are flushed; leave out --ftz", operation.name);
    return *operation.instruction;
  }
  const Format format = operation.named_format().value_or(operands.front().format());
  if (sfu::find_intrinsic(operation.name, format, false) == nullptr) {
    fail("{} takes f16 or bf16, not {}; name the format with --format", operation.name, format.name);
  }
  const sfu::Instruction* intrinsic = sfu::find_intrinsic(operation.name, format, options.ftz);
  if (intrinsic == nullptr) fail("{} is modelled without nvcc's -ftz alone; leave out --ftz", operation.name);
  return *intrinsic;
}

ElementRule approximation_rule(const sfu::Instruction& instruction) {
  return {.operation = operation_of(instruction),
          .format = instruction.format(),
          .ftz = instruction.ftz,
          .nans = NanResult::cuda};
}

std::string approximation_label(const sfu::Instruction& instruction) {
  return fmt::format("{}{}", instruction.name, instruction.routine && instruction.ftz ? " with -ftz" : "");
}

Report::Profile approximation_profile(const sfu::Instruction& instruction, std::string_view arch) {
  const std::string name = approximation_label(instruction);
  if (arch.empty()) {
    return {name,
            {Evidence::Level::assumed, "no GPU is named with --arch; none of NVIDIA's is known to differ"}};
  }
  const Gpu& gpu = find_gpu(arch);
  return {fmt::format("{} on {}", name, gpu.name), sfu::evidence(instruction, gpu)};
}

Tensor operand_for(const sfu::Instruction& instruction, const Tensor& operand) {
  const Format& format = instruction.format();
  if (instruction.paired && operand.format() == formats::u32) {
    fail("{} takes its {} elements one by one, not packed in 32-bit words", instruction.name, format.name);
  }
  return about(fmt::format("{} takes {}, and its operand", instruction.name, format.name),
               [&] { return interpret(operand, format); });
}

}  // namespace lastbit::internal
