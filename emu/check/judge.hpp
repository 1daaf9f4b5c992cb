#pragma once

#include "diagnose/inquiry.hpp"
#include "lastbit/check.hpp"

namespace lastbit::internal {

/// Judges the inquiry's output, which has at least one element.
/// The indices in the report are those of the whole result.
[[nodiscard]] Report judge(diagnose::Inquiry inquiry, const CheckOptions& check);

}  // namespace lastbit::internal
