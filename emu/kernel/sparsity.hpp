#pragma once

#include "kernel/problem.hpp"

namespace lastbit::internal {

/// Throws InputError, naming the place, if the instruction is sparse and cannot store the problem's A.
void require_storable(const Problem& problem);

}  // namespace lastbit::internal
