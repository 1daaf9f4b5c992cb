// Reads the cause of a wrong product from its residual. docs/diagnosis.md describes the method.
#pragma once

#include "diagnose/request.hpp"
#include "diagnose/subject.hpp"

namespace lastbit::internal::diagnose {

class ResidualReader {
 public:
  /// Both must outlive it.
  ResidualReader(const CheckRequest& request, const Tensor& golden);
  ~ResidualReader();
  ResidualReader(const ResidualReader&) = delete;
  ResidualReader& operator=(const ResidualReader&) = delete;

  /// One or two faults that give the bad elements. They are confirmed if the model with them gives every bit.
  [[nodiscard]] Explanation solved_causes();
  /// Whether those causes predict few of the results, since the others rest on memory that was not given.
  [[nodiscard]] bool leaves_most_open() const;

  /// Where there are none: what kind of fault the residual shows. `is_weak` admits those that say least.
  [[nodiscard]] Explanation symptoms(bool is_weak);

  /// The last resort: a few elements are bad, and they form no region.
  [[nodiscard]] std::vector<Report::Cause> scattered_errors() const;

  /// What was solved for in vain.
  [[nodiscard]] std::string ruled_out() const;

 private:
  class Work;
  std::unique_ptr<Work> work_;
};

}  // namespace lastbit::internal::diagnose
