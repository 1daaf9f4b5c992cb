// The operands of a product and their scales, which one file of `lastbit quantize` may hold together.
#pragma once

#include "tensor_argument.hpp"

namespace lastbit::cli {

struct ScaledOperand {
  Tensor elements{};
  std::optional<Tensor> scales{};
  float tensor_scale = 1;
  bool scales_lie_as_elements = false;
};

/// `name` is for messages. A scale may be a number, which is kept as f64.
[[nodiscard]] ScaledOperand load_operand(const TensorArgument& operand, const std::optional<Format>& format,
                                         const TensorArgument& scale,
                                         const std::optional<Format>& scale_format, std::string_view name);

}  // namespace lastbit::cli
