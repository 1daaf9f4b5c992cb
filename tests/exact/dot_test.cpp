#include "exact/dot.hpp"

#include "exact/reference.hpp"
#include "inputs/generate.hpp"
#include "support/testing.hpp"

namespace lastbit::test {
namespace {

internal::ExactValue exact_bf16_dot(const std::vector<double>& a, const std::vector<double>& b,
                                    double c = 0) {
  const auto numbers = [](const std::vector<double>& values) {
    std::vector<Number> list(values.size());
    std::ranges::transform(values, list.begin(),
                           [](double x) { return decode(from_double(x, bf16).code, bf16); });
    return list;
  };
  return internal::exact_dot(numbers(a), numbers(b), decode(from_double(c, f32).code, f32));
}

TEST(ExactDot, KeepsWhatADoubleWouldLose) {
  EXPECT_EQ(exact_bf16_dot({0x1p127, 0x1p-133, -0x1p127}, {0x1p127, 0x3p-133, 0x1p127}).hex, "0x1.8p-265");
  EXPECT_EQ(exact_bf16_dot({-0x1p-50}, {0x1p-50}, -1).hex, "-0x1.0000000000000000000000001p+0");
  EXPECT_EQ(exact_bf16_dot({1}, {-2}, 2).hex, "0x0p+0");
  // A tie between two doubles, broken by a bit far below.
  EXPECT_EQ(exact_bf16_dot({0x1p-53}, {1}, 1).nearest, 1);
  EXPECT_EQ(exact_bf16_dot({0x1p-53, 0x1p-100}, {1, 0x1p-100}, 1).nearest, 1 + 0x1p-52);
}

TEST(ExactDot, TakesDoublesAndIntegers) {
  const auto dot = [](const Format& format, std::uint64_t a, std::uint64_t b, std::uint64_t c) {
    return internal::exact_dot(std::array{decode(a, format)}, std::array{decode(b, format)},
                               decode(c, format));
  };
  EXPECT_EQ(dot(f64, 0x3ff0000000000001, 0x3ff0000000000001, 0xbff0000000000002).hex, "0x1p-104");
  EXPECT_EQ(dot(f64, 0x7fe0000000000000, 0x7fe0000000000000, 0).hex, "0x1p+2046");
  EXPECT_EQ(dot(f64, 1, 0x7ff0000000000000, 0).hex, "inf");
  // One and a half of the least subnormal, and then just under that.
  EXPECT_EQ(dot(f64, 3, 0x3fe0000000000000, 0).nearest, 0x2p-1074);
  EXPECT_EQ(dot(f64, 0x8000000000000001, 0x3fe0000000000001, 2).nearest, 0x1p-1074);
  EXPECT_EQ(dot(s8, 0x80, 0x7f, 0xff).nearest, -128 * 127 - 1);
}

TEST(ExactDot, CombinesSpecialsAsIeeeDoes) {
  EXPECT_EQ(exact_bf16_dot({HUGE_VAL, 1}, {-1, 1}).hex, "-inf");
  EXPECT_EQ(exact_bf16_dot({HUGE_VAL}, {0}).hex, "nan");
  EXPECT_EQ(exact_bf16_dot({HUGE_VAL}, {1}, -HUGE_VAL).hex, "nan");
}

// Sums of e4m3 products are exact in a double, in any order.
RC_GTEST_PROP(Reference, EqualsATripleLoop, ()) {
  const Shape size{draw(1, 9), draw(1, 20), draw(1, 200)};
  const Tensor a = internal::normal_tensor(e4m3, {size[0], size[2]}, draw_seed());
  const Tensor b = internal::normal_tensor(e4m3, {size[2], size[1]}, draw_seed());
  internal::Reference reference(size[0], size[1]);
  reference.add_product(internal::Matrix::of(a, 0), internal::Matrix::of(b, 0), {});
  const auto lifted = [](double x) { return x == 0 ? 0 : std::max(std::abs(x), 0x1p-6); };
  const std::int64_t i = draw(0, size[0] - 1);
  const std::int64_t j = draw(0, size[1] - 1);
  double sum = 0;
  double weight = 0;
  for (std::int64_t k = 0; k < size[2]; ++k) {
    sum += a.value(i * size[2] + k) * b.value(k * size[1] + j);
    weight += lifted(a.value(i * size[2] + k)) * lifted(b.value(k * size[1] + j));
  }
  RC_ASSERT(reference.sums[i * reference.pitch + j] == sum);
  RC_ASSERT(reference.weights[i * reference.pitch + j] >= weight);
  RC_ASSERT(reference.weights[i * reference.pitch + j] <= weight * 1.0001);
}

}  // namespace
}  // namespace lastbit::test
