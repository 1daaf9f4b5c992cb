// The pooled tests: a fault too small to show in any one element still shows in thousands.
// docs/verdicts.md describes them.
#pragma once

#include <optional>
#include <string>

#include "diagnose/request.hpp"
#include "lastbit/report.hpp"

namespace lastbit::internal {

struct PooledFinding {
  bool is_beyond = false;  ///< The error is larger than that of legal orders, or of another kind.
  std::string reason{};
  bool shrinks = false;                  ///< The results are too small on average, as truncation leaves them.
  std::optional<Report::Cause> cause{};  ///< A pattern that leaves only a legal order's noise.
};

[[nodiscard]] PooledFinding test_pooled(const diagnose::CheckRequest& request);

/// The finding's cause, unless a lost promotion explains it as well. It is never confirmed.
[[nodiscard]] std::optional<Report::Cause> cause_of(const PooledFinding& finding,
                                                    const diagnose::CheckRequest& request);

}  // namespace lastbit::internal
