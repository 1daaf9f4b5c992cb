#include "inputs/fill.hpp"

#include <cmath>
#include <set>

#include "inputs/generate.hpp"
#include "recording/case.hpp"
#include "support/testing.hpp"

namespace lastbit::test {
namespace {

using ::testing::ElementsAre;

Tensor fill_of(const Format& format, const std::string& fill, std::int64_t count) {
  return internal::filled({.format = std::string(format.name), .shape = {count}, .fill = fill, .seed = 5})
      .reinterpreted(format);
}

TEST(Fill, PartsShareTheElements) {
  EXPECT_THAT(codes_of(fill_of(f16, "every; only 1 3c00; choose 7; nibbles a", 8)),
              ElementsAre(0, 1, 0, 0x3c00, 7, 7, 0xaaaa, 0xaaaa));
}

TEST(Fill, NormalIsThatOfTheOtherCommands) {
  EXPECT_EQ(codes_of(fill_of(bf16, "normal", 100)), codes_of(internal::normal_tensor(bf16, {100}, 5)));
}

TEST(Fill, BinadesReachBothEndsAndNoFurther) {
  const Tensor tensor = fill_of(f32, "binades -130 -120", 2000);
  std::set<int> exponents;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    if (tensor.value(i) != 0) exponents.insert(std::ilogb(tensor.value(i)));
  }
  EXPECT_EQ(exponents.size(), 11);
  EXPECT_EQ(*exponents.begin(), -130);
  EXPECT_EQ(*exponents.rbegin(), -120);
}

TEST(Fill, HardHasEveryKindOfValue) {
  EXPECT_THAT(codes_of(fill_of(f16, "hard", 4096)),
              ::testing::IsSupersetOf(
                  {0x0000, 0x8000, 0x0001, 0x03ff, 0x0400, 0x3c00, 0x7bff, 0x7c00, 0xfc00, 0x7c01, 0x7fff}));
}

TEST(Fill, TiesAreEveryMidpointBetweenItsNeighbours) {
  const Tensor tensor = fill_of(f32, "ties e4m3", 768);
  std::set<double> midpoints;
  for (std::int64_t i = 1; i < tensor.size(); i += 3) {
    EXPECT_EQ(tensor.bits(i - 1) + 1, tensor.bits(i));
    EXPECT_EQ(tensor.bits(i + 1) - 1, tensor.bits(i));
    midpoints.insert(tensor.value(i));
  }
  for (std::uint64_t code = 0; code < 0x7e; ++code) {
    const double midpoint = (to_double(code, e4m3) + to_double(code + 1, e4m3)) / 2;
    EXPECT_TRUE(midpoints.contains(midpoint) && midpoints.contains(-midpoint)) << midpoint;
  }
  EXPECT_TRUE(midpoints.contains(464));
}

TEST(Fill, LargeTermsCancelAgainstAMirroredOperand) {
  constexpr std::int64_t stride = 3;
  constexpr std::int64_t extent = 5;
  const Tensor plain = fill_of(f32, "mirrored 3 5", 200 * stride * extent);
  const Tensor large = fill_of(f32, "cancelling 3 5 40", plain.size());
  std::int64_t cancelling = 0;
  std::set<std::uint64_t> codes;
  for (std::int64_t i = 0; i < plain.size(); ++i) {
    const std::int64_t position = i / stride % extent;
    const std::int64_t partner = i - position * stride + (extent - 1 - position) * stride;
    EXPECT_EQ(plain.bits(i), plain.bits(partner));
    codes.insert(plain.bits(i));
    if (std::abs(large.value(i)) < 6) continue;
    EXPECT_EQ(large.value(i), -large.value(partner));
    ++cancelling;
  }
  EXPECT_EQ(codes.size(), 200 * stride * 3);
  EXPECT_NEAR(cancelling, 200 * stride * 2, 100);
}

TEST(Fill, BadRecipesAreRefused) {
  for (const char* fill :
       {"", "normal 1", "normal; hard", "binades 2 1", "binades 1 99999", "binades x 1", "ties s8", "ties",
        "only 3 1", "only -1 1", "only 1", "choose", "choose 10000", "nibbles 10", "mirrored 0 2",
        "mirrored 1", "cancelling 1 0 3", "cancelling 1 2"}) {
    EXPECT_REFUSED(fill_of(f16, fill, 3), "docs/recordings.md") << fill;
  }
  EXPECT_REFUSED(fill_of(u8, "normal", 3), "does not suit u8");
}

TEST(Case, SurvivesItsStoredForm) {
  const internal::Case one{
      .name = "x",
      .op = "conv",
      .min_sm = 80,
      .settings = {{"alpha", 0.1}, {"fast", true}, {"pad", Shape{1, 2}}, {"split_k", std::int64_t{3}}},
      .inputs = {{"w", {"f16", {2, 3}, "hard", 7, "0badf00d"}}},
      .output = {"f32", {2}}};
  const internal::Case back = internal::parse_case(internal::case_json(one));
  EXPECT_EQ(back.settings, one.settings);
  EXPECT_EQ(back.inputs.at("w").seed, 7);
  EXPECT_EQ(internal::case_json(back), internal::case_json(one));
}

}  // namespace
}  // namespace lastbit::test
