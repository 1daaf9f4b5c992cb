// What each profile changes in an elementwise operation, and how we know.
#pragma once

#include "lastbit/profile.hpp"
#include "ops/element.hpp"

namespace lastbit::internal {

/// Sets the rule's NaN results, shifts, division and flushing to the vendor's.
void apply_profile(const Profile& profile, ElementRule& rule);

/// Whether the vendor widens this rule's operands to f32, computes there, and narrows with its own cast.
[[nodiscard]] bool computes_in_f32(const Profile& profile, const ElementRule& rule);

/// For this very operation, format and modifiers.
[[nodiscard]] Evidence op_evidence(const Profile& profile, const ElementRule& rule);

}  // namespace lastbit::internal
