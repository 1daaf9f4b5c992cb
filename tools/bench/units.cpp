// The units beyond NVIDIA's dense floats: against an SGEMM, against the H100's unit, and on hard data.
#include <string>

#include "products.hpp"

namespace lastbit::bench {
namespace {

Setup unit_cube(const std::string& unit, const Data& data = {}) {
  return [=] { return unit_product(unit_named(unit), {1024, 1024, 1024}, data); };
}

}  // namespace

void add_unit_benchmarks() {
  for (const std::string unit :
       {"sm120.mma.mxf8f6f4.f32.e4m3.e4m3", "sm120.mma.mxf4.f32.e2m1.e2m1", "sm120.mma.nvf4.f32.e2m1.e2m1",
        "sm80.mma.s32.s8.s8", "sm80.mma.satfinite.s32.s8.s8", "sm80.mma.xor.s32.b1.b1",
        "sm80.mma.sp.f32.bf16.bf16", "sm80.mma.f64.f64.f64", "gfx908.mfma.f32.f16.f16",
        "gfx908.mfma.f32.bf16.bf16", "gfx90a.mfma.f32.f16.f16", "gfx90a.mfma.f32.bf16.bf16",
        "gfx942.mfma.f32.bf16.bf16", "gfx942.mfma.f32.tf32.tf32", "gfx942.mfma.f32.e4m3fnuz.e4m3fnuz",
        "gfx942.mfma.f32.f32.f32"}) {
    add_ratio("units/sgemm: " + unit, unit_cube(unit), [] { return sgemm({1024, 1024, 1024}); });
  }
  const Setup h100 = unit_cube("sm90.wgmma.f32.bf16.bf16");
  for (const std::string arch : {"gfx1100", "gfx1201"}) {
    for (const char* formats : {"f32.f16.f16", "f32.bf16.bf16", "f16.f16.f16", "bf16.bf16.bf16"})
      add_ratio("units/h100: " + arch + ".wmma." + formats, unit_cube(arch + ".wmma." + formats), h100);
  }
  add_ratio("units/h100: gfx1201.wmma.f32.e4m3.e4m3", unit_cube("gfx1201.wmma.f32.e4m3.e4m3"), h100);
  for (const std::string unit :
       {"sm90.wgmma.f32.bf16.bf16", "gfx908.mfma.f32.bf16.bf16", "gfx908.mfma.f32.f16.f16",
        "gfx942.mfma.f32.bf16.bf16", "gfx1100.wmma.f32.bf16.bf16", "gfx1100.wmma.bf16.bf16.bf16",
        "gfx1100.wmma.f16.f16.f16", "gfx1201.wmma.f32.bf16.bf16"}) {
    for (const Data& data : twisted_data)
      add_ratio("units/usual: " + unit + ", " + std::string(data.name), unit_cube(unit, data),
                unit_cube(unit));
  }
}

}  // namespace lastbit::bench
