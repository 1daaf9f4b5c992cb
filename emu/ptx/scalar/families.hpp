// The families of instructions that are neither matrix instructions nor bulk copies.
#pragma once

#include "ptx/decoder.hpp"

namespace lastbit::ptx {

bool decode_move(Decoder& d);
bool decode_comparison(Decoder& d);
bool decode_stochastic(Decoder& d);
bool decode_conversion(Decoder& d);
bool decode_approximate(Decoder& d);
bool decode_float(Decoder& d);
bool decode_integer(Decoder& d);
bool decode_bits(Decoder& d);
bool decode_video(Decoder& d);
bool decode_load_store(Decoder& d);
bool decode_atomic(Decoder& d);
bool decode_call_or_return(Decoder& d);
bool decode_control(Decoder& d);
bool decode_collective(Decoder& d);
bool decode_barrier(Decoder& d);
bool decode_async(Decoder& d);

}  // namespace lastbit::ptx
