// The reduction over k for one block of the output, by either path.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "lastbit/schedule.hpp"
#include "tensor/matrix.hpp"
#include "unit/unit.hpp"

namespace lastbit::internal {

/// The operands of consecutive instructions. The last is padded with zeros.
struct Chain {
  Matrix a{};        ///< [rows,K]
  Matrix b{};        ///< [K,columns]
  Matrix scale_a{};  ///< [rows,blocks] for a block-scaled instruction, else empty.
  Matrix scale_b{};  ///< [blocks,columns], likewise.
};

/// Runs the chain on `accumulators`, which are row-major codes.
/// It owns scratch memory, so each thread makes its own.
using Reducer = std::function<void(const Chain& chain, std::span<std::uint64_t> accumulators)>;

[[nodiscard]] Reducer plain_reducer(const Instruction& instruction);

/// Needs the default floating-point state. On a processor without vector kernels it is the plain one.
[[nodiscard]] Reducer tuned_reducer(const Instruction& instruction);

/// Chains from zero, each added to an f32 total.
struct ChainPromotion {
  std::int64_t every = 0;
  std::span<const float> scale_a{};  ///< [chains][rows], or empty.
  std::span<const float> scale_b{};  ///< [chains][columns]
  Schedule::ScaleOrder order{};
  bool fused = true;
};

using Promoter = std::function<void(const Chain&, const ChainPromotion&, std::span<std::uint64_t> totals)>;

/// A short cut that promotes each tile while it is in the cache. Empty for a unit that has none.
[[nodiscard]] Promoter tuned_promoter(const Instruction& instruction);

}  // namespace lastbit::internal
