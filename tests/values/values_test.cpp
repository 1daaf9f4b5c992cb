#include "lastbit/values.hpp"

#include <gtest/gtest.h>

#include <sstream>
#include <unordered_set>

#include "lastbit/op.hpp"
#include "support/random.hpp"

namespace lastbit::test {
namespace {

template <typename T>
using Limits = std::numeric_limits<T>;

template <typename... T>
constexpr bool are_plain_values =
    ((std::is_trivial_v<T> && std::is_standard_layout_v<T> && sizeof(T) == T::format.bytes() &&
      std::is_convertible_v<T, float> && !std::is_convertible_v<float, T> && !std::is_convertible_v<int, T> &&
      std::is_same_v<decltype(T{} * T{}), T> && std::is_same_v<decltype(T{} * 2), float> &&
      std::is_same_v<decltype(2.0 + T{}), double> && T(2) * T(2) == T(4)) &&
     ...);
static_assert(are_plain_values<f16, bf16, tf32, e4m3, e5m2, e4m3fnuz, e5m2fnuz, e3m2, e2m3, e2m1, e8m0>);
static_assert(std::is_same_v<decltype(f16{} + bf16{}), float> && !std::is_convertible_v<f16, bf16>);
static_assert(sqrt(f16(2)).bits() == 0x3da8 && fma(bf16(2), bf16(3), bf16(4)) == 10 &&
              floor(e4m3(-2.5)) == -3);

// The figures of the formats' own specifications.
static_assert(Limits<f16>::max() == 65504 && Limits<f16>::min() == 0x1p-14 &&
              Limits<f16>::epsilon() == 0x1p-10);
static_assert(Limits<f16>::digits10 == 3 && Limits<f16>::max_digits10 == 5 &&
              Limits<f16>::max_exponent == 16);
static_assert(Limits<f16>::min_exponent10 == -4 && Limits<f16>::max_exponent10 == 4);
static_assert(Limits<bf16>::infinity().bits() == 0x7f80 && Limits<tf32>::denorm_min() == 0x1p-136);
static_assert(Limits<e4m3>::lowest() == -448 && !Limits<e4m3>::has_infinity &&
              Limits<e4m3>::max_exponent == 9);
static_assert(Limits<e5m2fnuz>::max() == 57344 && Limits<e5m2fnuz>::quiet_NaN().bits() == 0x80);
static_assert(Limits<e2m1>::max() == 6 && !Limits<e2m1>::has_quiet_NaN && Limits<e3m2>::min() == 0.25);
static_assert(Limits<e8m0>::lowest() == 0x1p-127 && Limits<e8m0>::max() == 0x1p127 &&
              !Limits<e8m0>::is_signed);

template <typename Like, typename T>
constexpr bool has_limits_of() {
  using A = Limits<Like>;
  using B = Limits<T>;
  return A::digits == B::digits && A::digits10 == B::digits10 && A::max_digits10 == B::max_digits10 &&
         A::min_exponent == B::min_exponent && A::max_exponent == B::max_exponent &&
         A::min_exponent10 == B::min_exponent10 && A::max_exponent10 == B::max_exponent10 &&
         A::max() == B::max() && A::denorm_min() == B::denorm_min() && A::epsilon() == B::epsilon();
}
static_assert(has_limits_of<float, Float<formats::f32>>());

// op() is judged elsewhere; this ties each operator and function to it.
template <typename T>
void expect_the_results_of_op() {
  internal::Random random(1);
  std::array<std::vector<std::uint64_t>, 2> codes;
  for (int i = 0; i < 600; ++i) codes[i % 2].push_back(T::from_bits(random.next()).bits());
  const std::vector both{Tensor::from_bits(T::format, {300}, codes[0]),
                         Tensor::from_bits(T::format, {300}, codes[1])};
  const auto expect = [&](const char* name, int arity, T (*function)(T, T)) {
    const Tensor want =
        op(name, {both.begin(), both.begin() + arity}, {.overflow = T::overflow, .threads = 1});
    for (int i = 0; i < 300; ++i) {
      ASSERT_EQ(function(T::from_bits(codes[0][i]), T::from_bits(codes[1][i])).bits(), want.bits(i)) << name;
    }
  };
  expect("add", 2, [](T x, T y) { return x + y; });
  expect("sub", 2, [](T x, T y) { return x - y; });
  expect("mul", 2, [](T x, T y) { return x * y; });
  expect("div", 2, [](T x, T y) { return x / y; });
  expect("rem", 2, fmod<T>);
  expect("remainder", 2, remainder<T>);
  expect("min", 2, fmin<T>);
  expect("max", 2, fmax<T>);
  expect("pow", 2, pow<T>);
  expect("sqrt", 1, [](T x, T) { return sqrt(x); });
  expect("ceil", 1, [](T x, T) { return ceil(x); });
  expect("roundeven", 1, [](T x, T) { return rint(x); });
  expect("tanh", 1, [](T x, T) { return tanh(x); });
}

TEST(Values, GiveTheResultsOfOp) {
  expect_the_results_of_op<f16>();
  expect_the_results_of_op<tf32>();
  expect_the_results_of_op<e4m3fnuz::Saturating>();
  expect_the_results_of_op<e8m0>();
}

template <typename T>
void expect_the_order_of_floats() {
  for (unsigned pair = 0; pair < 65536; ++pair) {
    const T x = T::from_bits(pair >> 8);
    const T y = T::from_bits(pair);
    ASSERT_TRUE((x <=> y) == (float{x} <=> float{y}) && (x != y) == (float{x} != float{y})) << pair;
    ASSERT_TRUE(x != y || std::hash<T>{}(x) == std::hash<T>{}(y)) << pair;
    if (x < y) {
      const T next = nextafter(x, y);
      ASSERT_TRUE(x < next && next <= y && nextafter(next, x) == x) << pair;
    }
  }
}

TEST(Values, CompareHashAndStepAsFloatsDo) {
  expect_the_order_of_floats<e5m2>();
  expect_the_order_of_floats<e4m3fnuz>();
  expect_the_order_of_floats<e8m0>();
  EXPECT_EQ((std::unordered_set{tf32::from_bits(0x3f800000), tf32::from_bits(0x3f800001)}.size()), 1);
}

TEST(Values, ClassifyAsTheCLibraryDoes) {
  for (unsigned code = 0; code < 65536; ++code) {
    const auto wide = std::bit_cast<float>(code << 16);
    const bf16 x = bf16::from_bits(code);
    ASSERT_TRUE(fpclassify(x) == std::fpclassify(wide) && signbit(x) == std::signbit(wide)) << code;
    ASSERT_EQ(abs(x).bits(), code & 0x7fff);
    ASSERT_TRUE(isnan(x) || (x == wide && round(x) == std::round(wide) && trunc(x) == std::trunc(wide)))
        << code;
  }
}

TEST(Values, ConvertAndAssignWithOneRounding) {
  EXPECT_EQ(bf16(16842753).bits(), 0x4b81);
  EXPECT_EQ(bf16(INT64_MIN), -0x1p63);
  EXPECT_EQ(e4m3(1000, Rounding::toward_zero), 448);
  EXPECT_EQ(e4m3::stochastic(17, 0x7fffffff), 16);
  EXPECT_EQ(e4m3::stochastic(17, 0x80000000), 18);
  EXPECT_THROW(e4m3(17, Rounding::stochastic), InputError);
  f16 x(1);
  x += 0x1p-11 + 0x1p-40;
  EXPECT_EQ(x.bits(), 0x3c01);
  EXPECT_EQ((x++).bits(), 0x3c01);
  EXPECT_EQ(--x, 1);
  EXPECT_EQ(ldexp(x, INT32_MAX), INFINITY);
  EXPECT_EQ(static_cast<std::int8_t>(f16(-300)), -128);
  EXPECT_EQ(static_cast<int>(f16(-2.75)), -2);
  EXPECT_EQ(static_cast<int>(Limits<f16>::quiet_NaN()), 0);
  EXPECT_TRUE(static_cast<bool>(f16(0.25)));
  EXPECT_THROW(e2m1(0) / e2m1(0), InputError);
  EXPECT_EQ(-e8m0(4), -4);
}

TEST(Values, SurviveAStream) {
  for (unsigned code = 0; code < 0x7c00; code += 7) {
    std::stringstream text;
    f16 back{};
    text << -f16::from_bits(code);
    text >> back;
    ASSERT_EQ(back.bits(), code | 0x8000);
  }
  f16 kept(3);
  EXPECT_FALSE(std::istringstream("three") >> kept);
  EXPECT_EQ(kept, 3);
}

TEST(Values, HaveNoneOfHipblasltsFaults) {
  const e4m3 minus_zero = e4m3::from_bits(0x80);
  EXPECT_TRUE(iszero(minus_zero) && !isnan(minus_zero) && !isinf(minus_zero));
  EXPECT_TRUE(isnan(e4m3::from_bits(0x7f)) && isnan(e4m3::from_bits(0xff)));
  EXPECT_FALSE(iszero(e5m2fnuz::from_bits(0x80)));
  EXPECT_FALSE(isinf(e5m2fnuz::from_bits(0x80)) || isinf(e4m3fnuz::from_bits(0x80)));
  const e4m3 nan = e4m3::from_bits(0x7f);
  EXPECT_FALSE(nan == e4m3::from_bits(0x7f));
  EXPECT_TRUE(minus_zero == e4m3{});
  EXPECT_NEAR(1e39 * e4m3(0x1p-9), 1.953125e36, 1e24);
  // Saturation is asked for by type, and a mixed sum is a float as any mixed operation is.
  EXPECT_EQ(e4m3(16) + e4m3(1), 16);
  EXPECT_TRUE(isnan(e4m3(448) + e4m3(448)));
  EXPECT_EQ(e4m3::Saturating(448) + e4m3::Saturating(448), 448);
  EXPECT_EQ(e4m3(16) + e5m2(1), 17);
  EXPECT_EQ(e4m3(448) + e5m2(448), 896);
}

TEST(Values, HaveNoneOfCntksFaults) {
  EXPECT_EQ((-f16(0)).bits(), 0x8000);
  EXPECT_EQ(f16(1 + 0x1p-11 + 0x1p-40).bits(), 0x3c01);
  EXPECT_EQ(fmax(Limits<f16>::quiet_NaN(), f16(1)), 1);
  EXPECT_EQ(fmax(f16(1), Limits<f16>::quiet_NaN()), 1);
  EXPECT_EQ(f16(1) + 2049, 2050);
  EXPECT_EQ(tf32(std::bit_cast<float>(0x3f801fff)).bits(), 0x3f802000);  // ESIMD's host type truncates.
}

}  // namespace
}  // namespace lastbit::test
