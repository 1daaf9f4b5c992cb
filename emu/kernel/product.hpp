#pragma once

#include <optional>

#include "kernel/problem.hpp"

namespace lastbit::internal {

/// The operands of a GEMM, or of a convolution.
struct Product {
  Tensor a{};
  Tensor b{};
  std::optional<Convolution> convolution{};

  [[nodiscard]] Problem problem(const GemmOptions& options) const {
    return convolution ? make_problem(a, b, *convolution, options) : make_problem(a, b, options);
  }
  [[nodiscard]] Tensor result(const GemmOptions& options) const {
    return convolution ? conv(a, b, *convolution, options) : gemm(a, b, options);
  }
};

}  // namespace lastbit::internal
