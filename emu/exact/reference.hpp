#pragma once

#include <vector>

#include "tensor/matrix.hpp"

namespace lastbit::internal {

/// A float64 product of two matrices. Its order of summation follows the processor, so it serves bounds
/// alone.
struct Reference {
  struct Scaling {
    Matrix a{};              ///< [rows,blocks]
    Matrix b{};              ///< [blocks,columns]
    std::int64_t block = 0;  ///< The terms that share a scale; 0 without scales.
    /// A subnormal operand weighs this many times the smallest normal one.
    double subnormal_weight = 1;
  };

  Reference(std::int64_t rows, std::int64_t columns);

  void add_product(const Matrix& a, const Matrix& b, const Scaling& scaling);

  std::int64_t pitch;
  std::vector<double> sums;     ///< Each is within (K + 4) * 2^-52 of its weight from the true value.
  std::vector<double> weights;  ///< The same product of the operands' weight_of(), or a little more.
};

/// c += a * b, where a is [rows][depth], and b and c have rows of `pitch`. The rows come in fours, and the
/// pitch is a multiple of 16.
void multiply_add_float64(const double* a, const double* b, double* c, std::int64_t rows, std::int64_t depth,
                          std::int64_t pitch);

}  // namespace lastbit::internal
