// Some rows and columns of an output in doubles, beside what a formula makes of them.
#pragma once

#include "diagnose/residual/scaled_lines.hpp"

namespace lastbit::internal::diagnose {

/// The rows lie in one group.
struct Area {
  std::int64_t batch = 0;
  Indices rows{};
  Indices columns{};

  [[nodiscard]] std::int64_t size() const { return std::ssize(rows) * std::ssize(columns); }
  [[nodiscard]] const Indices& lines(Side side) const { return side == Side::columns ? columns : rows; }
  [[nodiscard]] bool holds(const Place& at) const {
    return at.matrix == batch && std::ranges::binary_search(rows, at.row) &&
           std::ranges::binary_search(columns, at.entry);
  }
  bool operator==(const Area&) const = default;

  /// At most this many rows and columns, spread over it.
  [[nodiscard]] Area thinned(std::int64_t most_rows, std::int64_t most_columns) const;
  /// At most this many elements, as square as it can be, with no more than `most_lines` on a side.
  [[nodiscard]] Area thinned_to(std::int64_t elements, std::int64_t most_lines) const;
};

/// How far a correct kernel may leave an element from its value in real numbers. It is generous, and it
/// judges nothing: it only separates what a fault must explain from what an order of summation may.
struct Allowance {
  double of_sum = 0;     ///< Relative to the size of the sum.
  double of_output = 0;  ///< One step of the output's format, relative,
  double least = 0;      ///< and absolute.
};

/// One element as a formula gives it.
struct Predicted {
  double sum = 0;  ///< With the accumulator's first value.
  double gain = 1;
  double addend = 0;
  double size = 0;  ///< Of a sum of such terms with random signs, times the gain.
  double value = 0;
  double tolerance = 0;
  bool is_determined = true;

  /// Before the activation, but with the output's scale.
  [[nodiscard]] double linear() const { return gain * sum + addend; }
};

/// Fills in all but the sum and the size, which it takes without the gain.
void finish_prediction(Predicted& element, const Formula& formula, const Place& at,
                       const Allowance& allowance);

[[nodiscard]] double largest_value_of(const Format& format);

/// Whether an output may be this value, rounded or beyond its format's range.
[[nodiscard]] bool agrees(double got, const Predicted& predicted, const Format& format);

/// What stood before the activation and the cast; NaN where the output does not show it.
[[nodiscard]] double linear_part(double got, const Problem& problem);

class Sheet {
 public:
  /// How another formula fares. Only determined elements are counted.
  struct Misfit {
    std::int64_t determined = 0;
    std::int64_t bad = 0;
    double bits = 0;    ///< Against chance, in the elements that it puts right.
    double energy = 0;  ///< What it leaves of the squared errors, in the elements that are bad.
  };

  using Lines = std::shared_ptr<const ScaledLines>;

  /// `got` is the whole output. The budget must outlive it.
  Sheet(Formula formula, const Numbers& got, Area area, const Allowance& allowance, Budget& budget);

  [[nodiscard]] const Formula& formula() const { return formula_; }
  [[nodiscard]] const Area& area() const { return area_; }
  [[nodiscard]] std::int64_t slab() const { return slab_; }
  [[nodiscard]] std::int64_t size() const { return area_.size(); }
  [[nodiscard]] Place place(std::int64_t index) const {
    return {area_.batch, area_.rows[index / std::ssize(area_.columns)],
            area_.columns[index % std::ssize(area_.columns)]};
  }

  /// In doubles they may be larger than the operands, so a sheet holds them only if they make one slice.
  [[nodiscard]] Lines lines(Side side, std::optional<Span> terms = std::nullopt) const {
    return read(formula_, side, terms);
  }
  [[nodiscard]] std::vector<Span> slices() const { return slices_for(line_count(), formula_.terms()); }
  void release_lines() { held_ = {}; }

  // These are by rows of the area.
  [[nodiscard]] const std::vector<double>& got() const { return got_; }
  [[nodiscard]] const std::vector<Predicted>& predicted() const { return predicted_; }
  [[nodiscard]] bool is_bad(std::int64_t index) const {
    return !agrees(got_[index], predicted_[index], formula_.problem.out_format);
  }
  /// One over each element's size, or 0 where it gives no equation.
  [[nodiscard]] const std::vector<double>& weights() const { return weights_; }
  /// The linear part of got less that of the formula, times the weight.
  [[nodiscard]] const std::vector<double>& residual() const { return residual_; }
  [[nodiscard]] std::int64_t equations() const { return equations_; }
  /// The RMS that a correct kernel may leave in the residual.
  [[nodiscard]] double noise() const { return noise_; }

  /// Whether the residual is like noise, and not a few wild elements.
  [[nodiscard]] bool has_errors_everywhere() const;

  [[nodiscard]] std::vector<Predicted> predict(const Formula& other) const;
  /// What another formula adds to the linear part, times the weight.
  [[nodiscard]] std::vector<double> change_by(const Formula& other) const;
  /// Some number of each prediction, times the weight.
  [[nodiscard]] std::vector<double> weighted(const std::function<double(std::int64_t)>& number) const;
  /// These two are weighted: each element's gain, and that times its sum.
  [[nodiscard]] std::vector<double> gains() const;
  [[nodiscard]] std::vector<double> products() const;
  /// The residual on some weighted features.
  [[nodiscard]] NormalEquations::Solution regress(const Doubles& features, double least_rms = 0) const {
    return NormalEquations(features).solve(residual_, least_rms, equations_);
  }
  [[nodiscard]] Misfit misfit_of(const std::vector<Predicted>& other) const;

 private:
  [[nodiscard]] std::int64_t line_count() const { return std::ssize(area_.rows) + std::ssize(area_.columns); }
  void spend_on_reading(const Formula& other, Side side) const;
  [[nodiscard]] Lines read(const Formula& other, Side side, std::optional<Span> terms) const;

  Formula formula_;
  Area area_;
  Allowance allowance_;
  Budget* budget_;
  std::int64_t slab_;
  std::array<Lines, 2> held_;
  std::vector<Predicted> predicted_;
  std::vector<double> got_;
  std::vector<double> weights_;
  std::vector<double> residual_;
  std::int64_t equations_ = 0;
  double noise_ = 0;
};

}  // namespace lastbit::internal::diagnose
