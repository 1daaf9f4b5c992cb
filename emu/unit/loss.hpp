// What a unit can lose, for error bounds.
#pragma once

#include "unit/unit.hpp"

namespace lastbit::internal {

/// All zero for an integer unit.
struct Losses {
  /// For each term of a step, as a share of the step's largest, in which a subnormal factor or scale counts
  /// as the smallest normal number. On RDNA3 even a zero term loses this.
  double term = 0;
  double result = 0;  ///< As a share of each result that it rounds.
  /// A subnormal operand, product, partial sum or accumulator may count as zero.
  bool flushes_subnormals = false;
};

[[nodiscard]] Losses losses_of(const Instruction& instruction);

}  // namespace lastbit::internal
