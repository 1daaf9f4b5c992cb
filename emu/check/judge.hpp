#pragma once

#include "kernel/problem.hpp"
#include "lastbit/check.hpp"

namespace lastbit::internal {

/// Judges `got`, which is [batch,M,N] in the problem's output format, and has at least one element.
/// The indices in the report are those of the whole result.
[[nodiscard]] Report judge(const Problem& problem, const Tensor& got, const GemmOptions& options,
                           const CheckOptions& check);

}  // namespace lastbit::internal
