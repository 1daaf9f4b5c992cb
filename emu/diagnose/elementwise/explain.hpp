// The order in which the wrong elements of a cast or an operation are read.
#pragma once

#include "diagnose/elementwise/changes.hpp"
#include "diagnose/elementwise/residual.hpp"

namespace lastbit::internal::diagnose::elementwise {

/// For a residual with wrong elements. `settings` are tried before the detours.
[[nodiscard]] Findings explain(const Residual& residual, const Changes& settings, Budget& budget);

/// What the search for misplaced elements may spend on a tensor of this size.
[[nodiscard]] Budget budget_for(std::int64_t elements);

}  // namespace lastbit::internal::diagnose::elementwise
