#pragma once

#include <vector>

#include "check/affine.hpp"
#include "kernel/operand_loader.hpp"

namespace lastbit::internal {

/// What one element sums, in ascending k, as the unit receives it.
struct Terms {
  std::vector<Number> a{};
  std::vector<Number> b{};
  std::uint64_t c = 0;            ///< An accumulator code.
  std::vector<Number> scale_a{};  ///< One for each block, if the problem has block scales.
  std::vector<Number> scale_b{};
  std::int64_t block = 0;
  Affine affine{};
};

/// `index` is flat, in [batch,M,N].
[[nodiscard]] Terms terms_of(const Problem& problem, std::int64_t index);

/// The same terms with their block scales multiplied in, exactly.
[[nodiscard]] Terms with_scales_applied(Terms terms);

}  // namespace lastbit::internal
