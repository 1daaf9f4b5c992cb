// The tuned path of a function: an estimate in f64, and MPFR only where that does not settle the rounding.
#pragma once

#include "exact/estimate.hpp"
#include "ops/op_kernels.hpp"

namespace lastbit::internal {

/// Null if the rule's function or format has none.
[[nodiscard]] Estimator estimator_for(const ElementRule& rule);

/// The bits of float_element(). Needs the default floating-point state.
[[nodiscard]] std::uint64_t estimated_element(Estimator estimator, const ElementRule& rule,
                                              const ElementCodes& codes);

/// The same for f32 without modifiers, in any mode; otherwise null.
[[nodiscard]] OpKernel estimating_kernel(const ElementRule& rule);

}  // namespace lastbit::internal
