// What gemm.cu and conv.cu share: one block's tile of a matrix product, staged in shared memory. Each element
// is one chain of a matrix instruction over ascending k, the last padded with zeros.
#pragma once

#include <cstdint>
#include <lastbit/lanes.hpp>

namespace lastbit::examples {

// Four warps make a tile of 32 by 32.
inline constexpr int tile_side = 32;
inline constexpr int tile_threads = 128;

__host__ __device__ constexpr int tiles_in(int extent) { return (extent + tile_side - 1) / tile_side; }

// A step is the bits of one element, an instruction's K, and that instruction.
#define DEFINE_STEP(Name, WordType, k, spelling)               \
  struct Name {                                                \
    using Word = WordType;                                     \
    static constexpr int depth = k;                            \
    template <typename A, typename B>                          \
    static __device__ void run(float (&sums)[4], A& a, B& b) { \
      ptx::mma<spelling>(sums, a, b, sums);                    \
    }                                                          \
  }
DEFINE_STEP(F16Step, std::uint16_t, 8, "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32");
DEFINE_STEP(Bf16Step, std::uint16_t, 16, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32");
DEFINE_STEP(Tf32Step, std::uint32_t, 8, "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32");
DEFINE_STEP(E4m3Step, std::uint8_t, 32, "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32");
#undef DEFINE_STEP

/// A slice along k of the tile's rows of A, or of its columns of B.
template <typename Word>
struct Stage {
  static constexpr int piece = 16 / sizeof(Word);  // ldmatrix reads rows of 16 bytes, whatever they hold.
  static constexpr int depth = 4 * piece;

  // The extra piece spreads the rows over the memory's banks.
  alignas(16) Word words[tile_side][depth + piece];

  /// All threads of the block. Whatever lies beyond `lines` or `end_k` is zero.
  template <typename Element>
  __device__ void fill(int lines, int first_k, int end_k, const Element& element) {
    for (int i = static_cast<int>(threadIdx.x); i < tile_side * depth; i += tile_threads) {
      const int line = i / depth;
      const int k = first_k + i % depth;
      words[line][i % depth] = line < lines && k < end_k ? element(line, k) : Word{0};
    }
  }
};

/// One warp's 16 by 8 product, from the stages' lines `row` and `column` on.
template <typename Step, typename Word>
__device__ void multiply_step(float (&sums)[4], const Stage<Word>& a, const Stage<Word>& b, int row,
                              int column, int k) {
  constexpr int piece = Stage<Word>::piece;
  constexpr int pieces = Step::depth / piece;
  const int lane = static_cast<int>(threadIdx.x) % 32;
  // Lanes 8j to 8j + 7 point to the rows of the matrix that goes into register j.
  const Word* a_row = &a.words[row + lane % 16][k + lane / 16 % pieces * piece];
  const Word* b_row = &b.words[column + lane % 8][k + lane / 8 % pieces * piece];
  std::uint32_t a_registers[2 * pieces];
  std::uint32_t b_registers[pieces];
  if constexpr (pieces == 2) {
    ptx::ldmatrix<"ldmatrix.sync.aligned.m8n8.x4.shared.b16">(a_registers, a_row);
    ptx::ldmatrix<"ldmatrix.sync.aligned.m8n8.x2.shared.b16">(b_registers, b_row);
  } else {
    ptx::ldmatrix<"ldmatrix.sync.aligned.m8n8.x2.shared.b16">(a_registers, a_row);
    ptx::ldmatrix<"ldmatrix.sync.aligned.m8n8.x1.shared.b16">(b_registers, b_row);
  }
  Step::run(sums, a_registers, b_registers);
}

/// D [rows, columns] = `a(row, k)` times `b(column, k)`, summed over k onto `acc_init`, which may be null.
/// Launch `tile_threads` threads for each of the `tiles_in(rows) * tiles_in(columns)` tiles.
template <typename Step, typename A, typename B>
__device__ void multiply_tile(int rows, int columns, int depth, const A& a, const B& b, const float* acc_init,
                              float* d) {  // NOLINT(readability-non-const-parameter): a lambda writes to it.
  using Staged = Stage<typename Step::Word>;
  __shared__ Staged a_stage;
  __shared__ Staged b_stage;

  const int top = static_cast<int>(blockIdx.x) / tiles_in(columns) * tile_side;
  const int left = static_cast<int>(blockIdx.x) % tiles_in(columns) * tile_side;
  const int lane = static_cast<int>(threadIdx.x) % 32;
  const int warp = static_cast<int>(threadIdx.x) / 32;
  const int warp_row = warp / 2 * 16;
  const int warp_column = warp % 2 * 16;

  float sums[2][4]{};
  const auto for_each_sum = [&](const auto& visit) {
    for (int i = 0; i < 8; ++i) {
      const int row = top + warp_row + lane / 4 + i / 2 % 2 * 8;
      const int column = left + warp_column + i / 4 * 8 + lane % 4 * 2 + i % 2;
      if (row < rows && column < columns) visit(sums[i / 4][i % 4], row * columns + column);
    }
  };

  if (acc_init != nullptr) for_each_sum([&](float& sum, int index) { sum = acc_init[index]; });
  for (int first_k = 0; first_k < depth; first_k += Staged::depth) {
    a_stage.fill(rows - top, first_k, depth, [&](int line, int k) { return a(top + line, k); });
    b_stage.fill(columns - left, first_k, depth, [&](int line, int k) { return b(left + line, k); });
    __syncthreads();
    for (int k = 0; k < Staged::depth && first_k + k < depth; k += Step::depth) {
      multiply_step<Step>(sums[0], a_stage, b_stage, warp_row, warp_column, k);
      multiply_step<Step>(sums[1], a_stage, b_stage, warp_row, warp_column + 8, k);
    }
    __syncthreads();
  }
  for_each_sum([&](float sum, int index) { d[index] = sum; });
}

}  // namespace lastbit::examples
