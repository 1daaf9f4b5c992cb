// Why a quantiser's output is no legal one.
#pragma once

#include "diagnose/quantizer_bounds.hpp"
#include "lastbit/report.hpp"

namespace lastbit::internal::diagnose {

/// The faults under which a legal recipe gives every bit, likeliest first. `swizzled` holds the scales as
/// they were given, if they were said to be swizzled.
[[nodiscard]] std::vector<Report::Cause> quantizer_faults(const QuantizerInput& input,
                                                          const QuantizerOutput& got,
                                                          const std::vector<double>& swizzled);

/// The same for an output that breaks no bound, if it shows a fault too often for chance.
[[nodiscard]] std::vector<Report::Cause> faults_within_bounds(const QuantizerInput& input,
                                                              const QuantizerOutput& got,
                                                              const QuantizerOutput& golden);

}  // namespace lastbit::internal::diagnose
