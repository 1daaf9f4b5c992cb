#pragma once

#include "check/judge.hpp"
#include "kernel/product.hpp"

namespace lastbit::internal {

/// check_gemm() or check_conv().
[[nodiscard]] Judgement check_product(const Product& product, const Tensor& got, GemmOptions options,
                                      const CheckOptions& check);

}  // namespace lastbit::internal
