// The rows that the pooled tests and the diagnosis look at.
#pragma once

#include "norms/fit.hpp"
#include "norms/survey.hpp"

namespace lastbit::norms {

struct SampledRow {
  std::int64_t index;
  TrueRow truth;
  Slack slack;
  Values got;
  RowFit fit{};
  double noise = 0;         ///< The sum of the squared errors, each in its own unit.
  std::int64_t strays = 0;  ///< Elements that the likeliest legal casts cannot give.
};

struct Sample {
  /// The worst rows and others from first to last. Those with strays come first.
  Sample(const Problem& problem, const Tensor& got, const Survey& survey);

  std::vector<SampledRow> rows{};
  std::vector<Casts> fitting{};  ///< The legal casts that give every sampled element.
  Casts likeliest{};
  std::int64_t stray_rows = 0;
  std::int64_t strays = 0;
  std::int64_t distinct_strays = 0;  ///< Counted only as far as any test needs.

  [[nodiscard]] std::vector<std::int64_t> indices() const;
};

/// Whether these casts give every element of the row.
[[nodiscard]] bool gives_row(const Problem& problem, const Forecast& forecast, const Values& got,
                             const Casts& casts);

[[nodiscard]] double noise_of(const Forecast& forecast, const Values& got);

/// The common relative error of the rows' factors, if no legal order has one as large.
[[nodiscard]] std::optional<double> drift_of(const Problem& problem, const Sample& sample);

/// Why the elements together are wrong, though none need be by itself. Empty if they are not.
[[nodiscard]] std::string pooled_reason(const Problem& problem, const Sample& sample);

}  // namespace lastbit::norms
