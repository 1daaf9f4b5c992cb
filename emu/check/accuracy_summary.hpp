// From sampled elements to figures. Windows keep their points, so that merged figures are those of the whole.
#pragma once

#include <span>
#include <vector>

#include "lastbit/report.hpp"

namespace lastbit::internal {

using SampledPoint = Report::Details::Point;

/// The distances of one side from the exact value, ascending, wherever that and both sides are finite.
[[nodiscard]] std::vector<double> sorted_ulp_errors(std::span<const SampledPoint> points,
                                                    const Format& format, std::uint64_t SampledPoint::* side);

/// Puts the report's points in order, and sets its accuracy from them.
void summarise_accuracy(Report& report);

}  // namespace lastbit::internal
