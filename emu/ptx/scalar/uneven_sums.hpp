// A butterfly reduction should leave one sum in all its lanes, and Triton lets them all store it to one
// address. But a compiler may fuse each lane's own product into the first addition, and the sums then differ
// by a rounding. So do those of a rule that is not symmetric, such as Welford's. That is no fault of the
// kernel's author.
#pragma once

#include <optional>

#include "ptx/run/machine.hpp"

namespace lastbit::ptx {

/// If the running store's value comes from such a reduction, which both lanes took part in: what its bits
/// depend on.
[[nodiscard]] std::optional<Dependence::Cause> uneven_sum_cause(const Warp& warp, int lane, int other);

}  // namespace lastbit::ptx
