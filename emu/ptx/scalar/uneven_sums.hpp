// A butterfly reduction should leave one sum in all its lanes, and Triton lets them all store it to one
// address. But a compiler may fuse each lane's own product into the first addition, and the sums then differ
// by a rounding. That is no fault of the kernel's author.
#pragma once

#include "ptx/run/machine.hpp"

namespace lastbit::ptx {

/// Whether the running store's value comes from such a reduction, which both lanes took part in.
[[nodiscard]] bool stores_uneven_sum(const Warp& warp, int lane, int other);

}  // namespace lastbit::ptx
