// A GEMM on tensor cores, with the bits of lastbit::gemm for the step's instruction.
#include "tile.cuh"

namespace lastbit::examples {

struct GemmSizes {
  int m, n, k;
};

/// D [m, n] = A [m, k] times B, which is given as [n, k], onto `acc_init`, which may be null.
template <typename Step, typename Word = typename Step::Word>
__device__ void gemm_block(GemmSizes sizes, const Word* a, const Word* b, const float* acc_init, float* d) {
  multiply_tile<Step>(
      sizes.m, sizes.n, sizes.k, [&](int row, int k) { return a[row * sizes.k + k]; },
      [&](int column, int k) { return b[column * sizes.k + k]; }, acc_init, d);
}

#define DEFINE_GEMM(name, Step)                                                              \
  extern "C" __global__ void name(GemmSizes sizes, const Step::Word* a, const Step::Word* b, \
                                  const float* acc_init, float* d) {                         \
    gemm_block<Step>(sizes, a, b, acc_init, d);                                              \
  }

DEFINE_GEMM(gemm_f16, F16Step)
#if LASTBIT_HAS_SM(80)
DEFINE_GEMM(gemm_bf16, Bf16Step)
DEFINE_GEMM(gemm_tf32, Tf32Step)
#endif
#if LASTBIT_HAS_SM(89)
DEFINE_GEMM(gemm_e4m3, E4m3Step)
#endif
#undef DEFINE_GEMM

}  // namespace lastbit::examples
