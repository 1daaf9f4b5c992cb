#pragma once

#include "recording/model.hpp"

namespace lastbit::internal {

/// As model_of, for a case whose tensors are [call, lane, register].
[[nodiscard]] CaseModel register_model(const Recording& recording);

}  // namespace lastbit::internal
