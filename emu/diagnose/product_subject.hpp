// A GEMM or a convolution as the subject of a search for faults. The bounds are left to whoever judges it.
#pragma once

#include "diagnose/candidates.hpp"
#include "diagnose/fault_search.hpp"
#include "diagnose/residual/reading.hpp"
#include "diagnose/subject.hpp"

namespace lastbit::internal::diagnose {

class ProductSubject : public Subject {
 public:
  /// `golden` is the output of the request's problem, and the two must outlive this.
  ProductSubject(const CheckRequest& request, const Tensor& golden);

  void propose(Round round, const Offer& offer) override;
  [[nodiscard]] Explanation solve_residual() override;
  [[nodiscard]] std::vector<Report::Cause> estimate_causes() override;

  /// Of the causes that were estimated.
  [[nodiscard]] const std::vector<Report::Details::Sketch>& sketches() const { return sketches_; }
  /// For a report that names no fault; empty if the residual was not read.
  [[nodiscard]] std::string ruled_out() const { return reader_ ? reader_->ruled_out() : ""; }

 protected:
  /// The pattern that the errors follow, if one explains them.
  [[nodiscard]] virtual std::optional<Report::Cause> pooled_cause() = 0;

 private:
  /// A fault, and how many schedules it is worth trying under.
  struct ScheduledFault {
    const Fault* fault;
    Candidates::Breadth breadth;
  };

  [[nodiscard]] FaultSearch& search();
  /// Whether the output is known to be wrong, or so large that slow guesses cost nothing beside it.
  [[nodiscard]] bool is_worth_every_guess();
  void propose_alone(const Offer& offer);
  /// Returns whether more guesses are wanted.
  [[nodiscard]] bool propose_on_true_sums(const Offer& offer);
  [[nodiscard]] std::vector<ScheduledFault> faults_to_schedule();
  void propose_with_schedules(const Offer& offer);
  /// `schedule` is the legal variant that the fault comes on top of, if any.
  [[nodiscard]] Guess guess_of(const Fault& fault, const std::optional<Variant>& schedule);
  [[nodiscard]] Fit fit_of(const Variant& variant);
  [[nodiscard]] Weight weigh(const Fault& fault, const std::optional<Variant>& schedule,
                             std::int64_t guesses);

  const CheckRequest& request_;
  const Tensor& golden_;
  ElementMask mismatches_;
  std::optional<FaultSearch> search_;
  std::optional<Candidates> candidates_;
  std::optional<ResidualReader> reader_;
  std::vector<Report::Details::Sketch> sketches_;
  std::int64_t reruns_left_;
  bool has_fit_ = false;
};

}  // namespace lastbit::internal::diagnose
