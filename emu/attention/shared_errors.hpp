// The rounding errors of a row's weights, and what they add up to where keys share them.
#pragma once

#include "attention/truth.hpp"

namespace lastbit::internal::sdpa {

struct WeightErrors {
  std::span<const double> weights{};
  std::span<const float> score_noise{};
  double relative = 0;  ///< What a weight may lose, as a share of itself.
  double least = 0;     ///< The same where it underflows, as a value.

  [[nodiscard]] double largest(std::int64_t key) const {
    return std::min(weights[key], std::max(relative * weights[key], least));
  }
  /// Rounding errors spread evenly, but a weight that underflows to zero loses all of itself.
  [[nodiscard]] double variance(std::int64_t key) const {
    const double of_score = weights[key] * score_noise[key];
    return largest(key) * largest(key) * (weights[key] <= least ? 1 : 1.0 / 3) + of_score * of_score;
  }
};

using ValuesReader = std::function<void(std::int64_t key, std::span<double> values)>;

/// Raises the row's variances to what they are if all weights within one rounding step have one error, and
/// makes its draw. Returns the sum of the squares of the weights that such groups hold.
[[nodiscard]] double add_shared_errors(const WeightErrors& errors, RowTruth& truth, const ValuesReader& read);

}  // namespace lastbit::internal::sdpa
