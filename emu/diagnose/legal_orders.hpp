// What correct kernels give on a patch: the measure for any guess.
#pragma once

#include <vector>

#include "diagnose/patch.hpp"
#include "diagnose/request.hpp"

namespace lastbit::internal::diagnose {

/// Orders that between them lose about as much as any correct kernel, and in the same ways. The first three
/// have the longest chains that are allowed: ascending, descending and shuffled.
[[nodiscard]] std::vector<Variant> lossy_orders(const Problem& dense, const Latitude& latitude);

/// How unlikely it is, in bits, that the problem's schedule would give `got` if the kernel had used an
/// unrelated one. The measure is that schedule on shuffled terms, whose errors are as large but independent.
[[nodiscard]] double bits_against_unrelated_orders(const Problem& problem, const Tensor& got,
                                                   const Execution& execution);

/// A quick test that a patch must pass to be gross.
[[nodiscard]] bool is_far_off(const OutputPatch& patch);

class LegalOrders {
 public:
  /// The patch must outlive it.
  explicit LegalOrders(const OutputPatch& patch);

  /// The furthest that any of them lies from the golden output.
  [[nodiscard]] const Distance& noise() const { return noise_; }

  /// How unlikely it is, in bits, that a correct kernel gave the patch's output: each element adds by how few
  /// of the orders agree with it.
  [[nodiscard]] double evidence_bits() const;
  /// No less than that, and quick.
  [[nodiscard]] double most_evidence_bits() const { return bits_; }

  /// Whether most of the patch is so far off that no order of summation can be behind it.
  [[nodiscard]] bool is_gross() const;

 private:
  const OutputPatch* patch_;
  Distance noise_;
  double bits_ = 0;
};

}  // namespace lastbit::internal::diagnose
