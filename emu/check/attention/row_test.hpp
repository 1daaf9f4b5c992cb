// One row of an output against its true value.
#pragma once

#include "attention/truth.hpp"

namespace lastbit::internal::sdpa {

/// Means over elements, for the test of a cast that leans one way. All are in ULP of the output.
struct Lean {
  double count = 0;
  double outward = 0;  ///< The error, counted away from zero.
  double allowed = 0;  ///< What a legal kernel's errors may add to that without averaging out.
  double variance = 0;
  double cosine = 0;  ///< With `sine`, of the true values' places between two codes: 0 if they spread evenly.
  double sine = 0;

  void add(const Lean& other);
};

struct RowTest {
  std::int64_t judged = 0;
  std::int64_t beyond_proven = 0;
  std::int64_t worst_column = 0;  ///< Of the window.
  double worst_value = 0;         ///< Its true value.
  double worst_allowed = 0;
  /// The error that the output cast, the row's factor and the slack leave, in deviations of the noise.
  double largest_excess = 0;
  double squared_excess = 0;  ///< Summed.
  Lean lean{};
};

/// `got` has the columns of the window.
[[nodiscard]] RowTest test_row(const Problem& problem, const RowTruth& truth, std::span<const double> got);

}  // namespace lastbit::internal::sdpa
