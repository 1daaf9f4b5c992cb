// Eigen picks its vectors when it is compiled, so a portable build would get SSE2. This picks them at run
// time.
#include "exact/reference.hpp"

#include <array>

#include "exact/value.hpp"
#include "support/integer.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "exact/reference.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lastbit::internal::HWY_NAMESPACE {

// c [rows][columns] += a [rows][depth] * b [depth][columns]. Rows come in fours and columns in sixteens.
void multiply_add(const double* a, const double* b, double* c, std::int64_t rows, std::int64_t columns,
                  std::int64_t depth, std::int64_t pitch) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::CappedTag<double, 8> tag;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(tag));
  for (std::int64_t j = 0; j < columns; j += 2 * lanes) {
    for (std::int64_t i = 0; i < rows; i += 4) {
      const auto place = [&](int v) { return c + (i + v / 2) * pitch + j + v % 2 * lanes; };
      hn::Vec<decltype(tag)> sums[8];
#pragma GCC unroll 8
      for (int v = 0; v < 8; ++v) sums[v] = hn::LoadU(tag, place(v));
      for (std::int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 8
        for (int v = 0; v < 8; ++v) {
          sums[v] = hn::MulAdd(hn::Set(tag, a[(i + v / 2) * depth + k]),
                               hn::LoadU(tag, b + k * pitch + j + v % 2 * lanes), sums[v]);
        }
      }
#pragma GCC unroll 8
      for (int v = 0; v < 8; ++v) hn::StoreU(sums[v], tag, place(v));
    }
  }
}

}  // namespace lastbit::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lastbit::internal {
namespace {

HWY_EXPORT(multiply_add);

struct Planes {
  std::vector<double> values;
  std::vector<double> weights;

  void fill(const Matrix& matrix, std::int64_t rows, std::int64_t pitch) {
    values.resize(rows * pitch);
    weights.resize(rows * pitch);
    const Format format = matrix.format;
    for (std::int64_t row = 0; row < matrix.rows; ++row) {
      double* weight = &weights[row * pitch];
      matrix.read_row(row, std::span(values).subspan(row * pitch, matrix.columns), [&](std::uint64_t code) {
        const Number number = decode(code, format);
        *weight++ = weight_of(number, format);
        return value_of(number);
      });
    }
  }
};

}  // namespace

Reference reference_product(const Matrix& a, const Matrix& b) {
  constexpr std::int64_t slice = 96;
  const std::int64_t rows = round_up(a.rows, 4);
  const std::int64_t columns = round_up(b.columns, 16);
  const std::int64_t pitch = columns + 8;  // Not a power of two, so that rows do not share cache sets.
  Reference product{.pitch = pitch,
                    .sums = std::vector<double>(rows * pitch),
                    .weights = std::vector<double>(rows * pitch)};
  Planes left;
  Planes right;
  const auto kernel = HWY_DYNAMIC_DISPATCH(multiply_add);
  for (std::int64_t k = 0; k < a.columns; k += slice) {
    const std::int64_t depth = std::min(slice, a.columns - k);
    left.fill(a.window(0, k, a.rows, depth), rows, depth);
    right.fill(b.window(k, 0, depth, b.columns), depth, pitch);
    kernel(left.values.data(), right.values.data(), product.sums.data(), rows, columns, depth, pitch);
    kernel(left.weights.data(), right.weights.data(), product.weights.data(), rows, columns, depth, pitch);
  }
  return product;
}

}  // namespace lastbit::internal
#endif
