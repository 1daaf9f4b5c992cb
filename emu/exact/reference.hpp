#pragma once

#include <vector>

#include "tensor/matrix.hpp"

namespace lastbit::internal {

/// A float64 product of two matrices. Its order of summation follows the processor, so it serves bounds
/// alone.
struct Reference {
  std::int64_t pitch = 0;
  std::vector<double> sums{};     ///< Each is within K * 2^-52 of its weight from the true value.
  std::vector<double> weights{};  ///< The same product, of the operands' weight_of().
};

[[nodiscard]] Reference reference_product(const Matrix& a, const Matrix& b);

}  // namespace lastbit::internal
