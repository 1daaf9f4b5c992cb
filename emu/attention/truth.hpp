// The true value of attention's rows in doubles, with what a legal kernel may make of each.
#pragma once

#include <functional>
#include <vector>

#include "attention/precision.hpp"
#include "kernel/problem.hpp"

namespace lastbit::internal::sdpa {

/// Each list has one number for each column.
struct RowTruth {
  /// If not, a score is not finite, or so large that f32 cannot rank it: a legal kernel may give anything.
  bool is_settled = true;
  bool has_keys = false;
  double lse = 0;
  double lse_bound = 0;
  double score_noise = 0;        ///< The deviation of a scaled score's error.
  std::vector<double> values{};  ///< NaN in a column that a weight on an infinity or a NaN in V leaves open.
  std::vector<bool> may_be_nan{};  ///< V has an infinity or a NaN in this column, if only under a mask.
  std::vector<double> bounds{};    ///< Proven, before the output cast.

  // What rounding errors do in practice: the row times 1 + f, plus a slack, plus noise.
  double factor_limit = 0;  ///< Of f.
  std::vector<double> slacks{};
  std::vector<double> variances{};
  /// One draw of such noise, which shows how alike the noise of two rows is. Only with
  /// `Detail::shared_errors`.
  std::vector<double> draw{};
};

enum class Detail : std::uint8_t {
  /// Takes the rounding errors of the keys to be independent, so it may understate the noise.
  quick,
  /// Keys whose scores round alike share their error, as repeated tokens do.
  shared_errors,
};

/// A kernel may scale Q first, and round it to its own format. This turns one element of Q into what its
/// scores then stand for.
using QueryReading = std::function<double(double)>;

/// Calls `visit(index, truth)` once for each query, on any thread. Its memory is linear in the keys.
void for_each_truth(const Problem& problem, std::span<const Query> queries, Detail detail, int threads,
                    const std::function<void(std::int64_t, const RowTruth&)>& visit,
                    const QueryReading& reading = {});

}  // namespace lastbit::internal::sdpa
