// Vector conversions between signed floats within the range and precision of f32. Tests hold them equal to
// encode().
#pragma once

#include <cstddef>
#include <cstdint>

#include "lastbit/rounding.hpp"

namespace lastbit::internal {

struct VectorCast {
  Format from{};  ///< f32, f16 or bf16.
  Format to{};
  Rounding round = Rounding::nearest_even;
  // What a finite value beyond the range becomes.
  std::uint32_t positive_overflow = 0;
  std::uint32_t negative_overflow = 0;
};

/// Every vector width divides it.
inline constexpr std::int64_t cast_kernel_step = 64;

/// Needs the default floating-point state. Converts `count` elements, a multiple of `cast_kernel_step`, at
/// any alignment. Returns whether some were infinite or NaN: what it wrote for those means nothing.
using CastKernel = bool (*)(const VectorCast& cast, const std::byte* input, std::byte* output,
                            std::int64_t count);

/// For the best instruction set that this processor has; null if there is none for this conversion.
[[nodiscard]] CastKernel best_cast_kernel(const VectorCast& cast);

}  // namespace lastbit::internal
