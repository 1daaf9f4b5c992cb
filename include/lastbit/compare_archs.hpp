// How one product differs between two GPUs.
#pragma once

#include "lastbit/gemm.hpp"
#include "lastbit/report.hpp"

namespace lastbit {

/// The report's `golden` is `gemm(a, b, first)`, and its `got` is `gemm(a, b, second)`. Both are right for
/// their own GPU, so the verdict is `exact` or `plausible`.
[[nodiscard]] Report compare_archs(const Tensor& a, const Tensor& b, const GemmOptions& first,
                                   const GemmOptions& second);

}  // namespace lastbit
