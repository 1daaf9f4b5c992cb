// A quantised tensor as an operand of a product.
#pragma once

#include "lastbit/gemm.hpp"
#include "lastbit/quantize.hpp"

namespace lastbit::internal {

/// In the scheme's own format.
[[nodiscard]] Tensor elements_of(const Quantized& operand);

/// Sets the scales of each operand that is given, and multiplies alpha by NVFP4's second scales. The
/// transposes must already be set. Throws InputError for a scheme that no unit multiplies.
void take_scales(GemmOptions& options, const std::optional<Quantized>& a, const std::optional<Quantized>& b);

}  // namespace lastbit::internal
