#include <cmath>

#include "support/testing.hpp"

namespace lastbit::test::op_verdicts {
namespace {

using testing::HasSubstr;

Tensor single(double value, const Format& format = f32) { return Tensor::from_values(format, {1}, {value}); }

// The verdict on a result that lies `steps` codes above the correctly rounded one.
Report off_by(std::int64_t steps, const char* name, const std::vector<Tensor>& operands, const char* bound) {
  Tensor got = op(name, operands);
  got.set_bits(0, got.bits(0) + steps);
  return check_op(name, operands, got, {}, {.bound = bound});
}

// The offsets that pass.
std::pair<std::int64_t, std::int64_t> accepted(const char* name, const std::vector<Tensor>& operands,
                                               const char* bound) {
  std::pair<std::int64_t, std::int64_t> range;
  while (off_by(range.first - 1, name, operands, bound).verdict == Verdict::plausible) --range.first;
  while (off_by(range.second + 1, name, operands, bound).verdict == Verdict::plausible) ++range.second;
  return range;
}

#define EXPECT_ACCEPTED(low, high, ...) EXPECT_THAT(accepted(__VA_ARGS__), testing::Pair(low, high))

TEST(OpBounds, CudaCountsStepsAndOpenClMeasuresFromTheTrueValue) {
  // e lies 0.35 ULP above its nearest f32.
  EXPECT_ACCEPTED(-2, 2, "exp", {single(1)}, "cuda");
  EXPECT_ACCEPTED(-2, 3, "exp", {single(1)}, "opencl");
  // At a power of two the ULP is the smaller gap, and a step up is two of them.
  EXPECT_ACCEPTED(-2, 2, "exp2", {single(3)}, "cuda");
  EXPECT_ACCEPTED(-3, 1, "exp2", {single(3)}, "opencl");
  EXPECT_ACCEPTED(0, 0, "sqrt", {single(2, f64)}, "opencl");
  EXPECT_ACCEPTED(-1, 1, "exp", {single(1, f64)}, "cuda");
  EXPECT_ACCEPTED(-2, 2, "div", {single(169), single(13)}, "opencl");
}

TEST(OpBounds, AbsoluteRelativeAndGrowingOnes) {
  EXPECT_ACCEPTED(-13, 13, "exp", {single(-10)}, "cuda-fast");
  EXPECT_ACCEPTED(-1, 1, "sqrt", {single(2.25)}, "ptx");  // 1.5 * 2^-23 is 1.5 steps.
  EXPECT_ACCEPTED(-4, 2, "log2", {single(0.5)}, "ptx");   // 2^-22 on each side of -1.
  EXPECT_ACCEPTED(-3, 3, "log2", {single(4096)}, "ptx");  // 12 * 2^-22 is 3 steps.
  EXPECT_ACCEPTED(-2, 2, "log2", {single(4096)}, "cuda-fast");
  const Report report = off_by(1, "rcp", {single(3)}, "ptx");
  EXPECT_EQ(report.tolerance->largest_share, 1);
  EXPECT_EQ(report.tolerance->evidence.level, Evidence::Level::published);
  EXPECT_THAT(to_text(report), HasSubstr("ptx: 1 ULP from the correctly rounded result"));
}

TEST(OpBounds, NothingIsPromisedOutsideTheDomain) {
  const Report report = off_by(100000, "sin", {single(1000)}, "ptx");
  EXPECT_EQ(report.verdict, Verdict::plausible);
  EXPECT_EQ(report.tolerance->unpromised, 1);
  EXPECT_THAT(report.reason, HasSubstr("not judged"));
  EXPECT_EQ(off_by(100000, "sin", {single(300)}, "ptx").verdict, Verdict::wrong);
  EXPECT_EQ(off_by(9, "div", {single(0x1p127), single(3)}, "ptx").verdict, Verdict::wrong);
  EXPECT_EQ(off_by(9, "div", {single(0x1p127), single(0x1p127)}, "ptx").tolerance->unpromised, 1);
}

TEST(OpBounds, SpecialValuesMustMatchInKind) {
  const auto verdict = [](const char* name, double x, std::uint64_t got, const OpOptions& options = {}) {
    return check_op(name, {single(x)}, Tensor::from_bits(f32, {1}, {got}), options, {.bound = "cuda"})
        .verdict;
  };
  EXPECT_EQ(verdict("log", -1, 0xffc00000), Verdict::plausible);
  EXPECT_EQ(verdict("log", 1, 0xffffffff), Verdict::wrong);
  EXPECT_EQ(verdict("exp", 100, 0x7f7fffff), Verdict::wrong);
  EXPECT_EQ(verdict("exp", 100, 0x7f800001), Verdict::wrong);
  EXPECT_EQ(verdict("sin", -0.0, 0), Verdict::wrong);
  EXPECT_EQ(verdict("exp2", -130, 0), Verdict::wrong);
  EXPECT_EQ(verdict("exp2", -126, 0, {.ftz = true}), Verdict::plausible);
  EXPECT_EQ(verdict("exp2", -125, 0, {.ftz = true}), Verdict::wrong);
  EXPECT_EQ(check_op("exp2", {single(-130, bf16)}, single(0, bf16), {}, {.bound = "ptx"}).verdict,
            Verdict::exact);
  // Intel CM's fast power takes the magnitude of the base.
  EXPECT_EQ(check_op("pow", {single(-2), single(3)}, single(8), {}, {.bound = "opencl"}).verdict,
            Verdict::wrong);
}

TEST(OpBounds, RefusesWhatNoVendorStates) {
  EXPECT_REFUSED(off_by(0, "exp", {single(1)}, "metal"), "choose from cuda");
  EXPECT_REFUSED(off_by(0, "exp", {single(1)}, "ptx"), "it covers exp2");
  EXPECT_REFUSED(off_by(0, "exp", {single(1, e4m3)}, "cuda"), "none in that format");
  EXPECT_REFUSED(check_op("exp", {single(1)}, single(1), {.sat = true}, {.bound = "cuda"}), "plain function");
}

TEST(CheckOp, NamesTheVariantThatGivesTheOutput) {
  const Report report = check_op("div", {single(169), single(13)}, single(13.000001F));
  EXPECT_EQ(report.verdict, Verdict::wrong);
  EXPECT_EQ(report.causes.at(0).id, "reciprocal-multiply");
  const std::vector operands{single(1 + 0x1p-23), single(1 - 0x1p-23), single(-1)};
  EXPECT_EQ(check_op("fma", operands, single(0)).causes.at(0).id, "fusion");
  EXPECT_EQ(check_op("add", {single(0x1p-130), single(0)}, single(0)).causes.at(0).flags, "--ftz");
  EXPECT_EQ(check_op("add", {single(1), single(0x1.8p-24)}, single(1)).causes.at(0).flags, "--round rz");
  EXPECT_THAT(check_op("add", {single(1), single(1)}, single(3)).reason, HasSubstr("no known fault"));
  EXPECT_THAT(check_op("shl", {single(1, u32), single(32, u32)}, single(1, u32), {.like = {Vendor::cuda}})
                  .causes.at(0)
                  .message,
              HasSubstr("masked"));
}

TEST(CheckOp, NanBitsCountOnlyWhereAProfileFixesThem) {
  const std::vector operands{single(0), single(0)};
  const Tensor got = Tensor::from_bits(u32, {1}, {0xffc00000});
  EXPECT_EQ(check_op("div", operands, got).verdict, Verdict::plausible);
  EXPECT_EQ(check_op("div", operands, got, {.like = {Vendor::cuda}}).verdict, Verdict::wrong);
  EXPECT_EQ(check_op("div", operands, got, {.like = {Vendor::torch}}).verdict, Verdict::exact);
}

TEST(CheckOp, StatesTheEvidenceOfTheVeryForm) {
  const auto level = [](const Format& format, Rounding mode) {
    const Tensor one = single(1, format);
    return check_op("mul", {one, one}, one, {.round = mode, .like = {Vendor::cuda}}).profile->evidence.level;
  };
  EXPECT_EQ(level(f16, Rounding::nearest_even), Evidence::Level::recorded);
  EXPECT_EQ(level(bf16, Rounding::nearest_even), Evidence::Level::published);
  EXPECT_EQ(level(f16, Rounding::up), Evidence::Level::assumed);
  EXPECT_EQ(level(e4m3, Rounding::nearest_even), Evidence::Level::assumed);
}

// ESIMD's operator test passes or misjudges each of these.
TEST(CheckOp, HasNoneOfEsimdsBlindSpots) {
  const auto judged = [](std::uint64_t got, std::uint64_t want, const char* bound = "") {
    return check_op("mul", {Tensor::from_bits(f16, {1}, {want}), single(1, f16)},
                    Tensor::from_bits(f16, {1}, {got}), {}, {.bound = bound});
  };
  EXPECT_EQ(judged(0x0000, 0x8000).max_ulp, 0);
  EXPECT_EQ(judged(0x0000, 0x8000).verdict, Verdict::wrong);
  EXPECT_EQ(judged(0x0001, 0x8001).max_ulp, 2);
  EXPECT_EQ(judged(0x7fff, 0x7fff).verdict, Verdict::exact);
  for (const auto& [got, want] :
       {std::pair(0x7bff, 0x7c00), std::pair(0x7c00, 0x7c01), std::pair(0x0000, 0xffff)}) {
    EXPECT_EQ(judged(got, want).max_ulp, std::nullopt);
    EXPECT_EQ(judged(got, want, "opencl").verdict, Verdict::wrong);
  }
  // A relative error is a share of the true value, 2, and not of the output, 4.
  EXPECT_EQ(check_op("sqrt", {single(4)}, single(4), {}, {.bound = "ptx"}).tolerance->largest_share, 0x1p23);
  // One step of tf32 is a mismatch, though it is under 0.001.
  const Tensor word = Tensor::from_bits(f32, {1}, {0x3f801fff});
  const Tensor truncated = cast(word, tf32, {.round = Rounding::toward_zero});
  EXPECT_EQ(check_op("abs", {cast(word, tf32)}, truncated).max_ulp, 1);
}

}  // namespace
}  // namespace lastbit::test::op_verdicts
