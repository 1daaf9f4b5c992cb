#pragma once

#include <functional>
#include <vector>

#include "lastbit/tensor.hpp"

namespace lastbit::internal {

using Tensors = std::vector<Tensor>;
using ElementwiseModel = std::function<Tensor(const Tensors&)>;

[[nodiscard]] bool has_result(const ElementwiseModel& model, const Tensors& operands);

/// Puts 1 in every operand wherever the model has no result, as for an integer division by zero. The operands
/// are vectors of one length. Throws the model's InputError if it has none for those either.
void avoid_undefined(const ElementwiseModel& model, Tensors operands);

}  // namespace lastbit::internal
