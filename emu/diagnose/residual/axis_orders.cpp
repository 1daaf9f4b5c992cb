#include "diagnose/residual/axis_orders.hpp"

#include <fmt/core.h>

#include <set>

#include "diagnose/alter.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal::diagnose {

std::function<std::int64_t(std::int64_t)> by_strides(const Shape& extents, const Shape& strides,
                                                     std::int64_t start) {
  return [=](std::int64_t index) {
    std::int64_t from = start;
    for (std::size_t axis = extents.size(); axis-- > 0; index /= extents[axis])
      from += index % extents[axis] * strides[axis];
    return from;
  };
}

std::vector<AxisOrder> axis_paddings(const Shape& shape) {
  const std::int64_t size = element_count(shape);
  const Shape strides = row_major_strides(shape);
  std::vector<AxisOrder> orders;
  for (int bits = 7; std::int64_t{1} << bits < size; ++bits) {
    orders.push_back({fmt::format("at offsets that wrap around at 2^{} elements", bits),
                      [=](std::int64_t index) { return index % (std::int64_t{1} << bits); }, true});
  }
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    const std::int64_t own = shape[axis];
    const std::int64_t inner = strides[axis];
    std::set<std::int64_t> lengths{own + 1, own + 2, own + 4,       own + 8, 2 * own,
                                   3 * own, 4 * own, (own + 1) / 2, own - 1};
    for (std::int64_t multiple = 2; multiple <= 64; multiple *= 2) lengths.insert(round_up(own, multiple));
    lengths.insert(shape.begin(), shape.end());
    for (const std::int64_t length : lengths) {
      if (length == own || length == 0) continue;
      const auto add = [&](std::int64_t assumed, std::int64_t real) {
        orders.push_back(
            {fmt::format("as if axis {} had a length of {} in memory, where it has {}", axis, assumed, real),
             [=](std::int64_t index) -> std::int64_t {
               const std::int64_t address = index / inner / own * assumed + index / inner % own;
               const std::int64_t from = (address / real * own + address % real) * inner + index % inner;
               return address % real < own && from < size ? from : -1;
             },
             true});
      };
      add(length, own);
      if (length > own) add(own, length);
    }
  }
  return orders;
}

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
    const bool keeps_first = shape[0] == 1 || axes[0] == 0;
    Shape strides(shape.size());
    for (std::size_t i = 0; const std::int64_t stride : row_major_strides(extents))
      strides[axes[i++]] = stride;
    orders.push_back(
        {fmt::format("as if the axes of {} lay in the order {}", bracketed(shape), bracketed(axes)),
         by_strides(shape, strides), false, keeps_first});
    orders.push_back({fmt::format("as if plain, though the axes of {} lie in the order {}", bracketed(shape),
                                  bracketed(axes)),
                      by_strides(extents, picked), false, keeps_first});
  }
  return orders;
}

}  // namespace lastbit::internal::diagnose
