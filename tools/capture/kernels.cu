// The kernels of tiles.cuh, for each input format that the architecture has. Launch one warp for each tile.
#include "tiles.cuh"

using namespace lastbit::capture;

#define ACCUMULATOR(r) \
  "+f"(r.accumulator[0]), "+f"(r.accumulator[1]), "+f"(r.accumulator[2]), "+f"(r.accumulator[3])

#define DEFINE_KERNELS(name, WordType, k, instruction, operands)                                            \
  struct Mma_##name {                                                                                       \
    using Word = WordType;                                                                                  \
    static constexpr int depth = k;                                                                         \
    __device__ void operator()(Registers& r) const {                                                        \
      __syncwarp(); /* Lanes part ways at the edges, and the instruction needs them all. */                 \
      asm volatile(instruction " {%0, %1, %2, %3}, " operands ", {%0, %1, %2, %3};"                         \
                   : ACCUMULATOR(r)                                                                         \
                   : "r"(r.a[0]), "r"(r.a[1]), "r"(r.a[2]), "r"(r.a[3]), "r"(r.b[0]), "r"(r.b[1]));         \
    }                                                                                                       \
  };                                                                                                        \
  extern "C" __global__ void gemm_##name(GemmSizes sizes, const WordType* a, const WordType* b,             \
                                         const float* acc_init, float* d) {                                 \
    compute_tile(Mma_##name{}, GemmOperands<WordType>{sizes, a, b}, acc_init, d, blockIdx.x, threadIdx.x);  \
  }                                                                                                         \
  extern "C" __global__ void conv_##name(ConvSizes sizes, const WordType* x, const WordType* w, float* y) { \
    compute_tile(Mma_##name{}, ConvOperands<WordType>{sizes, x, w}, nullptr, y, blockIdx.x, threadIdx.x);   \
  }

#define HALF_OF_THE_REGISTERS "{%4, %5}, {%8}"
#define ALL_REGISTERS "{%4, %5, %6, %7}, {%8, %9}"

#if __CUDA_ARCH__ >= 750
DEFINE_KERNELS(f16, std::uint16_t, 8, "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32",
               HALF_OF_THE_REGISTERS)
#endif
#if __CUDA_ARCH__ >= 800
DEFINE_KERNELS(bf16, std::uint16_t, 16, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", ALL_REGISTERS)
DEFINE_KERNELS(tf32, std::uint32_t, 8, "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", ALL_REGISTERS)
#endif
#if __CUDA_ARCH__ >= 890
DEFINE_KERNELS(e4m3, std::uint8_t, 32, "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32", ALL_REGISTERS)
#endif
