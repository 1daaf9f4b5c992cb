// What correct kernels give on a patch: the measure for any fault's explanation.
#pragma once

#include <vector>

#include "diagnose/patch.hpp"

namespace lastbit::internal::diagnose {

class LegalOrders {
 public:
  /// The patch must outlive it.
  explicit LegalOrders(const OutputPatch& patch);

  /// The furthest that any of them lies from the golden output.
  [[nodiscard]] const Distance& noise() const { return noise_; }

  /// How unlikely it is, in bits, that a correct kernel gave the patch's output: each element adds by how few
  /// of the panel agree with it.
  [[nodiscard]] double surprise() const;

 private:
  const OutputPatch* patch_;
  Distance noise_;
  double surprise_ = 0;
};

}  // namespace lastbit::internal::diagnose
