// Vector loops for the commonest operations.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/element.hpp"

namespace lastbit::internal {

/// Computes `count` consecutive elements, which must be a multiple of `op_kernel_step`. No pointer need be
/// aligned, and `d` may be `a` or `b`. Needs the default floating-point state.
using OpKernel = void (*)(const std::byte* a, const std::byte* b, std::byte* d, std::int64_t count);

inline constexpr std::int64_t op_kernel_step = 64;

/// A loop that gives the bits of float_element() under this rule; null if there is none.
[[nodiscard]] OpKernel find_op_kernel(const ElementRule& rule);

}  // namespace lastbit::internal
