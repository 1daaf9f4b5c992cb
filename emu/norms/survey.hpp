// One pass over every element: the golden output, and the elements that break the bounds.
#pragma once

#include "norms/slack.hpp"

namespace lastbit::norms {

struct RowSummary {
  enum class State : std::uint8_t {
    judged,
    masked,      ///< A softmax of nothing, which must be NaNs or zeros.
    not_finite,  ///< Not judged, since an input is not finite.
    unbounded,   ///< Not judged, since a legal kernel may overflow or lose the whole statistic.
  };

  State state = State::judged;
  Statistics statistics{};
  double slack = 0;  ///< The least relative error of the row's factor that is let through.
  std::int64_t beyond_proven = 0;
  std::int64_t wrong = 0;  ///< Those, and the elements beyond the trials.
  std::int64_t first_wrong = 0;
  std::int64_t last_wrong = 0;
  std::int64_t worst = 0;  ///< The column with the largest error, a wrong one if there is any.
  double worst_share = 0;  ///< That error over the allowed one.
  double allowed = 0;
};

struct Survey {
  Tensor golden{};
  std::vector<RowSummary> rows{};
};

/// The golden output is correctly rounded, and follows `got` in the bits of NaNs and in masked rows.
[[nodiscard]] Survey survey(const Problem& problem, const Tensor& got, bool proven_only, int threads);

/// The rows with a wrong element, then the others, each by their worst error.
[[nodiscard]] std::vector<std::int64_t> worst_rows(const Survey& survey, std::int64_t count);

}  // namespace lastbit::norms
