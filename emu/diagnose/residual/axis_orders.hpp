// The ways in which the axes of a dense tensor may be taken in the wrong order.
#pragma once

#include <string>
#include <vector>

#include "lastbit/tensor.hpp"

namespace lastbit::internal::diagnose {

struct AxisOrder {
  std::string words{};  ///< `as if its axes lay in the order 0, 2, 3, 1`
  Shape extents{};
  Shape strides{};
  std::int64_t start = 0;

  /// The row-major index of the element that is taken for this one.
  [[nodiscard]] std::int64_t source(std::int64_t index) const {
    std::int64_t from = start;
    for (std::size_t axis = extents.size(); axis-- > 0; index /= extents[axis])
      from += index % extents[axis] * strides[axis];
    return from;
  }
};

/// For up to five axes that are longer than 1.
[[nodiscard]] std::vector<AxisOrder> axis_orders(const Shape& shape);

}  // namespace lastbit::internal::diagnose
