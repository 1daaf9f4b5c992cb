// Small inputs that each decide one rule. docs/arithmetic.md says which of them a card has confirmed.
#include <sstream>

#include "support/testing.hpp"
#include "support/text.hpp"

namespace lastbit::test {
namespace {

struct Probe {
  const char* rule;
  const char* archs;
  const char* instruction;
  Format input;
  Format accumulator;
  const char* products;  // `k:a*b` in hexadecimal, but for k; all others are +0.
  std::uint64_t c;
  std::uint64_t d;
  std::optional<std::uint64_t> scale{};  // For NVFP4: every scale.
};

void expect_probe(const Probe& probe) {
  std::vector<std::uint64_t> a(1);
  std::vector<std::uint64_t> b(1);
  std::istringstream text(probe.products);
  char mark = 0;
  for (std::size_t k = 0; text >> std::dec >> k >> mark;) {
    a.resize(k + 1);
    b.resize(k + 1);
    text >> std::hex >> a[k] >> mark >> b[k];
  }
  const auto scales = [&](const Shape& shape) -> std::optional<Tensor> {
    if (!probe.scale) return std::nullopt;
    return Tensor::from_bits(ue4m3, shape, std::vector(shape[0] * shape[1], *probe.scale));
  };
  const std::int64_t blocks = (std::ssize(a) + 15) / 16;
  for (const std::string& arch : internal::split(probe.archs, ' ')) {
    for (const Path path : {Path::plain, Path::tuned}) {
      GemmOptions options{.arch = arch, .instruction = probe.instruction, .acc_format = probe.accumulator};
      options.acc_init = Tensor::from_bits(probe.accumulator, {1, 1}, {probe.c});
      options.scale_a = scales({1, blocks});
      options.scale_b = scales({blocks, 1});
      options.path = path;
      const Tensor d = gemm(Tensor::from_bits(probe.input, {1, std::ssize(a)}, a),
                            Tensor::from_bits(probe.input, {std::ssize(b), 1}, b), options);
      EXPECT_EQ(d.bits(0), probe.d) << probe.rule << " on " << arch;
    }
  }
}

// clang-format off
TEST(Probes, ResultsReportedFromCards) {
  for (const Probe& probe : std::vector<Probe>{
    {"E0, f16 (PantheonSim)",       "t4 rtx3060",  "mma",   f16,  f16, "0:1000*0400 1:0001*0004", 0, 0x0000},
    {"E0, f16 (PantheonSim)",       "rtxpro6000",  "mma",   f16,  f16, "0:1000*0400 1:0001*0004", 0, 0x0001},
    {"E0, f32 (PantheonSim)",       "rtx3060",     "mma",   bf16, f32, "0:1C81*1B01 1:1A7F*1A00", 0, 0x00000041},
    {"E0, f32 (PantheonSim)",       "rtxpro6000",  "mma",   bf16, f32, "0:1C81*1B01 1:1A7F*1A00", 0, 0x00000042},
    {"E0, f16 (MMA-Sim)",           "h200",        "wgmma", f16,  f16, "0:0C00*0800 1:0002*0002", 0, 0x0001},
    {"E0, f16 (MMA-Sim)",           "h200",        "wgmma", f16,  f16, "0:0C00*0800 1:0002*0001", 0, 0x0000},
    {"underflow is +0 (MMA-Sim)",   "h200",        "",      bf16, f32, "0:9A00*1A00", 0, 0x00000000},
    {"underflow is +0 (MMA-Sim)",   "h200 b200",   "",      f16,  f16, "0:2801*27FE", 0x9400, 0x0000},
    {"c is chopped (MMA-Sim)",      "b200",        "",      e2m1, f32, "0:1*1", 0xBE7FFFFF, 0x33000000},
    {"mma keeps c (a bug report)",  "h100",        "mma",   e4m3, f32, "", 0x40403017, 0x40403017},
    {"wgmma chops c (the same)",    "h100",        "wgmma", e4m3, f32, "", 0x40403017, 0x40403000},
    {"clamps twice (PantheonSim)",  "rtx3060 l40s", "mma.satfinite", s8, s32, "0:01*01 31:FF*01", 0x7FFFFFFF, 0x7FFFFFFE},
    {"clamps once (PantheonSim)",   "rtxpro6000",  "mma.satfinite", s8, s32, "0:01*01 31:FF*01", 0x7FFFFFFF, 0x7FFFFFFF},
  }) expect_probe(probe);
}

TEST(Probes, WhereTheSourcesDisagree) {
  for (const Probe& probe : std::vector<Probe>{
    {"a zero product does not set E", "sm90 gfx942", "",   bf16, f32, "0:0000*7F00", 0x30800000, 0x30800000},
    {"E0, f32",                       "sm90",       "",    bf16, f32, "0:1A80*1A80 1:9800*1800", 0, 1},
    {"E0, f32",                       "sm90",       "",    bf16, f32, "0:1A80*1A80 1:9800*1780", 0, 2},
    {"E0, f16",                       "sm70",       "",    f16,  f16, "0:0C00*0800 1:0002*0010", 0, 0},
    {"E0, f16",                       "sm80",       "",    f16,  f16, "0:0C00*0800 1:0002*0004", 0, 0},
    {"E0, f16",                       "sm120",      "",    f16,  f16, "0:0C00*0800 1:0002*0001", 0, 0},
    {"overflow between steps",        "sm80",       "",    bf16, f32, "0:6000*5F80 8:E000*5F80", 0, 0x7F800000},
    {"overflow, then its opposite",   "sm80",       "",    f16,  f16, "0:5C00*5C00 8:FC00*3C00", 0, 0x7FFF},
    {"fp8 mma goes through f16",      "sm90 sm100", "mma", e4m3, f32, "0:08*08", 0x45800001, 0x45800002},
    {"m8n8k4 on Turing is Volta's",   "sm75", "mma.m8n8k4", f16, f32, "0:3C00*3C00 1:0C00*0C00 2:0C00*0C00", 0, 0x3F800000},
    {"Ada fp8, f16 result",           "sm89",       "",    e4m3, f16, "0:39*39", 0, 0x3D10},
    {"sm120 fp8 is chopped",          "sm120",      "",    e4m3, f32, "0:78*78 1:F8*78 2:08*08", 0, 0},
    {"tf32 drops a low NaN payload",  "sm80 sm90 gfx942", "", tf32, f32, "0:7F800001*3F800000", 0, 0x7F800000},
    {"an empty fp4 run does not set E", "sm100 sm120", "", e2m1, f32, "", 0x35800000, 0x35800000, 0x7E},
    {"one that cancels does",         "sm100 sm120", "",   e2m1, f32, "0:2*2 1:A*2", 0x35800000, 0, 0x7E},
    {"CDNA1 is exact",                "gfx908",     "",    f16,  f32, "0:3C00*3C00 1:0C00*0C00 2:0C00*0C00", 0, 0x3F800001},
    {"CDNA2's old bf16 adds pairs",   "gfx90a",     "mfma", bf16, f32, "0:3980*3980 2:3980*3980", 0x3F800000, 0x3F800000},
    {"CDNA2 adds a tree",             "gfx90a",     "",    f16,  f32, "0:0C00*0C00 2:0C00*0C00", 0x3F800000, 0x3F800001},
    {"a subnormal times infinity",    "gfx90a",     "",    f16,  f32, "0:0001*7C00", 0, 0xFFC00000},
    {"a product overflows",           "gfx942",     "",    bf16, f32, "0:DF80*5F80", 0, 0xFF800000},
    {"a product overflows",           "gfx942",     "",    bf16, f32, "0:DF80*5F80", 0x7F800000, 0xFFC00000},
    {"32 bits before normalising",    "gfx942",     "",    bf16, f32, "0:B9C0*3980 1:3780*3780", 0x3F800000, 0x3F7FFFFF},
    {"infinite c, large fp8 sum",     "gfx942",     "", e5m2fnuz, f32, "0:7C*7C", 0x7F800000, 0x7F800000},
    {"satfinite clamps once",   "sm80 sm90", "mma.satfinite", s8, s32, "0:01*01 31:FF*01", 0x7FFFFFFF, 0x7FFFFFFF},
  }) expect_probe(probe);
}

// A sum that rises past the top and falls by one ends at the top only if both terms are in one step.
TEST(Probes, WhereAnIntegerSumClamps) {
  struct Steps {
    const char* archs;
    const char* instruction;
    Format input;
    int length;
  };
  for (const Steps& steps : std::vector<Steps>{
    {"sm86 sm89",       "mma.satfinite",          s8, 16},
    {"sm86 sm89",       "mma.satfinite",          s4, 32},
    {"sm86 sm89",       "mma.satfinite.m16n8k32", s4, 32},
    {"sm86 sm89",       "mma.sp.satfinite",       s8, 32},
    {"sm86 sm89",       "mma.sp.satfinite",       s4, 64},
    {"sm80 sm90 sm120", "mma.satfinite",          s8, 32},
    {"sm80 sm90 sm120", "mma.satfinite",          s4, 64},
    {"gfx1100",         "wmma.clamp",             s8, 2},
    {"gfx1100",         "wmma.clamp",             s4, 4},
    {"gfx1201",         "wmma.clamp",             s8, 8},
    {"gfx1201",         "wmma.clamp.16x16x16",    s4, 8},
    {"gfx1201",         "v_wmma_i32_16x16x32_iu4 neg_lo:[1,1,0] clamp", s4, 16},
  }) {
    for (const int k : {steps.length - 1, steps.length}) {
      const std::string products = "0:1*1 " + std::to_string(k) + (steps.input == s8 ? ":FF*1" : ":F*1");
      expect_probe({steps.instruction, steps.archs, steps.instruction, steps.input, s32, products.c_str(),
                    0x7FFFFFFF, k < steps.length ? 0x7FFFFFFFU : 0x7FFFFFFEU});
    }
  }
}

TEST(Probes, RulesThatStandAlone) {
  const char* const far_apart = "0:3F800000*3F800000 1:39800000*39800000 4:39800000*39800000";
  for (const Probe& probe : std::vector<Probe>{
    {"subnormals are not normalised", "sm90", "",      f16,  f32, "0:0001*7400 1:0800*0800", 0, 0x3A800000},
    {"wgmma fp8 chops c",             "sm90", "",      e4m3, f32, "", 0x3F800200, 0x3F800000},
    {"tf32 mma has L = 8",            "sm90", "mma",   tf32, f32, far_apart, 0, 0x3F800001},
    {"tf32 wmma has L = 4",           "sm90", "wmma",  tf32, f32, far_apart, 0, 0x3F800000},
    {"the scalar order", "sm80", "mma.m8n8k4", f16, f16, "0:3C00*3C00 1:2800*2400 2:0E00*0800 3:0E00*0800", 0, 0x3C01},
    {"infinity times zero",           "sm80", "",      f16,  f32, "0:7C00*0000", 0, 0x7FFFFFFF},
    {"a NaN loses its payload",       "sm90", "",      f16,  f32, "", 0xFFC00123, 0x7FFFFFFF},
    {"a zero has no sign",            "sm90", "",      f16,  f32, "0:8000*3C00", 0x80000000, 0},
    {"fp6 subnormals are not normalised", "sm120", "", e2m3, f32, "0:01*01", 0xBC7FFFFF, 0x33000000},
    {"a NaN scale over zeros",        "sm120", "",     e2m1, f32, "", 0, 0x7FFFFFFF, 0x7F},
    {"CDNA3 rounds c down",           "gfx942", "",    f16,  f32, "0:3C00*3C00", 0xB2800000, 0x3F7FFFFF},
    {"CDNA3 rounds c down",           "gfx942", "",    f16,  f32, "0:BC00*3C00", 0x32800000, 0xBF800000},
    {"CDNA3 keeps 32 bits of a total", "gfx942", "",   bf16, f32, "0:3980*3980 1:3800*3780", 0x3F800000, 0x3F800001},
    {"and drops the 33rd",            "gfx942", "",    bf16, f32, "0:3980*3980 1:3780*3780", 0x3F800000, 0x3F800000},
    {"downward",                      "gfx942", "",    bf16, f32, "0:B980*3980 1:3780*3780", 0xBF800001, 0xBF800002},
    {"CDNA3 underflows to -0",        "gfx942", "",    bf16, f32, "15:8080*0080", 0, 0x80000000},
    {"CDNA1 sees a far sticky bit",   "gfx908", "",    bf16, f32, "0:3980*3980 1:2B80*2B80", 0x3F800000, 0x3F800001},
    {"RDNA3 is inexact on integers",  "gfx1100", "dot2", f16, f32, "0:4200*4800 1:4800*4400", 0xBF800000, 0x425C0001},
    {"B is unread where A is not stored", "sm86", "mma.sp", f16, f32, "0:3C00*3C00 1:3C00*3C00 3:0000*7E00", 0, 0x40000000},
    {"a sparse step stores 8",        "sm86", "mma.sp", f16, f32, "0:3C00*3C00 1:0C00*0C00 15:0C00*0C00", 0, 0x3F800001},
    {"integers wrap",                 "sm75 gfx942", "", s8, s32, "0:01*01", 0x7FFFFFFF, 0x80000000},
    {"satfinite clamps each instruction", "sm80", "mma.satfinite", s8, s32, "0:01*01 32:FF*01", 0x7FFFFFFF, 0x7FFFFFFE},
    {"b1 counts differences",         "sm80", "mma.xor", b1, s32, "0:1*1 1:1*0 2:0*1", 0, 2},
    {"b1 counts both",                "sm80", "mma.and", b1, s32, "0:1*1 1:1*0 2:0*1", 0, 1},
  }) expect_probe(probe);
}
// clang-format on

}  // namespace
}  // namespace lastbit::test
