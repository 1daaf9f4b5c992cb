#include "options/quantized_operands.hpp"

#include "ops/scheme.hpp"
#include "support/fail.hpp"
#include "tensor/interpret.hpp"

namespace lastbit::internal {

Tensor elements_of(const Quantized& operand) {
  return interpret(operand.elements, parse_scheme(operand.scheme).element);
}

void take_scales(GemmOptions& options, const std::optional<Quantized>& a, const std::optional<Quantized>& b) {
  float second_scales = 1;
  const auto take = [&](const Quantized& operand, std::string_view name, bool transposed) {
    const Scheme scheme = parse_scheme(operand.scheme);
    if (scheme.element_exponent != 0)
      fail("no unit multiplies {}; dequantize {} first", operand.scheme, name);
    // The scales lie as the elements do.
    if (transposed) options.transpose_scales = options.transpose_scales.value_or(true);
    second_scales *= operand.tensor_scale.value_or(1);
    return interpret(operand.scales, scheme.scale);
  };
  if (a) options.scale_a = take(*a, "A", options.transpose_a);
  if (b) options.scale_b = take(*b, "B", options.transpose_b);
  if (second_scales != 1) options.alpha = options.alpha.value_or(1) * second_scales;
}

}  // namespace lastbit::internal
