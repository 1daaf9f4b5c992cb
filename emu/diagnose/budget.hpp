// The work that one diagnosis may do. It is counted and not timed, so a report is the same on every machine.
#pragma once

#include <algorithm>

#include "support/interrupt.hpp"

namespace lastbit::internal::diagnose {

/// A step is about a nanosecond of one processor.
class Budget {
 public:
  static constexpr double usual_steps = 7e8;

  explicit Budget(double steps) : left_(steps) {}

  void spend(double steps) {
    Interruptible::poll();
    left_ -= steps;
  }

  /// Ask before optional work. A refusal is remembered, since the report must then warn.
  [[nodiscard]] bool allows_more(double reserve = 0) {
    ran_out_ = ran_out_ || left_ <= reserve;
    return left_ > reserve;
  }

  [[nodiscard]] double left() const { return std::max(left_, 0.0); }
  [[nodiscard]] bool ran_out() const { return ran_out_; }

 private:
  double left_;
  bool ran_out_ = false;
};

}  // namespace lastbit::internal::diagnose
