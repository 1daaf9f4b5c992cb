// The instructions of the matrix units, and those that feed them.
#pragma once

#include "ptx/decoder.hpp"

namespace lastbit::ptx::matrix {

/// `ldmatrix`, `stmatrix` and `movmatrix`.
bool decode_matrix_move(Decoder& decoder);
bool decode_mma(Decoder& decoder);
bool decode_wmma(Decoder& decoder);
bool decode_wgmma(Decoder& decoder);
/// `tcgen05`, but for `mma`, `cp` and `commit`, which the next has.
bool decode_tensor_memory(Decoder& decoder);
bool decode_tcgen05(Decoder& decoder);

}  // namespace lastbit::ptx::matrix
