// Conversion of whole tensors.
#pragma once

#include "lastbit/rounding.hpp"
#include "lastbit/tensor.hpp"

namespace lastbit {

struct CastOptions {
  Rounding round = Rounding::nearest_even;
  Overflow overflow = Overflow::nonfinite;
};

/// Rounds each element once, from one float format to another. Every NaN becomes `nan_code(to)`.
[[nodiscard]] Tensor cast(const Tensor& input, const Format& to, const CastOptions& options = {});

}  // namespace lastbit
