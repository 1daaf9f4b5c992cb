#include "support/testing.hpp"

namespace lastbit::test {
namespace {

using testing::ElementsAre;

TEST(Tensor, ViewsShareElementsAndCountInRowMajorOrder) {
  Tensor tensor = Tensor::from_bits(f16, {2, 3}, {0, 1, 2, 3, 4, 5});
  EXPECT_THAT(codes_of(tensor.transposed()), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(codes_of(tensor.slice(1, 1, 2).copy()), ElementsAre(1, 2, 4, 5));
  const Tensor before = tensor.copy();
  tensor.transposed().set_bits(1, 9);
  EXPECT_EQ(tensor.bits(3), 9);
  EXPECT_EQ(before.bits(3), 3);
}

TEST(Tensor, ViewsTakeNegativeAndZeroStrides) {
  const std::vector<std::uint8_t> memory{1, 2, 3};
  EXPECT_THAT(codes_of(Tensor::view(&memory[2], e4m3, {2, 3}, {0, -1})), ElementsAre(3, 2, 1, 3, 2, 1));
}

TEST(Tensor, RefusesWhatItCannotHold) {
  const float value = 1;
  EXPECT_REFUSED(Tensor(f32, {1 << 24, 1 << 24}), "MiB of memory");
  EXPECT_REFUSED(Tensor(f32, {1LL << 40, 0, 1LL << 40}), "limit of 2^48");
  EXPECT_REFUSED(Tensor(f32, {-1}), "negative");
  EXPECT_REFUSED(Tensor(f32, {2}).bits(2), "outside");
  EXPECT_REFUSED(Tensor(f32, {2}).slice(0, 1, 2), "outside");
  EXPECT_REFUSED(Tensor::view(&value, f32, {1}).set_bits(0, 0), "read-only");
  EXPECT_REFUSED(Tensor::from_bits(e2m1, {2}, {1, 0x12}), "element [1] is 0x12");
  EXPECT_REFUSED(Tensor::from_bits(f16, {2}, {1}), "1 were given");
  EXPECT_REFUSED(Tensor::from_values(e4m3, {1, 2}, {1, 0.3}), "element [0,1] is 0.3");
  EXPECT_REFUSED(Tensor::from_values(e4m3, {1}, {HUGE_VAL}), "cannot hold");
}

}  // namespace
}  // namespace lastbit::test
