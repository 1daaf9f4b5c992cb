#include "../../examples/kernels/gemm.cu"
#include "bench.hpp"
#include "inputs/generate.hpp"
#include "lastbit/gemm.hpp"

namespace lastbit::bench {

void add_lanes_benchmarks() {
  constexpr int side = 256;
  const auto operand = [](std::uint64_t seed) {
    return internal::normal_tensor(formats::bf16, {side, side}, seed);
  };
  const auto example = [operand]() -> Work {
    return [a = operand(1), b = operand(2), d = std::vector<float>(std::size_t{side} * side)]() mutable {
      constexpr unsigned tiles = examples::tiles_in(side) * examples::tiles_in(side);
      launch(examples::gemm_bf16, {.arch = "sm90", .grid = tiles, .block = examples::tile_threads},
             {side, side, side}, reinterpret_cast<const std::uint16_t*>(a.data()),
             reinterpret_cast<const std::uint16_t*>(b.data()), nullptr, d.data());
    };
  };
  const auto plain = [operand]() -> Work {
    return [a = operand(1), b = operand(2)] {
      (void)gemm(
          a, b,
          {.arch = "sm90", .instruction = "mma", .transpose_b = true, .threads = 1, .path = Path::plain});
    };
  };
  add_ratio("lanes/plain: 256-cube", example, plain);
}

}  // namespace lastbit::bench
