#pragma once

#include "recording/model.hpp"

namespace lastbit::internal {

/// For tiles of a sparse instruction as the capture runner stores them: the stored half of A, B transposed,
/// and each lane's metadata register.
[[nodiscard]] CaseModel sparse_model(const Recording& recording);

}  // namespace lastbit::internal
