// A GEMM and a convolution whose order of summation is plain to see: each element is one chain of a matrix
// instruction over ascending k, the last padded with zeros. One warp computes a tile of 16 by 8.
// This is ordinary C++ too, so that a test can run it on a CPU.
#pragma once

#include <cstdint>

#ifndef __CUDACC__
#define LASTBIT_DEVICE
#else
#define LASTBIT_DEVICE __device__
#endif

namespace lastbit::capture {

struct GemmSizes {
  int m, n, k;
};

/// A [m, k] times B, which is given as [n, k].
template <typename Word>
struct GemmOperands {
  GemmSizes sizes;
  const Word* a_elements;
  const Word* b_elements;

  [[nodiscard]] LASTBIT_DEVICE int rows() const { return sizes.m; }
  [[nodiscard]] LASTBIT_DEVICE int columns() const { return sizes.n; }
  [[nodiscard]] LASTBIT_DEVICE int depth() const { return sizes.k; }
  [[nodiscard]] LASTBIT_DEVICE Word a(int row, int k) const { return a_elements[row * depth() + k]; }
  [[nodiscard]] LASTBIT_DEVICE Word b(int column, int k) const { return b_elements[column * depth() + k]; }
};

/// X is [n, h, w, c], W is [k, r, s, c] and Y is [n, p, q, k].
struct ConvSizes {
  int n, h, w, c, k, r, s, p, q;
  int stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w;
};

/// An implicit GEMM: a row is a pixel of Y, a column is a filter, and k counts c fastest, then s, then r.
template <typename Word>
struct ConvOperands {
  ConvSizes sizes;
  const Word* x;
  const Word* filters;

  [[nodiscard]] LASTBIT_DEVICE int rows() const { return sizes.n * sizes.p * sizes.q; }
  [[nodiscard]] LASTBIT_DEVICE int columns() const { return sizes.k; }
  [[nodiscard]] LASTBIT_DEVICE int depth() const { return sizes.r * sizes.s * sizes.c; }
  [[nodiscard]] LASTBIT_DEVICE Word a(int row, int k) const {
    const int image = row / (sizes.p * sizes.q);
    const int tap = k / sizes.c;
    const int h = row / sizes.q % sizes.p * sizes.stride_h - sizes.pad_h + tap / sizes.s * sizes.dilation_h;
    const int w = row % sizes.q * sizes.stride_w - sizes.pad_w + tap % sizes.s * sizes.dilation_w;
    if (h < 0 || h >= sizes.h || w < 0 || w >= sizes.w) return 0;
    return x[((image * sizes.h + h) * sizes.w + w) * sizes.c + k % sizes.c];
  }
  [[nodiscard]] LASTBIT_DEVICE Word b(int column, int k) const { return filters[column * depth() + k]; }
};

// NOLINTBEGIN(modernize-avoid-c-arrays): device code cannot index a std::array.

/// One lane's operands. The shapes of smaller K use the first two registers of A and the first of B.
struct Registers {
  std::uint32_t a[4];
  std::uint32_t b[2];
  float accumulator[4];
};

/// `Mma` has the element type `Word`, the instruction's `depth`, and a call that runs it on `Registers`.
template <typename Mma, typename Operands>
// NOLINTNEXTLINE(readability-non-const-parameter): it misses the write to `d` in a template.
LASTBIT_DEVICE void compute_tile(const Mma& mma, const Operands& operands, const float* acc_init, float* d,
                                 int tile, int lane) {
  constexpr int word_bits = 8 * sizeof(typename Mma::Word);
  constexpr int per_register = 32 / word_bits;
  constexpr int b_registers = Mma::depth / (4 * per_register);
  const int tiles_across = (operands.columns() + 7) / 8;
  const int top = 16 * (tile / tiles_across);
  const int left = 8 * (tile % tiles_across);
  const int group = lane / 4;
  const int member = lane % 4;

  // Where accumulator i lies in D; -1 if it is beyond the edge.
  const auto place = [&](int i) {
    const int row = top + group + 8 * (i / 2);
    const int column = left + 2 * member + i % 2;
    return row < operands.rows() && column < operands.columns() ? row * operands.columns() + column : -1;
  };
  // A register holds consecutive k, the lowest in its lowest bits.
  const auto pack = [&](bool inside, int first_k, const auto& element) {
    std::uint32_t word = 0;
    for (int i = 0; i < per_register; ++i) {
      if (inside && first_k + i < operands.depth())
        word |= std::uint32_t{element(first_k + i)} << (word_bits * i);
    }
    return word;
  };

  Registers registers{};
  for (int i = 0; i < 4; ++i) {
    if (acc_init != nullptr && place(i) >= 0) registers.accumulator[i] = acc_init[place(i)];
  }
  for (int step = 0; step < operands.depth(); step += Mma::depth) {
    for (int part = 0; part < b_registers; ++part) {
      const int first_k = step + (4 * part + member) * per_register;
      for (int half = 0; half < 2; ++half) {
        const int row = top + group + 8 * half;
        registers.a[2 * part + half] =
            pack(row < operands.rows(), first_k, [&](int k) { return operands.a(row, k); });
      }
      const int column = left + group;
      registers.b[part] =
          pack(column < operands.columns(), first_k, [&](int k) { return operands.b(column, k); });
    }
    mma(registers);
  }
  for (int i = 0; i < 4; ++i) {
    if (place(i) >= 0) d[place(i)] = registers.accumulator[i];
  }
}

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace lastbit::capture
