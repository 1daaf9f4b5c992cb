#include "attention/precision.hpp"

#include "exact/value.hpp"
#include "unit/loss.hpp"
#include "unit/select.hpp"

namespace lastbit::internal::sdpa {

Precision precision_of(const Problem& problem) {
  const Format& format = problem.format();
  // Three tf32 products stand in for one of f32 in PyTorch's kernel, and keep 21 bits.
  Precision precision{.step = 0x1p-21};
  Losses losses;
  if (format != formats::f32) {
    const Instruction instruction = select_instruction(problem.gpu->name, "", format, format, formats::f32);
    losses = losses_of(instruction);
    precision.unit = instruction.unit->info;
    precision.step = std::max({0x1p-23, losses.term, losses.result});
  }
  const double smallest_normal = two_to(format.min_exponent());
  const double rounding = two_to(-format.fraction_bits - 1);
  precision.operand = format == formats::tf32 ? 2 * rounding : 0;
  precision.least_operand =
      losses.flushes_subnormals ? smallest_normal : std::max(4 * precision.step * smallest_normal, 0x1p-126);
  // Kernels for 16-bit inputs use polynomials for exp that are good to about 2^-13.
  precision.weight = rounding + 2 * precision.operand + (format.bytes() < 4 ? 0x1p-13 : 0x1p-18);
  precision.least_weight =
      std::max(losses.flushes_subnormals ? smallest_normal : smallest_normal * rounding, 0x1p-120);
  precision.casts_normalised = format.bytes() > 1;
  precision.output = two_to(-problem.out_format.fraction_bits - 1);
  return precision;
}

}  // namespace lastbit::internal::sdpa
