// Names the cause of a difference, by running each suspected fault on the sampled rows.
#pragma once

#include "norms/symptoms.hpp"

namespace lastbit::norms {

struct Diagnosis {
  Causes causes{};
  /// A fault gives every sampled element, too many of which no legal casts give for that to be chance.
  bool decides = false;
};

/// Unless the output `is_wrong` already, only a fault that decides is named.
[[nodiscard]] Diagnosis diagnose(const Scene& scene, bool is_wrong, int threads);

}  // namespace lastbit::norms
