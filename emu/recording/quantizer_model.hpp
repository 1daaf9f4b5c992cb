#pragma once

#include "recording/model.hpp"

namespace lastbit::internal {

/// A library's e4m3 quantiser as PyTorch's CUDA operators compute it, with one scale for each row.
[[nodiscard]] CaseModel quantizer_model(const Recording& recording);

}  // namespace lastbit::internal
