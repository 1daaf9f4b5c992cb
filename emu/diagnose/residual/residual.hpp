// Where an output is further from the golden one than an order of summation could leave it.
#pragma once

#include "diagnose/residual/sheet.hpp"

namespace lastbit::internal::diagnose {

class Residual {
 public:
  /// All three must outlive it.
  Residual(const CheckRequest& request, const Tensor& golden, Budget& budget);

  [[nodiscard]] const CheckRequest& request() const { return request_; }
  [[nodiscard]] const Problem& problem() const { return request_.problem; }
  [[nodiscard]] const Formula& formula() const { return formula_; }
  [[nodiscard]] const Numbers& got() const { return got_; }
  [[nodiscard]] const Numbers& golden() const { return golden_; }
  [[nodiscard]] const ElementMask& bad() const { return bad_; }
  [[nodiscard]] Budget& budget() const { return budget_; }

  /// Whether the formula gives the golden output. That of a unit which counts differing bits does not.
  [[nodiscard]] bool is_linear() const;

  /// The golden element, with its sum as far as the output shows that.
  [[nodiscard]] Predicted expected(const Place& at) const;

  [[nodiscard]] Sheet sheet(const Formula& formula, const Area& area) const {
    return {formula, got_, area, allowance_, budget_};
  }

  /// All rows and columns of the slab in which this element lies.
  [[nodiscard]] Area slab_at(const Place& at) const;

  /// The rows and columns of `within` that are about as full of marks as those of `seed`, which is marked.
  [[nodiscard]] Area crossing(const ElementMask& marks, const Area& within, const Place& seed) const;

 private:
  void calibrate();
  /// In the row that starts there.
  void unmark_noise(Place at);
  [[nodiscard]] double norm_of(Side side, std::int64_t slab, std::int64_t line) const;

  const CheckRequest& request_;
  Budget& budget_;
  Formula formula_;
  Numbers got_;
  Numbers golden_;
  Allowance allowance_;
  ElementMask bad_;
  mutable std::array<std::vector<double>, 2> norms_;  // By slab and line; negative until it is needed.
};

}  // namespace lastbit::internal::diagnose
