// Math::apply in vectors, once for each instruction set.
#include "attention/math.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/lane_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lastbit::internal::sdpa::HWY_NAMESPACE {

#if HWY_NATIVE_FMA

namespace hn = hwy::HWY_NAMESPACE;

template <bool Flushes>
void apply_step(LaneStep step, const Lanes& x, float* y, const float* z) {
  const hn::CappedTag<float, 16> tag;
  using Floats = hn::Vec<decltype(tag)>;
  const auto flushed = [tag](Floats value) HWY_ATTR {
    if constexpr (!Flushes) return value;
    const auto tiny = hn::Lt(hn::Abs(value), hn::Set(tag, 0x1p-126F));
    return hn::IfThenElse(tiny, hn::And(value, hn::SignBit(tag)), value);
  };
  const auto [values, rows, width] = x;
  for (std::int64_t lane = 0; lane < width; lane += static_cast<std::int64_t>(hn::Lanes(tag))) {
    float* column = values + lane;
    Floats second = hn::LoadU(tag, y + lane);
    if (step == LaneStep::maximum) {
      for (std::int64_t row = 0; row < rows; ++row) {
        const Floats value = hn::LoadU(tag, column + row * width);
        second = hn::IfThenElse(hn::Gt(value, second), value, second);
      }
      hn::StoreU(second, tag, y + lane);
      continue;
    }
    second = flushed(second);
    // With these, a multiply-add gives the bits of a product or of a sum, the signs of zeros included.
    const Floats factor = step == LaneStep::add ? hn::Set(tag, 1.0F) : second;
    const Floats addend = step == LaneStep::add        ? second
                          : step == LaneStep::multiply ? hn::SignBit(tag)
                                                       : flushed(hn::LoadU(tag, z + lane));
    for (std::int64_t row = 0; row < rows; ++row) {
      float* place = column + row * width;
      hn::StoreU(flushed(hn::MulAdd(flushed(hn::LoadU(tag, place)), factor, addend)), tag, place);
    }
  }
}

void apply_lanes(LaneStep step, const Lanes& x, float* y, const float* z, bool flushes) {
  flushes ? apply_step<true>(step, x, y, z) : apply_step<false>(step, x, y, z);
}

LaneKernel target_lane_kernel() { return apply_lanes; }

#else

LaneKernel target_lane_kernel() { return nullptr; }

#endif

}  // namespace lastbit::internal::sdpa::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lastbit::internal::sdpa {

HWY_EXPORT(target_lane_kernel);

LaneKernel best_lane_kernel() { return HWY_DYNAMIC_DISPATCH(target_lane_kernel)(); }

}  // namespace lastbit::internal::sdpa
#endif
