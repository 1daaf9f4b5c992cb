// The proven bound: what any legal order of summation can give. docs/verdicts.md derives it.
#pragma once

#include <cstdint>

#include "kernel/problem.hpp"

namespace lastbit::internal {

/// The most that one step can lose, as a share of the largest magnitude in it.
[[nodiscard]] double step_loss(const Instruction& instruction);

class ProvenBound {
 public:
  explicit ProvenBound(const Problem& problem);

  struct Finding {
    /// The least error, before the output cast, of an accumulator that is written as this output.
    double error = 0;
    double allowed = 0;
    bool possible = true;
  };

  /// `truth` and `weight` are as in a Reference, with the accumulator's first value added.
  [[nodiscard]] Finding judge(std::uint64_t got, double truth, double weight) const;

 private:
  [[nodiscard]] bool is_written_as(double nonfinite, std::uint64_t got) const;
  [[nodiscard]] double distance_to_preimage(double truth, std::uint64_t got) const;

  Format out_;
  Rounding round_;
  Overflow overflow_;
  double growth_ = 0;
  double smallest_normal_ = 0;
  double largest_ = 0;
};

}  // namespace lastbit::internal
