// Reads what a quantiser did from its blocks, where no listed fault gives every bit.
#pragma once

#include "diagnose/quantizer_bounds.hpp"
#include "lastbit/report.hpp"

namespace lastbit::internal::diagnose {

/// For an output that breaks `bounds`. It adds causes and their sketches, or a warning. `swizzled` says that
/// the scales were given so.
void read_quantizer_residual(Report& report, const QuantizerInput& input, const QuantizerOutput& got,
                             const QuantizerOutput& golden, const QuantizerBounds& bounds, bool swizzled);

}  // namespace lastbit::internal::diagnose
