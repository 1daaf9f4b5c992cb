#pragma once

#include "case/recording.hpp"
#include "lastbit/gemm.hpp"

namespace lastbit::internal {

/// Sets the kernel and schedule that the recorded algorithm stands for. `options` has its output format.
/// Throws InputError if the order of that algorithm is not known.
void follow_cublaslt(const Recording::Provenance& provenance, bool fast_accumulation, GemmOptions& options);

}  // namespace lastbit::internal
