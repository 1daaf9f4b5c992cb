// Where mismatches lie, in a size that does not grow with the output.
#pragma once

#include <algorithm>
#include <cstdint>

#include "lastbit/report.hpp"

namespace lastbit::internal {

/// An output seen as a matrix, under a grid. Cells are powers of two in size, as the tiles of kernels are.
struct MapGrid {
  /// The most cells along a side, and the period of the folded map.
  static constexpr std::int64_t side = 128;

  /// `shape` has elements.
  explicit MapGrid(const Shape& shape);

  [[nodiscard]] std::int64_t cells_down() const { return ((rows - 1) >> row_shift) + 1; }
  [[nodiscard]] std::int64_t cells_across() const { return ((columns - 1) >> column_shift) + 1; }
  [[nodiscard]] std::int64_t folded_down() const { return std::min(rows, side); }
  [[nodiscard]] std::int64_t folded_across() const { return std::min(columns, side); }

  /// Counts the element at a flat index, whose two values lie `gap` apart.
  void add(std::int64_t index, double gap, Report::Details& details) const;

  std::size_t row_axes =
      0;  ///< How many leading axes the rows count through. With none, a vector is wrapped.
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  int row_shift = 0;
  int column_shift = 0;
};

}  // namespace lastbit::internal
