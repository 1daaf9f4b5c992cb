// Where and by how much two [batch,M,N] outputs differ. Here any NaN equals any other.
#pragma once

#include <vector>

#include "kernel/problem.hpp"

namespace lastbit::internal::diagnose {

[[nodiscard]] inline bool same_code(std::uint64_t x, std::uint64_t y, const Format& format) {
  return x == y || (decode(x, format).is_nan() && decode(y, format).is_nan());
}

/// Quicker than to_double().
[[nodiscard]] double number_of(std::uint64_t code, const Format& format);
[[nodiscard]] std::vector<double> numbers_of(const Tensor& tensor);

/// Some elements of an output.
struct ElementMask {
  Shape shape{};
  std::vector<bool> marked{};
  std::int64_t count = 0;

  /// The flat indices of at most `limit` of them, evenly spread.
  [[nodiscard]] std::vector<std::int64_t> some(std::int64_t limit) const;
};

[[nodiscard]] ElementMask mismatches_of(const Tensor& got, const Tensor& model);

/// An element's distance is log2(1 + its error in ULP), taken at the usual size of its row and column if it
/// is smaller than that. Being a logarithm, its mean is not swayed by a few wild elements.
struct Distance {
  double mean = 0;
  double most = 0;
};

[[nodiscard]] Distance distance_of(const Tensor& got, const Tensor& model);

/// The elements whose distance exceeds `limit`.
[[nodiscard]] ElementMask further_than(const Tensor& got, const Tensor& model, double limit);

}  // namespace lastbit::internal::diagnose
