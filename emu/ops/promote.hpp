// The format in which each library computes with operands of unlike formats.
#pragma once

#include <vector>

#include "lastbit/op.hpp"
#include "ops/operation.hpp"

namespace lastbit::internal {

struct Promoted {
  Format format{};
  bool saturates = false;
  /// The second operand is a scalar that goes to f32, not to `format`; the f32 result is then narrowed.
  bool wide_scalar = false;
};

/// Throws InputError where the rule has no answer.
[[nodiscard]] Promoted promote(Promotion rule, const Operation& operation,
                               const std::vector<Tensor>& operands);

}  // namespace lastbit::internal
