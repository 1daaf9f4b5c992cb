#include "warp/shared_tile.hpp"

#include <array>
#include <cstring>

#include "lastbit/rounding.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"

namespace lastbit::internal {

TileDescriptor decode_tile_descriptor(std::uint64_t word, std::size_t width) {
  if ((word >> 49 & 7) != 0) fail("a base offset is not modelled; align the tile to 8 rows of its swizzle");
  const auto field = [&](int low) { return static_cast<std::size_t>((word >> low) & 0x3fff) << 4; };
  return {.start = field(0), .leading = field(16), .stride = field(32), .width = width};
}

TileDescriptor decode_wgmma_descriptor(std::uint64_t word) {
  constexpr std::array<std::size_t, 4> widths{16, 128, 64, 32};
  return decode_tile_descriptor(word, widths[word >> 62]);
}

void require_row_within_swizzle(const TileDescriptor& tile, std::size_t row_bytes) {
  const std::size_t offset = tile.start % tile.width;
  if (tile.width != 16 && offset + row_bytes > tile.width) {
    fail(
        "{} bytes of k from offset {} leave a swizzled row of {}, which is not modelled; step to the next "
        "tile",
        row_bytes, offset, tile.width);
  }
}

// Memory holds atoms of 8 lines, each `width` bytes long. The two offsets lead from atom to atom, as the
// canonical layouts of CuTe's make_gmma_desc have it.
std::size_t tile_address(const TileDescriptor& tile, bool transposed, std::size_t line, std::size_t byte) {
  const bool exchanged = transposed && tile.width == 16;
  const std::size_t across = exchanged ? tile.leading : tile.stride;
  const std::size_t along = exchanged ? tile.stride : tile.leading;
  const std::size_t atom = tile.start + line / 8 * across + byte / tile.width * along;
  return swizzled(atom + line % 8 * tile.width + byte % tile.width, tile.width);
}

std::vector<std::uint64_t> read_shared_tile(std::span<const std::byte> shared, const SharedTile& tile) {
  constexpr std::uint64_t fields = 0xc00e'3fff'3fff'3fff;
  if ((tile.descriptor & ~fields) != 0) {
    fail("it sets the reserved bits {:#x}; store addresses and offsets as (bytes & 0x3ffff) >> 4",
         tile.descriptor & ~fields);
  }
  const TileDescriptor descriptor = decode_wgmma_descriptor(tile.descriptor);
  if (tile.transposed && tile.bits != 16) fail("only f16 and bf16 tiles can be transposed; store it K-major");
  if (!tile.transposed) require_row_within_swizzle(descriptor, tile.k * tile.bits / 8);
  const auto bytes = static_cast<std::size_t>(ceil_div(tile.bits, 8));
  std::vector<std::uint64_t> codes;
  codes.reserve(static_cast<std::size_t>(tile.rows) * tile.k);
  for (int row = 0; row < tile.rows; ++row) {
    for (int k = 0; k < tile.k; ++k) {
      const int bit = (tile.transposed ? row : k) * tile.bits;
      const std::size_t address =
          tile_address(descriptor, tile.transposed, tile.transposed ? k : row, bit / 8);
      if (address + bytes > shared.size()) {
        fail(
            "it puts k = {} of row {} at {:#x}, but shared memory ends at {:#x}; check its address and "
            "offsets",
            k, row, address, shared.size());
      }
      std::uint64_t word = 0;
      std::memcpy(&word, &shared[address], bytes);
      codes.push_back((word >> (bit % 8)) & detail::low_bits(tile.bits));
    }
  }
  return codes;
}

}  // namespace lastbit::internal
