#pragma once

#include "lastbit/report.hpp"

namespace lastbit::internal {

/// Sets `worst` from the suspects and the farthest elements of the report's details.
void list_worst(Report& report);

}  // namespace lastbit::internal
