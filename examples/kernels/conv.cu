// A convolution as an implicit GEMM, with the bits of lastbit::conv for the step's instruction.
#include "tile.cuh"

namespace lastbit::examples {

/// X is [n, h, w, c], W is [k, r, s, c] and Y is [n, p, q, k].
struct ConvSizes {
  int n, h, w, c, k, r, s, p, q;
  int stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w;
};

/// A row is a pixel of Y, a column is a filter, and k counts c fastest, then s, then r.
template <typename Step, typename Word = typename Step::Word>
__device__ void conv_block(ConvSizes sizes, const Word* x, const Word* filters, float* y) {
  const int depth = sizes.r * sizes.s * sizes.c;
  const auto patch = [&](int row, int k) -> Word {
    const int image = row / (sizes.p * sizes.q);
    const int tap = k / sizes.c;
    const int h = row / sizes.q % sizes.p * sizes.stride_h - sizes.pad_h + tap / sizes.s * sizes.dilation_h;
    const int w = row % sizes.q * sizes.stride_w - sizes.pad_w + tap % sizes.s * sizes.dilation_w;
    if (h < 0 || h >= sizes.h || w < 0 || w >= sizes.w) return 0;
    return x[((image * sizes.h + h) * sizes.w + w) * sizes.c + k % sizes.c];
  };
  multiply_tile<Step>(
      sizes.n * sizes.p * sizes.q, sizes.k, depth, patch,
      [&](int filter, int k) { return filters[filter * depth + k]; }, nullptr, y);
}

#define DEFINE_CONV(name, Step)                                                                          \
  extern "C" __global__ void name(ConvSizes sizes, const Step::Word* x, const Step::Word* w, float* y) { \
    conv_block<Step>(sizes, x, w, y);                                                                    \
  }

DEFINE_CONV(conv_f16, F16Step)
#if LASTBIT_HAS_SM(80)
DEFINE_CONV(conv_bf16, Bf16Step)
DEFINE_CONV(conv_tf32, Tf32Step)
#endif
#if LASTBIT_HAS_SM(89)
DEFINE_CONV(conv_e4m3, E4m3Step)
#endif
#undef DEFINE_CONV

}  // namespace lastbit::examples
