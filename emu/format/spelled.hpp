// Formats whose name is their definition: P3109's, integers of any width, and users' own floats.
#pragma once

#include <optional>
#include <string_view>

#include "lastbit/format.hpp"

namespace lastbit::internal {

/// Nothing if the lower-case `name` has none of those shapes. Throws InputError if it has, but breaks a
/// limit.
[[nodiscard]] std::optional<Format> spelled_format(std::string_view name);

/// Throws InputError unless decode() and encode() are defined for this row, which a user may have filled in.
void require_valid(const Format& format);

}  // namespace lastbit::internal
