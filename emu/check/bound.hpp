// The proven bound: what any legal order of summation can give. docs/verdicts.md derives it.
#pragma once

#include <cstdint>

#include "check/affine.hpp"

namespace lastbit::internal {

/// The most that one step can lose, as a share of the largest magnitude in it.
[[nodiscard]] double step_loss(const Instruction& instruction);

/// What the roundings after the unit can lose, of the largest magnitude that they meet and by underflow.
struct OuterLoss {
  double share = 0;
  double epilogue_share = 0;  ///< The part of it that is not from narrow partial sums.
  double underflow = 0;
};

/// The most slices of a stated split that can have terms.
[[nodiscard]] std::int64_t slices_of(const Problem& problem);

[[nodiscard]] OuterLoss outer_loss(const Problem& problem);

class ProvenBound {
 public:
  explicit ProvenBound(const Problem& problem);

  struct Finding {
    /// The least error, before the output cast, of an accumulator that is written as this output.
    double error = 0;
    double allowed = 0;
    bool possible = true;
  };

  /// As in a Reference, with the accumulator's first value added.
  struct Sum {
    double value = 0;
    double weight = 0;
  };

  [[nodiscard]] Finding judge(std::uint64_t got, const Sum& sum, const Affine& affine) const;

  /// The error allowed, over the weight.
  [[nodiscard]] double growth() const { return growth_; }
  /// For the Reference: enough that a unit which flushes may lose the whole of such a product.
  [[nodiscard]] double subnormal_weight() const { return flushes_ ? 1 + 1 / growth_ : 1; }

 private:
  [[nodiscard]] Finding judge_value(std::uint64_t got, double truth, double weight, double allowed,
                                    double largest) const;
  [[nodiscard]] double distance_to_saturated(std::uint64_t got, const Sum& sum) const;
  [[nodiscard]] double distance_to_integer(double truth, std::uint64_t got) const;
  [[nodiscard]] bool is_written_as(double nonfinite, std::uint64_t got) const;
  [[nodiscard]] double distance_to_preimage(double truth, std::uint64_t got) const;

  Format out_;
  Rounding round_;
  Overflow overflow_;
  const Problem& problem_;
  bool flushes_ = false;
  double growth_ = 0;
  double least_weight_ = 0;  ///< Below it, underflow in the unit costs more than rounding.
  double largest_ = 0;
  OuterLoss outer_{};
};

}  // namespace lastbit::internal
