// Which elements of a dense A a sparse instruction stores.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <string_view>

namespace lastbit::internal {

/// Bit i of `nonzero` and of the result stands for element i of one group of `size`: 2 (1:2), 4 (2:4), or 8
/// (two of four pairs). Where the nonzero elements do not fill their half, the first zeros do.
/// Nothing if there are too many.
constexpr std::optional<unsigned> stored_elements(unsigned nonzero, int size) {
  const int width = std::max(size / 4, 1);
  const unsigned place = (1U << width) - 1;
  unsigned stored = 0;
  for (int i = 0; i < size; i += width) {
    if ((nonzero >> i & place) != 0) stored |= place << i;
  }
  if (std::popcount(stored) > size / 2) return std::nullopt;
  for (int i = 0; std::popcount(stored) < size / 2; i += width) stored |= place << i;
  return stored;
}

constexpr std::string_view sparsity_name(int size) {
  return size == 2 ? "1:2" : size == 4 ? "2:4" : "4:8 in pairs";
}

}  // namespace lastbit::internal
