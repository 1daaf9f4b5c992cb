#pragma once

#include <string>

namespace lastbit::internal {

/// Throws the error that `save` would give for this destination, so that it comes before a long computation.
void require_savable(const std::string& destination);

}  // namespace lastbit::internal
