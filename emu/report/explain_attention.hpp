#pragma once

#include <string>

#include "lastbit/attention.hpp"

namespace lastbit::internal::sdpa {

struct ExplainedElement {
  std::string text{};
  Tensor element{};
  double true_value = 0;
};

/// One element of the output, block by block. `at` has an index for each of its axes.
[[nodiscard]] ExplainedElement explain(const Tensor& q, const Tensor& k, const Tensor& v,
                                       AttentionOptions options, const Shape& at);

}  // namespace lastbit::internal::sdpa
