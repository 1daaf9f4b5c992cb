// The reduction over k for one block of the output, by either path.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "tensor/matrix.hpp"
#include "unit/unit.hpp"

namespace lastbit::internal {

/// Runs the chain of a [rows,K] times b [K,columns] on `accumulators`, which are row-major codes.
/// It owns scratch memory, so each thread makes its own.
using Reducer = std::function<void(const Matrix& a, const Matrix& b, std::span<std::uint32_t> accumulators)>;

[[nodiscard]] Reducer plain_reducer(const Instruction& instruction);

/// Needs the default floating-point state. On a processor without vector kernels it is the plain one.
[[nodiscard]] Reducer tuned_reducer(const Instruction& instruction);

}  // namespace lastbit::internal
