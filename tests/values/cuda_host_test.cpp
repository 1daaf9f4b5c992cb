// The cuda profile against the host code of the toolkit's headers. No GPU takes part.
#include <gtest/gtest.h>

#include "lastbit/op.hpp"
#include "support/random.hpp"

#if __has_include(<cuda_fp16.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace lastbit::test {
namespace {

template <typename Half>
void expect_host_arithmetic(const Format& format) {
  // Every code is a first operand. Its partner is itself, its opposite, a near value, an edge or any code.
  const std::uint64_t infinity = encode({.kind = Number::Kind::infinite}, format).code;
  internal::Random random(1);
  std::vector<std::uint64_t> a(65536);
  std::vector<std::uint64_t> b(a.size());
  for (std::uint64_t i = 0; i < a.size(); ++i) {
    const std::array<std::uint64_t, 6> partners{
        i, i ^ (random.next() >> 52), 0, infinity, random.next(), random.next()};
    a[i] = i;
    b[i] = (partners[random.below(6)] ^ (random.next() & 0x8000)) & 0xffff;
  }
  for (const std::uint64_t x : {std::uint64_t{0}, infinity, infinity + 1}) {
    for (const std::uint64_t signs : {0, 1, 2, 3}) {
      a.push_back(x | (signs & 1) << 15);
      b.push_back(x | (signs & 2) << 14);
    }
  }
  const std::vector both{Tensor::from_bits(format, {std::ssize(a)}, a),
                         Tensor::from_bits(format, {std::ssize(b)}, b)};

  using Code = std::uint16_t;
  const auto expect = [&](const char* name, const std::function<Code(Half, Half)>& host, int arity = 2,
                          bool sat = false) {
    const Tensor got =
        op(name, {both.begin(), both.begin() + arity}, {.like = {Vendor::cuda}, .sat = sat, .threads = 1});
    for (std::int64_t i = 0; i < got.size(); ++i) {
      const Code want =
          host(std::bit_cast<Half>(static_cast<Code>(a[i])), std::bit_cast<Half>(static_cast<Code>(b[i])));
      ASSERT_EQ(got.bits(i), want) << name << std::hex << ' ' << a[i] << ' ' << b[i];
    }
  };
#define VALUE_OF(call) [](Half x, [[maybe_unused]] Half y) { return std::bit_cast<Code>(call); }
#define TRUTH_OF(function) [](Half x, Half y) { return Code{function(x, y)}; }
  expect("add", VALUE_OF(__hadd(x, y)));
  expect("sub", VALUE_OF(__hsub(x, y)));
  expect("mul", VALUE_OF(__hmul(x, y)));
  expect("div", VALUE_OF(__hdiv(x, y)));
  expect("add", VALUE_OF(__hadd_sat(x, y)), 2, true);
  expect("sub", VALUE_OF(__hsub_sat(x, y)), 2, true);
  expect("mul", VALUE_OF(__hmul_sat(x, y)), 2, true);
  expect("min", VALUE_OF(__hmin(x, y)));
  expect("max", VALUE_OF(__hmax(x, y)));
  // For two zeros, the host's bf16 __hmin_nan and __hmax_nan return the first, against their own comments
  // and PTX. The profile orders the zeros, as every other form does.
  expect("min_nan", VALUE_OF(__heq(x, y) ? __hmin(x, y) : __hmin_nan(x, y)));
  expect("max_nan", VALUE_OF(__heq(x, y) ? __hmax(x, y) : __hmax_nan(x, y)));
  expect("abs", VALUE_OF(__habs(x)), 1);
  expect("neg", VALUE_OF(__hneg(x)), 1);
  expect("eq", TRUTH_OF(__heq));
  expect("ne", TRUTH_OF(__hne));
  expect("lt", TRUTH_OF(__hlt));
  expect("le", TRUTH_OF(__hle));
  expect("gt", TRUTH_OF(__hgt));
  expect("ge", TRUTH_OF(__hge));
  expect("equ", TRUTH_OF(__hequ));
  expect("neu", TRUTH_OF(__hneu));
  expect("ltu", TRUTH_OF(__hltu));
  expect("leu", TRUTH_OF(__hleu));
  expect("gtu", TRUTH_OF(__hgtu));
  expect("geu", TRUTH_OF(__hgeu));
#undef VALUE_OF
#undef TRUTH_OF
}

TEST(CudaHostArithmetic, Half) { expect_host_arithmetic<__half>(formats::f16); }
TEST(CudaHostArithmetic, Bfloat16) { expect_host_arithmetic<__nv_bfloat16>(formats::bf16); }

}  // namespace
}  // namespace lastbit::test

#else

TEST(CudaHostArithmetic, NeedsTheToolkit) {
  GTEST_SKIP() << "NOT CHECKED: cuda_fp16.h is missing; set CUDA_PATH";
}

#endif
