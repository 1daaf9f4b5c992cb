// Reads what a kernel did from its output, by least squares along a row or down a column.
#pragma once

#include "norms/forecast.hpp"

namespace lastbit::norms {

/// A weighted fit of y = slope * x + offset.
class LineFit {
 public:
  struct Line {
    double slope = 0;
    double offset = 0;
    double slope_error = INFINITY;
    double offset_error = INFINITY;
    bool fits = false;  ///< The points lie on it, within their errors.
  };

  /// A point that is not finite counts against the fit.
  void add(double x, double y, double error);
  [[nodiscard]] Line line() const;
  [[nodiscard]] Line line_with_slope(double slope) const;
  [[nodiscard]] Line line_with_offset(double offset) const;

 private:
  [[nodiscard]] Line tested(Line line) const;
  [[nodiscard]] double weight(double error) const { return (least_error_ / error) * (least_error_ / error); }

  struct Point {
    double x;
    double y;
    double error;
  };
  std::vector<Point> points_;
  double least_error_ = INFINITY;
  bool is_finite_ = true;
};

/// The kernel's row before the weight and the bias, as gain * z + shift of the true one.
struct RowFit {
  double gain = 1;
  double gain_error = INFINITY;
  double shift = 0;
  double shift_error = INFINITY;
  bool fits = false;
  LineFit::Line scores{};  ///< Of a softmax: the logarithm of the output against x.
};

/// How far the casts and the working format may move an element whose parts are as large as these.
[[nodiscard]] double fit_error(const Problem& problem, const Forecast& forecast, std::int64_t j, double got);

[[nodiscard]] RowFit fit_row(const Problem& problem, const TrueRow& truth, const Slack& slack,
                             const Values& got);

}  // namespace lastbit::norms
