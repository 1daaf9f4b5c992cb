#pragma once

#include "lastbit/gemm.hpp"
#include "recording/recording.hpp"

namespace lastbit::internal {

/// Sets the kernel and schedule that the recorded algorithm stands for. `options` has its architecture and
/// output format. Throws InputError if the order of that algorithm is not known.
void follow_cublaslt(const Recording& recording, bool fast_accumulation, GemmOptions& options);

/// Sets only the split and its merge, which the library states for every algorithm.
void follow_cublaslt_split(const Recording& recording, GemmOptions& options);

}  // namespace lastbit::internal
