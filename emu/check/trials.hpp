#pragma once

#include "check/terms.hpp"
#include "diagnose/request.hpp"

namespace lastbit::internal {

/// Sums one element again in other orders, and returns a wide margin over the errors that they leave.
/// The proven bound must allow for orders chosen to suit each element's data; a kernel has one for all.
/// The trials end as soon as they allow `error`.
[[nodiscard]] double allowance_by_trial(const Problem& problem, const diagnose::Latitude& latitude,
                                        const Terms& terms, double error);

}  // namespace lastbit::internal
