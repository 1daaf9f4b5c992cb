// The f32 arithmetic between a kernel's matrix instructions, by either path.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <span>

#include "kernel/math.hpp"
#include "sfu/sfu.hpp"

namespace lastbit::internal::sdpa {

/// Rows of `width` floats. Each lane belongs to one query, so nothing ever crosses from one to another.
struct Lanes {
  float* values = nullptr;
  std::int64_t rows = 0;
  std::int64_t width = 0;

  [[nodiscard]] float* row(std::int64_t index) const { return values + index * width; }
  [[nodiscard]] Lanes part(std::int64_t first, std::int64_t count = 1) const {
    return {row(first), count, width};
  }
};

/// `x` becomes x * y, x + y or fma(x, y, z); or `y` becomes the largest of itself and x, NaNs aside.
enum class LaneStep : std::uint8_t { multiply, add, fused, maximum };

/// `y` and `z` have one value for each lane.
using LaneKernel = void (*)(LaneStep step, const Lanes& x, float* y, const float* z, bool flushes);

/// Null if this processor has no vectors with a fused multiply-add.
[[nodiscard]] LaneKernel best_lane_kernel();

/// Needs the default floating-point state.
class Math {
 public:
  Math(Path path, bool flushes)
      : path_(path), flushes_(flushes), kernel_(path == Path::tuned ? best_lane_kernel() : nullptr) {}

  [[nodiscard]] float add(float x, float y) const;
  [[nodiscard]] float multiply(float x, float y) const;
  [[nodiscard]] float fma(float x, float y, float z) const;
  /// The special-function unit's, in the form with `.ftz` if this arithmetic flushes.
  [[nodiscard]] float approx(sfu::Function function, float x) const;

  void apply(LaneStep step, const Lanes& x, float* y, const float* z = nullptr) const;
  void ex2(const Lanes& x, bool ftz) const;

 private:
  [[nodiscard]] std::uint64_t operand(float x) const;
  [[nodiscard]] float result(std::uint64_t code) const;

  Path path_;
  bool flushes_;
  LaneKernel kernel_;
};

inline constexpr float log2_e = std::numbers::log2e_v<float>;
inline constexpr float ln_2 = std::numbers::ln2_v<float>;

[[nodiscard]] inline std::uint32_t word_of(float x) { return std::bit_cast<std::uint32_t>(x); }
[[nodiscard]] inline float float_of(std::uint64_t code) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(code));
}

/// Correctly rounded, where CUDA's `logf` and `log2f` may be off by one in the last place.
[[nodiscard]] float logarithm(float x, bool base_two = false);

}  // namespace lastbit::internal::sdpa
