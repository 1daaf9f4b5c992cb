// Loops of the instructions that the H100's unit cannot do without, in registers and with nothing to wait
// for.
#include "floor.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "floor.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lastbit::bench::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> floats;
constexpr hn::ScalableTag<double> doubles;
constexpr hn::ScalableTag<std::int32_t> ints;
constexpr hn::ScalableTag<std::uint8_t> bytes;
constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(floats));

// The compiler has to compute this value, and learns nothing about it.
template <typename Vector>
HWY_INLINE void conceal(Vector& x) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  asm volatile("" : "+m"(x));
#elif HWY_ARCH_X86
  asm volatile("" : "+v"(x.raw));
#else
  asm volatile("" : "+w"(x.raw));
#endif
}

// For each step of 16 products on one vector: 32 multiply-adds in f64, and 31 instructions that find its
// exponent, count its signs, align c and round. The simplest kind stands for those.
void biased_loop(std::int64_t products) {
  auto factor = hn::Set(doubles, 1e-9);
  auto byte = hn::Set(bytes, 1);
  decltype(factor) sums[10];
  for (auto& sum : sums) sum = hn::Zero(doubles);
  for (std::int64_t done = 0; done < products; done += 5 * 16 * lanes) {
#pragma GCC unroll 160
    for (int i = 0; i < 5 * 32; ++i) {
      sums[i % 10] = hn::MulAdd(factor, factor, sums[i % 10]);
      conceal(sums[i % 10]);
      if (i % 32 == 0) continue;
      conceal(byte);
      auto other = hn::Add(byte, byte);
      conceal(other);
    }
    conceal(factor);
  }
}

// Highway's own conversion spends three more instructions on saturation.
HWY_INLINE auto truncated(hn::Vec<decltype(floats)> x) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  return hn::ConvertTo(ints, x);
#else
  using Ints = hn::Vec<decltype(ints)>;
  using Native [[gnu::vector_size(sizeof x)]] = std::int32_t;
  return Ints{reinterpret_cast<decltype(Ints{}.raw)>(__builtin_convertvector(x.raw, Native))};
#endif
}

// For each product: multiply, scale to the grid, truncate, and add.
void scaling_loop(std::int64_t products) {
  decltype(hn::Zero(ints)) sums[8];
  for (auto& sum : sums) sum = hn::Zero(ints);
  auto factor = hn::Set(floats, 1.5F);
  for (std::int64_t done = 0; done < products; done += 8 * lanes) {
#pragma GCC unroll 8
    for (auto& sum : sums) {
      conceal(factor);
      sum = hn::Add(sum, truncated(factor * factor * factor));
      conceal(sum);
    }
  }
}

}  // namespace lastbit::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lastbit::bench {

HWY_EXPORT(biased_loop);
HWY_EXPORT(scaling_loop);

void run_biased_floor(std::int64_t products) { HWY_DYNAMIC_DISPATCH(biased_loop)(products); }
void run_scaling_floor(std::int64_t products) { HWY_DYNAMIC_DISPATCH(scaling_loop)(products); }

}  // namespace lastbit::bench
#endif
