// Cutting a batch of matrices into blocks, each a task for one thread.
#pragma once

#include <algorithm>
#include <cstdint>

#include "support/integer.hpp"

namespace lastbit::internal {

struct Block {
  std::int64_t batch = 0;
  std::int64_t row = 0;
  std::int64_t column = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

struct BlockGrid {
  std::int64_t batch = 0;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t block_rows = 1;
  std::int64_t block_columns = 1;

  [[nodiscard]] std::int64_t count() const {
    return batch * ceil_div(m, block_rows) * ceil_div(n, block_columns);
  }

  [[nodiscard]] Block operator[](std::int64_t index) const {
    const std::int64_t across = ceil_div(n, block_columns);
    const std::int64_t down = ceil_div(m, block_rows);
    const std::int64_t row = index / across % down * block_rows;
    const std::int64_t column = index % across * block_columns;
    return {.batch = index / across / down,
            .row = row,
            .column = column,
            .rows = std::min(block_rows, m - row),
            .columns = std::min(block_columns, n - column)};
  }
};

}  // namespace lastbit::internal
