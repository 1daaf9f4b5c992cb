// Eigen picks its vectors when it is compiled, so a portable build would get SSE2. This picks them at run
// time.
#include "exact/reference.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "exact/value.hpp"
#include "exact/value_reader.hpp"
#include "support/integer.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "exact/reference.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/cache_control.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lastbit::internal::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// c [rows][columns] += a [rows][depth] * b [depth][columns]. Rows come in fours, and columns in 128 bytes.
template <typename T>
HWY_INLINE void multiply_add(const T* a, const T* b, T* c, std::int64_t rows, std::int64_t columns,
                             std::int64_t depth, std::int64_t pitch) {
  const hn::CappedTag<T, 64 / sizeof(T)> tag;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(tag));
  for (std::int64_t j = 0; j < columns; j += 2 * lanes) {
    for (std::int64_t i = 0; i < rows; i += 4) {
      const auto place = [&](int v) { return c + (i + v / 2) * pitch + j + v % 2 * lanes; };
      hn::Vec<decltype(tag)> sums[8];
#pragma GCC unroll 8
      for (int v = 0; v < 8; ++v) {
        sums[v] = hn::Zero(tag);
        hwy::Prefetch(place(v));
      }
      for (std::int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 8
        for (int v = 0; v < 8; ++v) {
          sums[v] = hn::MulAdd(hn::Set(tag, a[(i + v / 2) * depth + k]),
                               hn::LoadU(tag, b + k * pitch + j + v % 2 * lanes), sums[v]);
        }
      }
#pragma GCC unroll 8
      for (int v = 0; v < 8; ++v) hn::StoreU(hn::Add(hn::LoadU(tag, place(v)), sums[v]), tag, place(v));
    }
  }
}

void multiply_add_doubles(const double* a, const double* b, double* c, std::int64_t rows,
                          std::int64_t columns, std::int64_t depth, std::int64_t pitch) {
  multiply_add(a, b, c, rows, columns, depth, pitch);
}

void multiply_add_floats(const float* a, const float* b, float* c, std::int64_t rows, std::int64_t columns,
                         std::int64_t depth, std::int64_t pitch) {
  multiply_add(a, b, c, rows, columns, depth, pitch);
}

// The counts of these two are multiples of 8.
void weigh_values(const double* values, double* weights, std::int64_t count, double smallest_normal,
                  double of_subnormals) {
  const hn::CappedTag<double, 8> tag;
  for (std::int64_t i = 0; i < count; i += static_cast<std::int64_t>(hn::Lanes(tag))) {
    const auto size = hn::Abs(hn::LoadU(tag, values + i));
    const auto weight =
        hn::IfThenElse(hn::Lt(size, hn::Set(tag, smallest_normal)), hn::Set(tag, of_subnormals), size);
    const auto counts =
        hn::And(hn::Gt(size, hn::Zero(tag)), hn::Le(size, hn::Set(tag, std::numeric_limits<double>::max())));
    hn::StoreU(hn::IfThenElseZero(counts, weight), tag, weights + i);
  }
}

// Returns whether sums of their products stay well within the normal range of a float.
bool narrow_weights(const double* weights, float* narrow, std::int64_t count) {
  const hn::CappedTag<double, 8> tag;
  const hn::Rebind<float, decltype(tag)> half;
  auto least = hn::Set(tag, 1.0);
  auto most = least;
  for (std::int64_t i = 0; i < count; i += static_cast<std::int64_t>(hn::Lanes(tag))) {
    const auto weight = hn::LoadU(tag, weights + i);
    least = hn::IfThenElse(hn::Gt(weight, hn::Zero(tag)), hn::Min(least, weight), least);
    most = hn::Max(most, weight);
    hn::StoreU(hn::DemoteTo(half, weight), half, narrow + i);
  }
  return hn::GetLane(hn::MinOfLanes(tag, least)) >= 0x1p-50 &&
         hn::GetLane(hn::MaxOfLanes(tag, most)) <= 0x1p40;
}

}  // namespace lastbit::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lastbit::internal {
namespace {

HWY_EXPORT(multiply_add_doubles);
HWY_EXPORT(multiply_add_floats);
HWY_EXPORT(weigh_values);
HWY_EXPORT(narrow_weights);

struct Planes {
  std::vector<double> values;
  std::vector<double> weights;
  std::vector<float> narrow;

  void fill(const ValueReader& reader, const Matrix& matrix, std::int64_t rows, std::int64_t pitch,
            double subnormal_weight) {
    values.resize(round_up(rows * pitch, 8));
    weights.resize(values.size());
    const double smallest_normal = matrix.format.is_float() ? two_to(matrix.format.min_exponent()) : 0;
    for (std::int64_t row = 0; row < matrix.rows; ++row) {
      reader.read(matrix, row, std::span(values).subspan(row * pitch, matrix.columns));
    }
    HWY_DYNAMIC_DISPATCH(weigh_values)(values.data(), weights.data(), std::ssize(values), smallest_normal,
                                       smallest_normal * subnormal_weight);
  }

  // A bound needs few bits, and floats take half the time.
  [[nodiscard]] bool narrow_down() {
    narrow.resize(weights.size());
    return HWY_DYNAMIC_DISPATCH(narrow_weights)(weights.data(), narrow.data(), std::ssize(weights));
  }

  // `at` gives the place in the planes of a line and a term. `scales` is [lines,blocks].
  template <typename At>
  void scale(const Matrix& scales, std::int64_t block, std::int64_t first, std::int64_t depth, const At& at) {
    for (std::int64_t line = 0; line < scales.rows; ++line) {
      for (std::int64_t k = 0; k < depth;) {
        const Number scale = decode(scales.at(line, (first + k) / block), scales.format);
        const double value = value_of(scale);
        const double weight = weight_of(scale, scales.format);
        for (const std::int64_t end = std::min(depth, k + block - (first + k) % block); k < end; ++k) {
          values[at(line, k)] *= value;
          weights[at(line, k)] *= weight;
        }
      }
    }
  }
};

}  // namespace

void multiply_add_float64(const double* a, const double* b, double* c, std::int64_t rows, std::int64_t depth,
                          std::int64_t pitch) {
  HWY_DYNAMIC_DISPATCH(multiply_add_doubles)(a, b, c, rows, pitch, depth, pitch);
}

Reference::Reference(std::int64_t rows, std::int64_t columns)
    : pitch(round_up(columns, 32) + 16),  // Not a power of two, so that rows do not share cache sets.
      sums(round_up(rows, 4) * pitch),
      weights(sums.size()) {}

void Reference::add_product(const Matrix& a, const Matrix& b, const Scaling& scaling) {
  constexpr std::int64_t slice = 128;
  const std::int64_t rows = round_up(a.rows, 4);
  const std::int64_t columns = round_up(b.columns, 16);
  const ValueReader of_a(a.format);
  const ValueReader of_b(b.format);
  Planes left;
  Planes right;
  const auto kernel = HWY_DYNAMIC_DISPATCH(multiply_add_doubles);
  std::vector<float> narrow_sums(weights.size());
  for (std::int64_t k = 0; k < a.columns; k += slice) {
    const std::int64_t depth = std::min(slice, a.columns - k);
    left.fill(of_a, a.window(0, k, a.rows, depth), rows, depth, scaling.subnormal_weight);
    right.fill(of_b, b.window(k, 0, depth, b.columns), depth, pitch, scaling.subnormal_weight);
    if (scaling.block > 0) {
      left.scale(scaling.a, scaling.block, k, depth,
                 [&](std::int64_t line, std::int64_t term) { return line * depth + term; });
      right.scale(scaling.b.transposed(), scaling.block, k, depth,
                  [&](std::int64_t line, std::int64_t term) { return term * pitch + line; });
    }
    kernel(left.values.data(), right.values.data(), sums.data(), rows, columns, depth, pitch);
    if (left.narrow_down() && right.narrow_down()) {
      HWY_DYNAMIC_DISPATCH(multiply_add_floats)(left.narrow.data(), right.narrow.data(), narrow_sums.data(),
                                                rows, round_up(columns, 32), depth, pitch);
    } else {
      kernel(left.weights.data(), right.weights.data(), weights.data(), rows, columns, depth, pitch);
    }
  }
  // A weight must not come out too small. No term is negative, and none meets more roundings than these.
  const double allowance = 1 + static_cast<double>(slice + ceil_div(a.columns, slice) + 4) * 0x1p-23;
  for (std::size_t i = 0; i < weights.size(); ++i) weights[i] += allowance * narrow_sums[i];
}

}  // namespace lastbit::internal
#endif
