#pragma once

#include "diagnose/request.hpp"
#include "lastbit/check.hpp"

namespace lastbit::internal {

/// Judges the request's output, which has at least one element.
/// The indices in the report are those of the whole result.
[[nodiscard]] Report judge(diagnose::CheckRequest request, const CheckOptions& check);

}  // namespace lastbit::internal
