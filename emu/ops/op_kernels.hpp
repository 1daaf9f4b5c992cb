// Vector loops for the commonest operations.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "ops/element.hpp"

namespace lastbit::internal {

/// Those beyond the arity repeat the first.
using OperandBytes = std::array<const std::byte*, 3>;

/// Computes `count` consecutive elements, which must be a multiple of `op_kernel_step`. No pointer need be
/// aligned, and `d` may be an operand. Needs the default floating-point state.
using OpKernel = std::function<void(const OperandBytes& operands, std::byte* d, std::int64_t count)>;

inline constexpr std::int64_t op_kernel_step = 64;

/// A loop that gives the bits of float_element() under this rule; null if there is none.
[[nodiscard]] OpKernel find_op_kernel(const ElementRule& rule);

}  // namespace lastbit::internal
