// The P3109 variants are held against gfloat in test_cast_peers.py.
#include "support/testing.hpp"

namespace lastbit::test {
namespace {

using Variant = Stochastic::Variant;

// `count` copies of a value, rounded with the words in turn.
std::vector<std::uint64_t> rounded_with(Variant variant, const Format& from, double value, const Format& to,
                                        const std::vector<std::uint64_t>& words, std::int64_t count) {
  const Tensor input = Tensor::from_values(from, {count}, std::vector(count, value));
  return codes_of(cast(
      input, to,
      {.round = Rounding::stochastic,
       .stochastic = {.variant = variant, .random = Tensor::from_bits(u32, {std::ssize(words)}, words)}}));
}

TEST(StochasticCast, EachVendorReadsItsOwnBitsOfTheWord) {
  using testing::ElementsAre;
  // 1.03125 lies a quarter of the way from 40 to 41.
  EXPECT_THAT(rounded_with(Variant::hip, f32, 1.03125, e4m3fnuz, {0x000c0000, 0xfff00000, 0xbffff}, 3),
              ElementsAre(0x41, 0x40, 0x40));
  EXPECT_THAT(rounded_with(Variant::amd, f32, 1.03125, e4m3fnuz, {0x000c0000, 0xfff00000, 0xbfffffff}, 3),
              ElementsAre(0x40, 0x41, 0x40));
  EXPECT_THAT(rounded_with(Variant::intel, f16, 1.0625, e5m2, {0xc0, 0xffffffbf}, 2),
              ElementsAre(0x3d, 0x3c));
  EXPECT_THAT(rounded_with(Variant::intel, f32, 1 + 0x1p-23, f16, {0x1fff, 0xfffffffe}, 2),
              ElementsAre(0x3c01, 0x3c00));
  EXPECT_THAT(rounded_with(Variant::nvidia, f32, 1 + 0x1p-11, f16, {0xefff1000, 0x1000efff}, 4),
              ElementsAre(0x3c01, 0x3c00, 0x3c00, 0x3c01));
  EXPECT_THAT(rounded_with(Variant::nvidia, f32, -1 - 0x1p-8, bf16, {0x80007fff}, 2),
              ElementsAre(0xbf80, 0xbf81));
  EXPECT_THAT(rounded_with(Variant::nvidia, f32, 1.0625, e4m3, {0x00018000, 0x80000001}, 8),
              ElementsAre(0x39, 0x38, 0x38, 0x39, 0x38, 0x39, 0x39, 0x38));
  EXPECT_THAT(rounded_with(Variant::nvidia, f32, 0x1p-11, e4m3, {0xc000bffe}, 4), ElementsAre(0, 0, 1, 0));
}

TEST(StochasticCast, ASeedGivesOneUnbiasedResultOnAnyThreadsAndStrides) {
  constexpr std::int64_t side = 600;
  const Tensor value = Tensor::from_values(f32, {}, {1.03125});
  const Tensor input = Tensor::view(value.data(), f32, {side, side}, {0, 0});
  const auto seeded = [](const Tensor& tensor, std::uint64_t seed, int threads) {
    const Tensor output =
        cast(tensor, e4m3, {.round = Rounding::stochastic, .stochastic = {.seed = seed}, .threads = threads});
    return std::string(reinterpret_cast<const char*>(output.data()), output.size());
  };
  const std::string codes = seeded(input, 7, 1);
  EXPECT_TRUE(codes == seeded(input.copy(), 7, 3));
  EXPECT_FALSE(codes == seeded(input, 8, 1));
  EXPECT_NEAR(std::ranges::count(codes, 0x39), 0.25 * side * side, 1300);  // Five standard deviations.
  EXPECT_EQ(std::ranges::count(codes, 0x38) + std::ranges::count(codes, 0x39), side * side);
}

TEST(StochasticCast, BitsThatDoNotSuitAreRefused) {
  const Tensor input(f32, {6});
  const auto with = [&](const Format& to, const Stochastic& bits) {
    return cast(input, to, {.round = Rounding::stochastic, .stochastic = bits});
  };
  EXPECT_REFUSED(with(e4m3, {}), "--seed or --random");
  EXPECT_REFUSED(with(e4m3, {.random = Tensor(u32, {6}), .seed = 1}), "--seed or --random");
  EXPECT_REFUSED(with(e4m3, {.random = Tensor(u32, {5})}), "must be [6]");
  EXPECT_REFUSED(with(e4m3, {.random = input}), "unsigned integers");
  EXPECT_REFUSED(with(e4m3, {.random = Tensor(u8, {6}), .bits = 9}), "9 bits or more");
  EXPECT_REFUSED(with(e4m3, {.seed = 1, .bits = 0}), "1 to 32");
  EXPECT_REFUSED(with(e4m3, {.variant = Variant::nvidia, .random = Tensor(u32, {2})}), "must be a multiple");
  EXPECT_REFUSED(with(e2m1, {.variant = Variant::nvidia, .seed = 1}), "not for f32 to e2m1");
  EXPECT_REFUSED(cast(input, e4m3, {.stochastic = {.seed = 1}}), "add --round stochastic");
  const Tensor one(f16, {1, 1});
  EXPECT_REFUSED(gemm(one, one, {.arch = "sm90", .out_round = Rounding::stochastic}), "lastbit cast");
}

}  // namespace
}  // namespace lastbit::test
