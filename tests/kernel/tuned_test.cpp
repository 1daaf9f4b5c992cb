#include <hwy/targets.h>

#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "support/float_environment.hpp"
#include "support/hard_inputs.hpp"
#include "support/testing.hpp"

namespace lastbit::test {
namespace {

std::vector<std::uint64_t> run_on(HardCase one, Path path, int threads = 1) {
  one.options.path = path;
  one.options.threads = threads;
  return codes_of(gemm(one.a, one.b, one.options));
}

// The name of the first instruction set of this processor whose bits are not the plain path's.
std::string target_that_differs(const HardCase& one) {
  const std::vector<std::uint64_t> plain = run_on(one, Path::plain);
  std::string differing;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    if (differing.empty() && run_on(one, Path::tuned) != plain) differing = hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
  return differing;
}

HardCase named_unit_case(std::string_view name, Style style, std::int64_t m, std::int64_t n, std::int64_t k) {
  const std::vector<UnitInfo> all = units();
  const UnitInfo& unit = *std::ranges::find(all, name, &UnitInfo::name);
  return hard_case(unit, unit.shapes.back(), style, m, n, k, 1);
}

TEST(TunedPath, EqualsPlainForEveryUnitShapeAndStyle) {
  std::uint64_t seed = 0;
  for_each_unit_and_style([&](const UnitInfo& unit, const std::string& shape, Style style) {
    const auto k = static_cast<std::int64_t>(1 + ++seed % 67);
    EXPECT_EQ(target_that_differs(hard_case(unit, shape, style, 3, 9, k, seed)), "")
        << unit.name << ' ' << shape << ", style " << static_cast<int>(style);
  });
}

RC_GTEST_PROP(TunedPath, EqualsPlainAcrossTilesAndPanels, ()) {
  RC_ASSERT(target_that_differs(draw_any_hard_case(40, 80, 40)).empty());
}

RC_GTEST_PROP(TunedPath, EqualsPlainOnLongChains, ()) {
  RC_ASSERT(target_that_differs(draw_any_hard_case(4, 20, 600)).empty());
}

RC_GTEST_PROP(TunedPath, EqualsPlainOnThinBlocks, ()) {
  RC_ASSERT(target_that_differs(draw_any_hard_case(150, 3, 70)).empty());
}

TEST(TunedPath, DecodesEveryCode) {
  for (const Format& format :
       {f16, bf16, e4m3, e5m2, e3m2, e2m3, e2m1, e4m3fnuz, e5m2fnuz, s8, u8, s4, u4, b1}) {
    HardCase one{.a = Tensor::from_values(format, {1, 1}, {1}),
                 .b = Tensor(format, {1, std::int64_t{1} << format.bits()}),
                 .options = {.arch = format.name.ends_with("fnuz") ? "gfx942" : "sm120"}};
    for (std::int64_t code = 0; code < one.b.size(); ++code) one.b.set_bits(code, code);
    EXPECT_EQ(target_that_differs(one), "") << format.name;
  }
}

Tensor times_power_of_two(const Tensor& tensor, int exponent) {
  Tensor scaled(tensor.format(), tensor.shape());
  for (std::int64_t i = 0; i < tensor.size(); ++i)
    scaled.set_bits(i, from_double(std::ldexp(tensor.value(i), exponent), tensor.format()).code);
  return scaled;
}

// This crosses every limit at which a narrow kernel hands a tile to a wide one.
TEST(TunedPath, EqualsPlainAtEveryScale) {
  for (const char* unit :
       {"sm90.wgmma.f32.bf16.bf16", "gfx908.mfma.f32.bf16.bf16", "gfx942.mfma.f32.bf16.bf16",
        "gfx1100.wmma.f32.bf16.bf16", "gfx1201.wmma.f32.bf16.bf16"}) {
    const HardCase usual = named_unit_case(unit, Style::normal, 2, 5, 32);
    const Tensor c = gemm(usual.a, usual.b, usual.options);
    for (int exponent = -135; exponent <= 127; ++exponent) {
      const std::array<std::array<int, 3>, 4> ways{{{exponent, 0, exponent},
                                                    {exponent / 2, exponent - exponent / 2, exponent},
                                                    {exponent, -exponent, 0},
                                                    {0, 0, exponent}}};
      for (const auto& [of_a, of_b, of_c] : ways) {
        HardCase one = usual;
        one.a = times_power_of_two(usual.a, of_a);
        one.b = times_power_of_two(usual.b, of_b);
        one.options.acc_init = times_power_of_two(c, of_c);
        ASSERT_EQ(target_that_differs(one), "") << unit << ' ' << of_a << ' ' << of_b << ' ' << of_c;
      }
    }
  }
}

TEST(TunedPath, LetsOnlyStoredZerosMeetAnInfinity) {
  // The first group stores its two ones. The second stores its one, and its first zero.
  const std::vector<double> row{0, 0, 1, 1, 0, 0, 0, 1};
  const std::vector<double> sums{3, 3, INFINITY, INFINITY, NAN, 3, 3, INFINITY};
  for (const std::int64_t rows : {1, 64}) {  // The second is computed as its transpose.
    HardCase one = named_unit_case("sm80.mma.sp.f32.f16.f16", Style::normal, rows, 1, 8);
    one.options.acc_init.reset();
    for (std::int64_t i = 0; i < one.a.size(); ++i) one.a.set_bits(i, from_double(row[i % 8], f16).code);
    for (std::size_t k = 0; k < sums.size(); ++k) {
      std::vector<double> column(8, 1);
      column[k] = INFINITY;
      one.b = Tensor::from_values(f16, {8, 1}, column);
      EXPECT_THAT(gemm(one.a, one.b, one.options).value(rows - 1), testing::NanSensitiveDoubleEq(sums[k]))
          << k;
      EXPECT_EQ(target_that_differs(one), "") << k;
    }
  }
}

TEST(TunedPath, HoldsTheLargestStepSum) {
  // 16 * (2 - 2^-10)^2 + (2 - 2^-23) is 2,212,495,868 units of 2^-25, which no int32 holds.
  const Tensor a = Tensor::from_bits(f16, {1, 16}, std::vector<std::uint64_t>(16, 0x3fff));
  const Tensor d = gemm(
      a, a, {.arch = "sm90", .transpose_b = true, .acc_init = Tensor::from_bits(f32, {1, 1}, {0x3fffffff})});
  EXPECT_EQ(d.value(0), std::ldexp(2212495868 >> 8, 8 - 25));
}

TEST(TunedPath, ThreadsAndBlocksChangeNoBit) {
  const HardCase one = named_unit_case("sm90.wgmma.f32.bf16.bf16", Style::rare_specials, 530, 520, 20);
  const std::vector<std::uint64_t> plain = run_on(one, Path::plain, 3);
  for (const int threads : {1, 2, 7}) EXPECT_TRUE(run_on(one, Path::tuned, threads) == plain) << threads;
}

TEST(TunedPath, IgnoresAndRestoresTheCallersFloatingPointState) {
  for (const char* unit :
       {"sm90.wgmma.f32.bf16.bf16", "sm90.mma.f16.e5m2.e5m2", "sm80.mma.m8n8k4.f32.f16.f16",
        "gfx908.mfma.f32.bf16.bf16", "sm80.mma.rm.f64.f64.f64"}) {
    for (const Style style : {Style::tiny, Style::rare_specials}) {
      const HardCase one = named_unit_case(unit, style, 130, 260, 9);
      const std::vector<std::uint64_t> plain = run_on(one, Path::plain);
      for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
        const internal::DefaultFloatEnvironment restore_afterwards;
        std::fesetround(mode);
#ifdef __x86_64__
        // Flush results and operands to zero, and trap on invalid operations and overflow.
        _mm_setcsr((_mm_getcsr() | 0x8040) & ~(_MM_MASK_INVALID | _MM_MASK_OVERFLOW));
        const unsigned before = _mm_getcsr();
#endif
        const std::vector<std::uint64_t> tuned = run_on(one, Path::tuned, 2);
#ifdef __x86_64__
        EXPECT_EQ(_mm_getcsr(), before);
#endif
        EXPECT_EQ(std::fegetround(), mode);
        EXPECT_TRUE(tuned == plain) << unit;
      }
    }
  }
}

}  // namespace
}  // namespace lastbit::test
