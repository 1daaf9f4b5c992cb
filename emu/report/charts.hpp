// The pictures of the HTML page, as inline SVG. Their classes are those of its style sheet.
#pragma once

#include <string>

#include "lastbit/report.hpp"

namespace lastbit::internal {

struct Chart {
  std::string svg{};  ///< Empty if there is nothing to draw.
  std::string caption{};
};

[[nodiscard]] Chart mismatch_map(const Report& report);
/// All tiles laid on top of one another, which shows a pattern that is finer than the map's cells.
[[nodiscard]] Chart folded_mismatch_map(const Report& report);
/// The largest difference in each cell, which shows a fault among the noise of another order of summation.
[[nodiscard]] Chart gap_map(const Report& report);
[[nodiscard]] Chart ulp_histogram(const Report& report);
/// For both outputs, how the error against the exact value is distributed.
[[nodiscard]] Chart error_curves(const Report& report);
/// What the diagnosis solved for, beside what is right.
[[nodiscard]] Chart sketch_chart(const Report::Details::Sketch& sketch);

}  // namespace lastbit::internal
