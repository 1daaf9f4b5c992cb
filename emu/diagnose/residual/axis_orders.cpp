#include "diagnose/residual/axis_orders.hpp"

#include <fmt/core.h>

#include "diagnose/alter.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal::diagnose {

std::vector<AxisOrder> axis_orders(const Shape& shape) {
  constexpr std::size_t most_axes = 5;
  Shape axes = ascending(std::ssize(shape));
  std::erase_if(axes, [&](std::int64_t axis) { return shape[axis] == 1; });
  const Shape own = row_major_strides(shape);
  std::vector<AxisOrder> orders;
  while (axes.size() <= most_axes && std::ranges::next_permutation(axes).found) {
    Shape extents;
    Shape picked;
    for (const std::int64_t axis : axes) {
      extents.push_back(shape[axis]);
      picked.push_back(own[axis]);
    }
    Shape strides(shape.size());
    for (std::size_t i = 0; const std::int64_t stride : row_major_strides(extents))
      strides[axes[i++]] = stride;
    orders.push_back(
        {fmt::format("as if the axes of {} lay in the order {}", bracketed(shape), bracketed(axes)), shape,
         strides});
    orders.push_back({fmt::format("as if plain, though the axes of {} lie in the order {}", bracketed(shape),
                                  bracketed(axes)),
                      extents, picked});
  }
  return orders;
}

}  // namespace lastbit::internal::diagnose
