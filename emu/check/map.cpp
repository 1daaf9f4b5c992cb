#include "check/map.hpp"

#include "support/integer.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {

MapGrid::MapGrid(const Shape& shape) {
  const std::int64_t size = element_count(shape);
  if (shape.size() < 2) {
    const int square = static_cast<int>(std::bit_width(std::uint64_t(size))) / 2;
    columns = std::min(size, std::max<std::int64_t>(std::int64_t{1} << square, 32));
  } else {
    row_axes = shape.size() - 1;
    columns = shape.back();
    // The rows of an image are too short to show a pattern by themselves.
    while (shape.size() > 3 && row_axes > 1 && columns < side / 2) columns *= shape[--row_axes];
  }
  rows = ceil_div(size, columns);
  while (cells_down() > side) ++row_shift;
  while (cells_across() > side) ++column_shift;
}

void MapGrid::add(std::int64_t index, double gap, Report::Details& details) const {
  if (details.map.empty()) {
    details.map.resize(cells_down() * cells_across());
    details.gap_map.resize(details.map.size());
    details.folded_map.resize(folded_down() * folded_across());
  }
  const std::int64_t row = index / columns;
  const std::int64_t column = index % columns;
  const std::int64_t cell = (row >> row_shift) * cells_across() + (column >> column_shift);
  ++details.map[cell];
  details.gap_map[cell] = std::max(details.gap_map[cell], gap);
  ++details.folded_map[row % side * folded_across() + column % side];
}

}  // namespace lastbit::internal
