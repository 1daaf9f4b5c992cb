// The sum of one slice of k for one block: its chains, their promotion, and its warps.
#pragma once

#include <vector>

#include "kernel/operand_loader.hpp"
#include "kernel/plan.hpp"

namespace lastbit::internal {

/// The elements of a block, row by row.
using Codes = std::vector<std::uint64_t>;

/// Owns scratch memory, so each thread makes its own.
class SliceSummer {
 public:
  SliceSummer(const Problem& problem, const Plan& plan, Path path, ChainCache* chains = nullptr);

  /// `sums` become codes of the plan's sum format. The first slice takes the accumulator's first value.
  void sum(const Block& block, std::size_t slice, Codes& sums);

 private:
  void sum_stripe(const Block& block, const Plan::Stripe& stripe, bool first, Codes& sums);
  void run_terms(const Block& block, const TermList& chain, Codes& accumulators);
  void promote(const Block& block, const TermList& chain, Codes& totals);
  /// Returns how many chains from the start it summed and promoted at once: perhaps none.
  std::size_t promote_many(const Block& block, std::span<const TermList> chains, Codes& totals);
  [[nodiscard]] Span scale_block_of(const TermList& chain) const;

  const Problem& problem_;
  const Plan& plan_;
  Path path_;
  ChainCache* chains_;
  OperandLoader loader_;
  Reducer reduce_;
  Promoter promoter_;
  Codes chain_sums_;
  Codes stripe_sums_;
};

}  // namespace lastbit::internal
