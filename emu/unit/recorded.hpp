#pragma once

#include <string>
#include <string_view>

namespace lastbit::internal {

/// Whose recordings of this very unit the model reproduces; empty if there are none.
[[nodiscard]] std::string recordings_of(std::string_view unit_name);

}  // namespace lastbit::internal
