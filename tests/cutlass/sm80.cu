// A CUTLASS 2 GEMM with three stages of cp.async, ldmatrix and mma.sync.
#include "lastbit/cutlass.hpp"
// The adapter comes first.
#include <cutlass/gemm/device/gemm_universal.h>

#include "products.hpp"

using cutlass::gemm::GemmShape;
using Gemm =
    cutlass::gemm::device::GemmUniversal<cutlass::half_t, cutlass::layout::RowMajor, cutlass::half_t,
                                         cutlass::layout::ColumnMajor, float, cutlass::layout::RowMajor,
                                         float, cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80,
                                         GemmShape<128, 128, 32>, GemmShape<64, 64, 32>, GemmShape<16, 8, 16>,
                                         cutlass::epilogue::thread::LinearCombination<float, 4, float, float>,
                                         cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>, 3>;

lastbit::ptx::Run lastbit::cutlass_study::run_on_sm80(const ptx::Module& module, const Product& p) {
  ptx::CutlassAdapter adapter(module);
  adapter.options = p.options();
  return adapter.run<Gemm>({cutlass::gemm::GemmUniversalMode::kGemm,
                            {p.m, p.n, p.k},
                            p.slices,
                            {p.alpha, p.beta},
                            p.a.data(),
                            p.b.data(),
                            p.c.data(),
                            p.d.data(),
                            0,
                            0,
                            0,
                            0,
                            p.k,
                            p.k,
                            p.n,
                            p.n});
}
