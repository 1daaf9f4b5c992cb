// A few elements of a failed check, with all that it takes to judge them again.
#pragma once

#include <string>

#include "check/check_product.hpp"

namespace lastbit::internal {

/// Writes the elements around the report's worst as safetensors, and returns the `check gemm` that judges
/// them. A convolution becomes the GEMM of the same terms.
[[nodiscard]] std::string write_reproducer(const std::string& path, const Product& product,
                                           GemmOptions options, const Tensor& got,
                                           const Judgement& judgement);

}  // namespace lastbit::internal
