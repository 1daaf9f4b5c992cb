#pragma once

#include <string>
#include <utility>
#include <vector>

#include "lastbit/tensor.hpp"

namespace lastbit::internal {

/// Throws the error that `save` would give for this destination, so that it comes before a long computation.
void require_savable(const std::string& destination);

/// The file that a destination names, without any key.
[[nodiscard]] std::string destination_path(const std::string& destination);

/// `save` for several destinations, of which all are written or none.
void save_together(const std::vector<std::pair<std::string, Tensor>>& tensors);

}  // namespace lastbit::internal
