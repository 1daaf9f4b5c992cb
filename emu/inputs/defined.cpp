#include "inputs/defined.hpp"

#include "inputs/patterns.hpp"

namespace lastbit::internal {

bool has_result(const ElementwiseModel& model, const Tensors& operands) {
  try {
    (void)model(operands);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

void avoid_undefined(const ElementwiseModel& model, Tensors operands) {
  if (has_result(model, operands)) return;
  const std::int64_t count = operands[0].size();
  if (count <= 1) {
    for (Tensor& operand : operands) operand.set_bits(0, one_code(operand.format()));
    (void)model(operands);
    return;
  }
  for (const auto& [first, length] :
       {std::pair(std::int64_t{0}, count / 2), {count / 2, count - count / 2}}) {
    Tensors half;
    for (const Tensor& operand : operands) half.push_back(operand.slice(0, first, length));
    avoid_undefined(model, half);
  }
}

}  // namespace lastbit::internal
