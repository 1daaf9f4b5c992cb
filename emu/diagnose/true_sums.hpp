// A problem's sums without its matrix unit.
#pragma once

#include "diagnose/patch.hpp"
#include "exact/reference.hpp"
#include "kernel/blocks.hpp"

namespace lastbit::internal::diagnose {

/// Of the products alone, as the unit receives them.
[[nodiscard]] Reference reference_of(const Problem& problem, const Block& block, double subnormal_weight = 1);

/// In doubles, with the accumulator's first value. Both are [batch,M,N].
struct TrueSums {
  std::vector<double> values{};
  std::vector<double> weights{};  ///< The sums of the magnitudes.
};

[[nodiscard]] TrueSums true_sums_of(const Problem& dense);

/// One line of A as [batch,M,K], or of B as [batch or group,N,K], times its block scales.
[[nodiscard]] std::vector<double> scaled_line_of_a(const Problem& dense, std::int64_t line);
[[nodiscard]] std::vector<double> scaled_line_of_b(const Problem& dense, std::int64_t line);

/// For a dense problem: each true sum is rounded once to the accumulator, and the epilogue follows.
[[nodiscard]] Variant with_true_sums();

/// The same with a chain of f32 multiplications and additions, as a kernel without a matrix unit has.
[[nodiscard]] Variant with_scalar_sums();

}  // namespace lastbit::internal::diagnose
