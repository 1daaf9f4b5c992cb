#pragma once

#include <string>

#include "lastbit/report.hpp"

namespace lastbit::internal {

/// The sentence for a product that differs from the golden output.
[[nodiscard]] std::string reason_of(const Report::Bounds& bounds);

/// Sets `worst` from the suspects and the farthest elements of the report's details.
void list_worst(Report& report);

}  // namespace lastbit::internal
