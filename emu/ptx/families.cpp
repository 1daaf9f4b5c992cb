#include "ptx/scalar/families.hpp"
#include "ptx/decoder.hpp"
#include "ptx/linker.hpp"
#include "ptx/matrix/families.hpp"
#include "ptx/tma/families.hpp"

namespace lastbit::ptx {

void decode_instruction(Decoder& decoder) {
  // clang-format off
  static constexpr Family families[] = {
      tma::decode_bulk,
      tma::decode_tensormap,
      matrix::decode_matrix_move,
      matrix::decode_mma,
      matrix::decode_wmma,
      matrix::decode_wgmma,
      matrix::decode_tensor_memory,
      matrix::decode_tcgen05,
      decode_move,
      decode_comparison,
      decode_stochastic, decode_conversion,
      decode_approximate,
      decode_float,
      decode_integer,
      decode_bits,
      decode_load_store,
      decode_atomic,
      decode_call_or_return,
      decode_control,
      decode_collective,
      decode_barrier,
      decode_async,
      decode_video,
  };
  // clang-format on
  for (const Family family : families) {
    if (family(decoder)) return;
  }
  fail("the instruction is unknown or not supported");
}

}  // namespace lastbit::ptx
