#pragma once

#include <tuple>
#include <vector>

#include "check/bound.hpp"

namespace lastbit::internal {

struct Suspect {
  std::int64_t index = 0;
  ProvenBound::Finding finding{};
  double relative_error = 0;  ///< Over the weight of the element's terms.

  [[nodiscard]] auto rank() const { return std::tuple(!finding.possible, relative_error, -index); }
};

struct BoundResult {
  std::int64_t impossible = 0;
  std::int64_t suspect_limit = 0;
  std::vector<Suspect> suspects{};  ///< The furthest from the truth come first.
};

/// Holds every element that differs from the golden output against the proven bound. Both are
/// [batch,M,N].
[[nodiscard]] BoundResult screen(const diagnose::CheckRequest& request, const Tensor& golden);

}  // namespace lastbit::internal
