// Which units have been held against real GPUs. Tests keep this list equal to what they replay, and
// docs/evidence.md equal to it. For golden/gpu, a source starts with "this project".
#include "unit/recorded.hpp"

#include <array>

#include "support/text.hpp"

namespace lastbit::internal {
namespace {

struct RecordedUnits {
  std::string_view source;
  std::string_view units;
};

constexpr std::array recorded_units{
    RecordedUnits{
        "Khattak and Mikaitis",
        "sm70.wmma.f32.f16.f16 sm70.wmma.f16.f16.f16 "
        "sm80.wmma.f32.f16.f16 sm80.wmma.f16.f16.f16 sm80.wmma.f32.bf16.bf16 sm80.wmma.f32.tf32.tf32 "
        "sm89.wmma.f32.f16.f16 sm89.wmma.f16.f16.f16 sm89.wmma.f32.bf16.bf16 sm89.wmma.f32.tf32.tf32 "
        "sm89.mma.f32.e4m3.e4m3 sm89.mma.f16.e4m3.e4m3 sm89.mma.f32.e5m2.e5m2 sm89.mma.f16.e5m2.e5m2 "
        "sm90.wmma.f32.f16.f16 sm90.wmma.f16.f16.f16 sm90.wmma.f32.bf16.bf16 sm90.wmma.f32.tf32.tf32 "
        "sm90.mma.f16.e4m3.e4m3 sm90.mma.f16.e5m2.e5m2 "
        "sm100.wmma.f32.f16.f16 sm100.wmma.f16.f16.f16 sm100.wmma.f32.bf16.bf16 sm100.wmma.f32.tf32.tf32 "
        "sm100.mma.f32.e4m3.e4m3 sm100.mma.f16.e4m3.e4m3 sm100.mma.f32.e5m2.e5m2 sm100.mma.f16.e5m2.e5m2"},
    RecordedUnits{"Khattak and Mikaitis (zero accumulator only)",
                  "sm90.wgmma.f32.e4m3.e4m3 sm90.wgmma.f32.e5m2.e5m2"},
    RecordedUnits{
        "tensor-mirror (rebuilt from digests)",
        "sm70.mma.f32.f16.f16 sm70.mma.f16.f16.f16 "
        "sm75.mma.f32.f16.f16 sm75.mma.f16.f16.f16 sm75.mma.m8n8k4.f32.f16.f16 "
        "sm80.mma.f32.f16.f16 sm80.mma.f16.f16.f16 sm80.mma.f32.bf16.bf16 sm80.mma.f32.tf32.tf32 "
        "sm80.mma.m8n8k4.f32.f16.f16 "
        "sm120.mma.f32.f16.f16 sm120.mma.f16.f16.f16 sm120.mma.f32.bf16.bf16 sm120.mma.f32.tf32.tf32 "
        "sm120.mma.f32.e4m3.e4m3 sm120.mma.f16.e4m3.e4m3 sm120.mma.f32.e5m2.e4m3 "
        "sm120.mma.f32.e2m1.e2m1 sm120.mma.f32.e3m2.e2m3 "
        "sm120.mma.mxf8f6f4.f32.e4m3.e4m3 sm120.mma.mxf8f6f4.f32.e5m2.e2m1 "
        "sm120.mma.mxf4.f32.e2m1.e2m1 sm120.mma.nvf4.f32.e2m1.e2m1"},
    RecordedUnits{
        "PantheonSim (rebuilt from digests)",
        "sm86.mma.f32.f16.f16 sm86.mma.f16.f16.f16 sm86.mma.f32.bf16.bf16 sm86.mma.f32.tf32.tf32 "
        "sm90.mma.f32.f16.f16 sm90.mma.f16.f16.f16 sm90.mma.f32.bf16.bf16 sm90.mma.f32.tf32.tf32 "
        "sm86.mma.s32.s8.s8 sm86.mma.s32.s8.u8 sm86.mma.s32.u8.s8 sm86.mma.s32.u8.u8 sm86.mma.s32.s4.s4 "
        "sm86.mma.s32.s4.u4 sm86.mma.s32.u4.s4 sm86.mma.s32.u4.u4 sm86.mma.satfinite.s32.s8.s8 "
        "sm86.mma.satfinite.s32.s4.s4 sm89.mma.s32.s8.s8 sm89.mma.s32.s8.u8 sm89.mma.s32.u8.s8 "
        "sm89.mma.s32.u8.u8 sm89.mma.s32.s4.s4 sm89.mma.s32.s4.u4 sm89.mma.s32.u4.s4 sm89.mma.s32.u4.u4 "
        "sm89.mma.satfinite.s32.s8.s8 sm89.mma.satfinite.s32.s4.s4 sm120.mma.s32.s8.s8 "
        "sm120.mma.s32.s8.u8 sm120.mma.s32.u8.s8 sm120.mma.s32.u8.u8 sm120.mma.s32.s4.s4 "
        "sm120.mma.s32.s4.u4 sm120.mma.s32.u4.s4 sm120.mma.s32.u4.u4 sm120.mma.satfinite.s32.s8.s8 "
        "sm120.mma.satfinite.s32.s4.s4 sm120.mma.f32.e4m3.e4m3 sm120.mma.f32.e4m3.e2m1 "
        "sm120.mma.f32.e5m2.e4m3 sm120.mma.f32.e5m2.e2m1 sm120.mma.f32.e3m2.e4m3 sm120.mma.f32.e3m2.e2m1 "
        "sm120.mma.f32.e2m3.e4m3 sm120.mma.f32.e2m3.e2m1 sm120.mma.f32.e2m1.e4m3 sm120.mma.f32.e2m1.e2m1 "
        "sm120.mma.mxf8f6f4.f32.e4m3.e4m3 sm120.mma.mxf8f6f4.f32.e2m1.e3m2 "
        "sm120.mma.mxf8f6f4.f32.e5m2.e2m3 sm120.mma.mxf4.f32.e2m1.e2m1 sm120.mma.nvf4.f32.e2m1.e2m1 "
        "sm120.mma.sp.mxf8f6f4.f32.e4m3.e4m3"},
    RecordedUnits{"rocjitsu",
                  "gfx942.mfma.f32.f16.f16 gfx942.mfma.f32.bf16.bf16 gfx942.mfma.f32.tf32.tf32 "
                  "gfx942.mfma.f32.e4m3fnuz.e4m3fnuz gfx942.mfma.f32.e5m2fnuz.e5m2fnuz "
                  "gfx1100.wmma.f32.f16.f16 gfx1100.wmma.f32.bf16.bf16 "
                  "gfx1100.dot2.f32.f16.f16 gfx1100.dot2.f32.bf16.bf16 "
                  "gfx1201.wmma.f32.f16.f16 gfx1201.wmma.f32.bf16.bf16 "
                  "gfx1201.dot2.f32.f16.f16 gfx1201.dot2.f32.bf16.bf16 "
                  "gfx1201.dot4.f32.e4m3.e4m3 gfx1201.dot4.f32.e4m3.e5m2 "
                  "gfx1201.dot4.f32.e5m2.e4m3 gfx1201.dot4.f32.e5m2.e5m2 "
                  "gfx1201.wmma.f32.e4m3.e4m3 gfx1201.wmma.f32.e4m3.e5m2 gfx1201.wmma.f32.e5m2.e4m3 "
                  "gfx1201.wmma.f32.e5m2.e5m2 gfx1100.wmma.f16.f16.f16 gfx1100.wmma.bf16.bf16.bf16 "
                  "gfx1201.wmma.bf16.bf16.bf16 gfx1100.wmma.clamp.s32.s8.s8 gfx1201.wmma.clamp.s32.s8.s8 "
                  "gfx1201.wmma.clamp.s32.s4.s4"},
    RecordedUnits{"mmaemu (whole GEMMs)",
                  "sm89.mma.f32.e4m3.e4m3 sm89.mma.f32.e4m3.e5m2 sm89.mma.f32.e5m2.e4m3"},
    RecordedUnits{"mmaemu (whole GEMMs, rebuilt from digests)",
                  "sm90.wgmma.f32.e4m3.e4m3 sm90.wgmma.f32.e4m3.e5m2 sm90.wgmma.f32.e5m2.e4m3"},
    RecordedUnits{"a few published observations",
                  "sm75.wmma.f32.f16.f16 sm75.wmma.f16.f16.f16 sm86.wmma.f32.f16.f16"},
};

}  // namespace

std::string recordings_of(std::string_view unit_name) {
  std::vector<std::string> sources;
  for (const auto& [source, units] : recorded_units) {
    // No unit's name is a part of another's.
    if (units.find(unit_name) != std::string_view::npos) sources.emplace_back(source);
  }
  return join(sources, "; ");
}

}  // namespace lastbit::internal
