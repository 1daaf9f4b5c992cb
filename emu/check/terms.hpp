#pragma once

#include <vector>

#include "kernel/problem.hpp"

namespace lastbit::internal {

/// What one element of a GEMM sums.
struct Terms {
  std::vector<Number> a{};
  std::vector<Number> b{};
  std::uint64_t c = 0;  ///< An accumulator code.
};

/// `index` is flat, in the result.
[[nodiscard]] Terms terms_of(const Problem& problem, std::int64_t index);

}  // namespace lastbit::internal
