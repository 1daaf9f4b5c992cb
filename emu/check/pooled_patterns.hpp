// Errors that the inputs predict, and how closely an output follows one.
#pragma once

#include <functional>
#include <string>

#include "check/pooled_sample.hpp"
#include "lastbit/report.hpp"

namespace lastbit::internal {

struct ErrorPattern {
  std::string follows{};  ///< For the verdict's reason: `the bias`.
  Column shift{};         ///< What the fault would add to each element, at a strength of 1.
  /// A fault of this kind has at least this strength. With 0, it may have any, of either sign.
  double least_strength = 0;
  std::function<Report::Cause(double strength)> cause{};
  /// Apart from the sum, such a pattern is another one, and its cause would not describe it.
  bool includes_sum = false;
};

/// Those that could occur in this problem. The first is the sum itself, which a wrong factor adds.
[[nodiscard]] std::vector<ErrorPattern> patterns_of(const PooledSample& sample);

/// A weighted least-squares fit of outputs to one pattern.
class Regression {
 public:
  /// It weighs the elements by the noise that `output` itself has. If `apart_from` is given, whatever follows
  /// that is no evidence: truncating units shrink every sum.
  Regression(const PooledSample& sample, const Column& output, const Column& shift, const Column* apart_from);

  struct Fit {
    double strength = 0;
    double rest = 0;  ///< The RMS of what it leaves, in deviations.
  };

  [[nodiscard]] Fit fit(const Column& output) const;
  /// That of the output under test.
  [[nodiscard]] const Fit& own() const { return own_; }

  /// Whether that output follows the pattern more strongly than this, in its direction and beyond doubt.
  [[nodiscard]] bool exceeds(double strength) const;

  /// What its fit leaves in each element.
  [[nodiscard]] Column rest() const;

 private:
  void set_weights(double noise_scale);
  [[nodiscard]] double likeliest_noise_scale() const;
  [[nodiscard]] double dot(const Column& x, const Column& y) const;
  [[nodiscard]] Column errors_in(const Column& output) const;
  [[nodiscard]] Column without_nuisance(Column column) const;
  [[nodiscard]] double score(double strength) const;
  [[nodiscard]] double clustered_deviation() const;

  const PooledSample* sample_;
  const Column* output_;
  const Column* raw_shift_;
  const Column* apart_from_;
  Column ideal_;
  Column weights_;
  Column shift_;
  Column errors_;
  double norm_ = 0;
  Fit own_;
};

}  // namespace lastbit::internal
