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

/// In bytes.
struct TileDescriptor {
  std::size_t start = 0;
  std::size_t leading = 0;
  std::size_t stride = 0;
  std::size_t width = 0;
};

/// The address and the two offsets, which `wgmma` and `tcgen05` keep in the same bits.
/// Throws InputError for a base offset.
[[nodiscard]] TileDescriptor decode_tile_descriptor(std::uint64_t word, std::size_t width);
[[nodiscard]] TileDescriptor decode_wgmma_descriptor(std::uint64_t word);

/// Throws InputError if a K-major row of this many bytes leaves its swizzle.
void require_row_within_swizzle(const TileDescriptor& tile, std::size_t row_bytes);

/// A line is a row, or one k if the tile is transposed.
[[nodiscard]] std::size_t tile_address(const TileDescriptor& tile, bool transposed, std::size_t line,
                                       std::size_t byte);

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
