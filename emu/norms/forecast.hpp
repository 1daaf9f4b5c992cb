// What a kernel may give for one row: the model's values, with the slack of its statistics.
#pragma once

#include "norms/fault.hpp"
#include "norms/slack.hpp"

namespace lastbit::norms {

/// Each result is z * w + b. For a softmax, z is the exponential and w the row's factor.
class Forecast {
 public:
  /// Of a correct kernel.
  Forecast(const Problem& problem, const TrueRow& row, const Slack& slack);
  /// Of a kernel with a fault, which must outlive it.
  Forecast(const Problem& problem, const Fault& fault, std::int64_t row, const Slack& slack);

  [[nodiscard]] double value(std::int64_t j) const { return z_[j] * w(j) + b(j); }
  /// The error before the last cast that the slack and the working format explain.
  [[nodiscard]] double working_error(std::int64_t j) const;
  /// The same, with every legal cast on the way.
  [[nodiscard]] double allowed_error(std::int64_t j) const;
  /// The same, with the last cast. Errors are compared in this unit.
  [[nodiscard]] double error_unit(std::int64_t j) const;

  /// Whether `got` lies within the allowed error.
  [[nodiscard]] bool allows(std::int64_t j, double got) const;
  /// Whether these very casts can give it. This is far sharper, since most elements then have one result.
  [[nodiscard]] bool gives(std::int64_t j, double got, const Casts& casts) const;
  /// The result of these casts without any slack.
  [[nodiscard]] double result(std::int64_t j, const Casts& casts) const;

  /// Whether underflow leaves so much open that any output would fit.
  [[nodiscard]] bool is_vague() const {
    return problem_.is_softmax() && slack_.floor * factor_ > 0x1p-8 && std::isfinite(factor_);
  }

  /// Divides a softmax by the sum of its exponentials after their cast.
  void sum_cast_terms();

 private:
  Forecast(const Problem& problem, const Fault& fault, Slack slack);

  [[nodiscard]] double w(std::int64_t j) const;
  [[nodiscard]] double b(std::int64_t j) const;
  [[nodiscard]] double z_error(std::int64_t j) const;
  [[nodiscard]] double cast(bool applies, const Casts& casts, double value) const;
  [[nodiscard]] bool is_between(std::int64_t j, double got, double low, double high) const;

  const Problem& problem_;
  const Fault& fault_;
  Slack slack_;
  Values z_;
  Values weight_;
  Values bias_;
  double factor_ = 1;
  double roundoff_;
  double cast_roundoff_ = 0;
  double cast_floor_ = 0;
  double cast_limit_;
};

/// The fault of a correct kernel.
[[nodiscard]] const Fault& no_fault();

}  // namespace lastbit::norms
