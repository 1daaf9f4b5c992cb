// The C++ interface, which also takes the executor under the sanitizers. tests/python/executor has the rest.
#include <numeric>

#include "lastbit/ptx.hpp"
#include "support/testing.hpp"

namespace lastbit::test {
namespace {

// Each block reverses its 64 words through shared memory, and adds them to a total.
std::string reversing_kernel(std::string_view barrier) {
  return R"(.version 8.0 .target sm_80 .address_size 64
    .file 1 "reverse.cu"
    .entry reverse(.param .u64 in, .param .u64 out, .param .u64 total, .param .f32 scale) {
      .reg .b32 %r<6>; .reg .b64 %d<4>; .reg .b16 %h; .shared .align 16 .b32 tile[64];
      ld.param.u64 %d0, [in]; ld.param.u64 %d1, [out]; ld.param.u64 %d2, [total]; ld.param.f32 %r5, [scale];
      mov.u32 %r0, %tid.x; mov.u32 %r1, %ctaid.x; mad.lo.u32 %r1, %r1, 64, %r0;
      mad.wide.u32 %d0, %r1, 4, %d0; mad.wide.u32 %d1, %r1, 2, %d1;
      mov.u32 %r2, tile; mad.lo.u32 %r3, %r0, 4, %r2; mad.lo.s32 %r2, %r0, -4, %r2;
      .loc 1 10 0
      cp.async.ca.shared.global [%r3], [%d0], 4; cp.async.wait_all;)" +
         std::string(barrier) + R"(
      .loc 1 12 0
      ld.shared.f32 %r4, [%r2+252]; mul.f32 %r4, %r4, %r5; add.f32 %r4, %r4, %r4;
      cvt.rzi.u16.f32 %h, %r4; st.global.u16 [%d1], %h;
      shfl.sync.bfly.b32 %r4, %r4, 1, 31, -1;
      .loc 1 13 0
      red.global.add.f32 [%d2], %r4;
    })";
}

struct Reversal {
  std::vector<float> in = std::vector<float>(256);
  std::vector<std::uint16_t> out = std::vector<std::uint16_t>(256);
  float total = 0;

  ptx::Run run(const std::string& text, std::int64_t blocks) {
    using ptx::Argument;
    std::iota(in.begin(), in.end(), 0.0F);
    return ptx::Module(text, "a100")
        .launch("reverse",
                {Argument::pointer(std::span<const float>(in)), Argument::pointer(std::span(out)),
                 Argument::pointer(std::span(&total, 1)), Argument::value(1.5F)},
                {.grid = {.x = blocks}, .block = {.x = 64}, .threads = 3});
  }
};

auto reports(KernelError::Kind kind, const std::string& pattern) {
  return testing::Throws<KernelError>(
      testing::AllOf(testing::Property(&KernelError::kind, kind),
                     testing::Property(&KernelError::what, testing::ContainsRegex(pattern))));
}

TEST(PtxModule, RunsAKernelAndGradesIt) {
  Reversal reversal;
  const ptx::Run run = reversal.run(reversing_kernel("bar.sync 0;"), 4);
  for (int i = 0; i < 256; ++i) EXPECT_EQ(reversal.out[i], 3 * (i ^ 63));
  EXPECT_EQ(reversal.total, 3 * 255 * 128);
  EXPECT_EQ(run.grade(), "atomic-order");
  ASSERT_EQ(run.dependences.size(), 1U);
  EXPECT_EQ(run.dependences[0].place, "reverse.cu:13");
}

TEST(PtxModule, ReportsFaults) {
  using enum KernelError::Kind;
  EXPECT_THAT([] { Reversal().run(reversing_kernel(""), 4); }, reports(race, "reverse.cu:10.*reverse.cu:12"));
  EXPECT_THAT([] { Reversal().run(reversing_kernel("bar.sync 0;"), 9); },
              reports(out_of_bounds, "block .4,0,0. reads 4 bytes at byte 1024 of argument 0"));
  EXPECT_THAT([] { Reversal().run(reversing_kernel("bar.sync 0, 96;"), 4); },
              reports(deadlock, "reverse.cu:10 .bar.sync."));
}

TEST(PtxModule, RefusesEveryTextThatIsCutShort) {
  const std::string text = reversing_kernel("bar.sync 0;");
  for (std::size_t length = 0; length < text.size(); length += 3)
    EXPECT_THROW(ptx::Module(text.substr(0, length), "a100"), InputError) << length;
}

}  // namespace
}  // namespace lastbit::test
