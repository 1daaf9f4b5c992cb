// The faults with which a cast or an operation can be rerun. Each list has its likeliest first.
#pragma once

#include "diagnose/elementwise/computation.hpp"
#include "ops/cast_rule.hpp"

namespace lastbit::internal::diagnose::elementwise {

// Other modes, policies and profiles.
[[nodiscard]] Changes cast_settings(const Format& from, const Format& to, const CastRule& rule);
[[nodiscard]] Changes op_settings(const ElementRule& rule);

/// What may have run in place of an approximate instruction.
[[nodiscard]] Changes other_forms(const OpPlan& plan);
/// A likely cause, if the output is about as near to the true function as the instruction's own results.
[[nodiscard]] std::optional<Report::Cause> other_approximation(const OpPlan& plan, const Tensor& got,
                                                               const Tensor& golden);

/// Other formats on the way from the inputs to the result, and operands that take a wrong part.
[[nodiscard]] Changes detours(const Computation& computation);

/// A step after the computation, on the value of each result.
[[nodiscard]] std::function<void(Recipe&)> on_results(std::function<double(double)> change);

}  // namespace lastbit::internal::diagnose::elementwise
