// The instructions of the Tensor Memory Accelerator.
#pragma once

#include "ptx/decoder.hpp"

namespace lastbit::ptx::tma {

/// `cp.async.bulk` and `cp.reduce.async.bulk`, with or without a tensor map.
bool decode_bulk(Decoder& decoder);
bool decode_tensormap(Decoder& decoder);

}  // namespace lastbit::ptx::tma
