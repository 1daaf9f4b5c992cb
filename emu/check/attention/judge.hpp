// Whether any legal attention kernel could have given an output that no known order gives.
#pragma once

#include <string>

#include "attention/search.hpp"
#include "check/attention/row_test.hpp"

namespace lastbit::internal::sdpa {

struct Ruling {
  std::vector<RowTest> rows{};
  std::int64_t beyond_proven = 0;
  std::string pooled_reason{};  ///< Empty if the sharper tests pass.
  double lean = 0;              ///< In ULP away from zero, if the output cast leans.
  std::int64_t wrong_lse = 0;
  std::int64_t first_wrong_lse = 0;
  double true_lse = 0;  ///< Of that row.

  [[nodiscard]] bool output_is_wrong() const { return beyond_proven > 0 || !pooled_reason.empty(); }
};

/// A legal kernel's element is this far out less than once in 10^11.
inline constexpr double excess_limit = 7;

using TruthVisitor = std::function<void(std::int64_t, const RowTruth&)>;

/// `visit` sees each row's truth once, on any thread.
[[nodiscard]] Ruling judge_rows(const Problem& problem, const Observed& observed, bool proven_only,
                                int threads, const QueryReading& reading = {},
                                const TruthVisitor& visit = {});

/// Whether the output is legal for a kernel that scales Q first, and rounds it to its own format.
[[nodiscard]] std::optional<Ruling> judge_with_scaled_queries(const Problem& problem,
                                                              const Observed& observed, const Ruling& ruling,
                                                              bool proven_only, int threads);

/// At most `count` of the indices below `size`, evenly spread, with the first and the last.
[[nodiscard]] Shape spread_indices(std::int64_t size, std::int64_t count);

/// The observed rows at these indices.
[[nodiscard]] Observed part_of(const Observed& observed, const Shape& indices);

}  // namespace lastbit::internal::sdpa
