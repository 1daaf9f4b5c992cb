// A recorded launch of a kernel, which the executor runs from the PTX in the recording.
#pragma once

#include "recording/model.hpp"

namespace lastbit::internal {

/// Its `compute` throws KernelError if the executor finds a fault.
[[nodiscard]] CaseModel launch_model(const Recording& recording, int threads);

}  // namespace lastbit::internal
