// A persistent, warp-specialised CUTLASS 3 GEMM, with wgmma, and TMA that multicasts in clusters of two.
#include "lastbit/cutlass.hpp"
// The adapter comes first.
#include <cutlass/gemm/device/gemm_universal_adapter.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include "products.hpp"

using cutlass::half_t;
using cutlass::arch::OpClassTensorOp;
using cutlass::arch::Sm90;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;
using Tile = cute::Shape<cute::_128, cute::_128, cute::_64>;
using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float, float,
    float, RowMajor, 4, float, RowMajor, 4, cutlass::epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, half_t, RowMajor, 8, half_t, ColumnMajor, 8, float, Tile, Cluster,
    cutlass::gemm::collective::StageCount<4>,
    cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
using Gemm = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>>;

lastbit::ptx::Run lastbit::cutlass_study::run_on_sm90(const ptx::Module& module, const Product& p) {
  const auto lines_of = [](std::int64_t length) {
    return cute::make_stride(length, cute::_1{}, std::int64_t{0});
  };
  Gemm::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm,
                            {p.m, p.n, p.k, 1},
                            {reinterpret_cast<const half_t*>(p.a.data()), lines_of(p.k),
                             reinterpret_cast<const half_t*>(p.b.data()), lines_of(p.k)},
                            {{p.alpha, p.beta}, p.c.data(), lines_of(p.n), p.d.data(), lines_of(p.n)}};
  // Fewer than the tiles, so that a block takes several.
  arguments.hw_info.sm_count = 4;
  ptx::CutlassAdapter adapter(module);
  adapter.options = p.options();
  return adapter.run<Gemm>(arguments);
}
