#pragma once

#include "ops/cast_rule.hpp"

namespace lastbit::internal {

/// Gives the rule the defaults, the edge cases and the evidence of `options.like`. The other options say
/// which of the vendor's converters is meant. Throws InputError for a format that the vendor does not have.
void apply_profile(CastRule& rule, const CastOptions& options);

}  // namespace lastbit::internal
