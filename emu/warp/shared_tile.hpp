// How wgmma finds a tile in shared memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace lastbit::internal {

/// `width` is 32, 64 or 128 bytes, or 16 for no swizzle. Bits 7 and up choose among the 16-byte chunks.
constexpr std::size_t swizzled(std::size_t address, std::size_t width) {
  return address ^ (((address >> 7) & (width / 16 - 1)) << 4);
}

struct SharedTile {
  std::uint64_t descriptor = 0;
  int rows = 0;  ///< M or N.
  int k = 0;
  int bits = 0;
  bool transposed = false;  ///< Consecutive elements run along the rows' axis, not along k.
};

/// The codes, row by row. Throws InputError if the descriptor leads outside `shared`, or is not modelled.
[[nodiscard]] std::vector<std::uint64_t> read_shared_tile(std::span<const std::byte> shared,
                                                          const SharedTile& tile);

}  // namespace lastbit::internal
