// Why a GEMM or a convolution gave other bits.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "diagnose/request.hpp"
#include "lastbit/report.hpp"

namespace lastbit::internal::diagnose {

struct Diagnosis {
  std::vector<Report::Cause> causes{};
  /// The first gives every bit, on too many elements for a correct kernel to have met it by chance.
  bool convicts = false;
};

/// `golden` is the problem's own output. `breaks_bounds` is slow, and is asked only if no fault convicts: a
/// cause that no rerun confirms is named only for an output that is known to be wrong, or lacks terms.
[[nodiscard]] Diagnosis find_causes(const CheckRequest& request, const Tensor& golden,
                                    const std::function<bool()>& breaks_bounds);

/// The kinds of fault that would have left the output of this problem as it is.
[[nodiscard]] std::vector<std::string> blind_spots(const CheckRequest& request, const Tensor& golden);

}  // namespace lastbit::internal::diagnose
