#pragma once

#include <cstdint>

#include "lastbit/tensor.hpp"

namespace lastbit::internal {

/// Seeded values of mean 0 and deviation 1, close to normal, rounded to the format. Made with integers alone,
/// so they are the same on every machine.
[[nodiscard]] Tensor normal_tensor(const Format& format, const Shape& shape, std::uint64_t seed);

}  // namespace lastbit::internal
