#include "unit/select.hpp"

#include "support/testing.hpp"

namespace lastbit::test {
namespace {

std::string selected(std::string_view arch, std::string_view instruction, const Format& input,
                     std::optional<Format> accumulator = {}) {
  const internal::Instruction chosen =
      internal::select_instruction(arch, instruction, input, input, accumulator);
  return chosen.unit->info.name + " k" + std::to_string(chosen.k);
}

TEST(Arch, TakesManyNamesButNeverTheNearest) {
  for (const char* name :
       {"sm90", "sm_90a", "9.0", "Hopper", "H100", "NVIDIA H100 80GB HBM3", "compute_90"}) {
    EXPECT_EQ(parse_arch(name), "sm90") << name;
  }
  EXPECT_EQ(parse_arch("A10"), "sm86");
  EXPECT_EQ(parse_arch("A100-SXM4-40GB"), "sm80");
  for (const char* name : {"sm87", "sm103", "sm_61", "h1000", "9"})
    EXPECT_REFUSED(parse_arch(name), "unknown architecture");
  EXPECT_REFUSED(parse_arch(""), "--arch");
}

TEST(Select, DefaultsToWhatLibrariesUseAtItsLargestK) {
  EXPECT_EQ(selected("v100", "", f16), "sm70.mma.f32.f16.f16 k4");
  EXPECT_EQ(selected("t4", "", f16), "sm75.mma.f32.f16.f16 k8");
  EXPECT_EQ(selected("a100", "", tf32), "sm80.mma.f32.tf32.tf32 k8");
  EXPECT_EQ(selected("h100", "", e4m3), "sm90.wgmma.f32.e4m3.e4m3 k32");
  EXPECT_EQ(selected("b200", "", f16, f16), "sm100.tcgen05.f16.f16.f16 k16");
  EXPECT_EQ(selected("rtx5090", "", e5m2), "sm120.mma.f32.e5m2.e5m2 k32");
}

TEST(Select, ReadsPtxSpellings) {
  EXPECT_EQ(selected("sm90", "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16", f16),
            "sm90.mma.f16.f16.f16 k8");
  EXPECT_EQ(selected("sm90", "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16", bf16),
            "sm90.wgmma.f32.bf16.bf16 k16");
  EXPECT_EQ(selected("sm70", "wmma.mma.sync.aligned.row.col.m32n8k16.f16.f16", f16),
            "sm70.wmma.f16.f16.f16 k16");
  EXPECT_EQ(selected("sm100", "tcgen05.mma.cta_group::2.kind::tf32", tf32), "sm100.tcgen05.f32.tf32.tf32 k8");
  EXPECT_EQ(selected("sm70", "mma.m8n8k4", f16), "sm70.mma.f32.f16.f16 k4");
  EXPECT_EQ(selected("sm80", "mma.m8n8k4", f16), "sm80.mma.m8n8k4.f32.f16.f16 k4");
}

TEST(Select, RefusesWithWhatTheGpuDoesSupport) {
  EXPECT_REFUSED(selected("a100", "", e4m3), "it supports f16, bf16, tf32");
  EXPECT_REFUSED(selected("a100", "wgmma", bf16), "it supports mma, wmma, mma.sp");
  EXPECT_REFUSED(selected("h100", "", bf16, f16), "it supports f32");
  EXPECT_REFUSED(selected("h100", "", f32), "--format");
  EXPECT_REFUSED(selected("t4", "mma.m16n8k16", f16), "shapes m16n8k8");
  EXPECT_REFUSED(selected("h100", "wgmma.m64n12k16", f16), "m64nNk16");
  EXPECT_REFUSED(selected("h100", "mma.m16n8k16.f32.bf16.bf16.f32", f16), "spells A as bf16");
  EXPECT_REFUSED(selected("h100", "mma.m16n8k16.f16.f16.f16.f16", f16, f32), "spells the accumulator as f16");
  EXPECT_REFUSED(selected("h100", "mma.bogus", f16), "'.bogus' is unknown");
  EXPECT_REFUSED(selected("h100", "hmma", f16), "unknown instruction");
}

}  // namespace
}  // namespace lastbit::test
