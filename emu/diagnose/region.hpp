// Hypothesis: the wrong elements form a pattern of rows, columns or tiles.
#pragma once

#include <optional>
#include <string>

#include "diagnose/disagreement.hpp"
#include "diagnose/request.hpp"

namespace lastbit::internal::diagnose {

struct Region {
  ElementMask marks{};
  Selection core{};       ///< Rows and columns that cross inside it.
  std::string place{};    ///< `rows 64 to 95 of columns 0 to 31`
  std::string content{};  ///< If its elements are all alike: `zeros`.
};

/// `rows 64 to 95 of columns 0 to 31`. No list may be empty.
[[nodiscard]] std::string crossing_text(const CheckRequest& request, const Selection& lines);

[[nodiscard]] std::optional<Region> region_of(const CheckRequest& request, const ElementMask& marks);

/// In a narrow output, a legal order moves a few elements anywhere. This leaves out such lone marks, unless
/// they are `far` off. Nothing if there are none.
[[nodiscard]] std::optional<Region> region_without_strays(const CheckRequest& request,
                                                          const ElementMask& marks, const ElementMask& far);

}  // namespace lastbit::internal::diagnose
