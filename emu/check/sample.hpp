#pragma once

#include "kernel/problem.hpp"

namespace lastbit::internal {

/// Rows and columns that cross in at least `count` elements, in every batch. They include the first and the
/// last, and one of every 64, so no tile of that size or more is missed.
[[nodiscard]] Selection draw_sample(const Problem& problem, std::int64_t count, std::uint64_t seed);

}  // namespace lastbit::internal
