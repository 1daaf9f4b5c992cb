// The ways in which a tensor with several axes may be addressed wrongly.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lastbit/tensor.hpp"

namespace lastbit::internal::diagnose {

struct AxisOrder {
  std::string words{};  ///< `as if the axes of [2,8,5,5] lay in the order [0,2,3,1]`
  /// The row-major index of the element that is taken for one; -1 for memory that the tensor lacks.
  std::function<std::int64_t(std::int64_t)> source{};
  bool is_stride = false;       ///< The axes are in order, but one has another step.
  bool moves_channels = false;  ///< The first axis stays, as between NCHW and NHWC.
};

/// Row-major indices of `extents` go to these strides.
[[nodiscard]] std::function<std::int64_t(std::int64_t)> by_strides(const Shape& extents, const Shape& strides,
                                                                   std::int64_t start = 0);

/// Every order of up to five axes that are longer than 1.
[[nodiscard]] std::vector<AxisOrder> axis_orders(const Shape& shape);

/// One axis is longer in memory, or is taken to be, as in a padded or sliced tensor.
[[nodiscard]] std::vector<AxisOrder> axis_paddings(const Shape& shape);

}  // namespace lastbit::internal::diagnose
