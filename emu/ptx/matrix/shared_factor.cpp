#include "ptx/matrix/shared_factor.hpp"

#include <array>
#include <map>

#include "support/integer.hpp"
#include "warp/shared_tile.hpp"

namespace lastbit::ptx::matrix {
namespace {

constexpr int chunk_bytes = 16;

// The chunks of one factor, line after line of memory.
struct ChunkPlan {
  std::shared_ptr<const FactorForm> form{};
  std::vector<std::uint32_t> chunks{};
};

struct ChunkAddresses {
  internal::TileDescriptor tile{};
  bool transposed = false;
  bool atoms_of_32 = false;  // tcgen05 has this swizzle for transposed tf32.

  explicit ChunkAddresses(const SharedFactor& factor) : transposed(factor.transposed) {
    if (!factor.of_tcgen05) {
      tile = internal::decode_wgmma_descriptor(factor.descriptor);
      return;
    }
    constexpr std::array<std::size_t, 8> widths{16, 128, 128, 0, 64, 0, 32, 0};
    const std::uint64_t mode = factor.descriptor >> 61;
    atoms_of_32 = mode == 1;
    if (widths[mode] == 0 || (atoms_of_32 && !transposed))
      fail("its swizzle mode {} is not valid here", mode);
    if ((factor.descriptor >> 52 & 1) != 0) fail("an absolute leading address is not modelled");
    tile = internal::decode_tile_descriptor(factor.descriptor, widths[mode]);
  }

  [[nodiscard]] std::size_t of(std::size_t line, std::size_t byte) const {
    if (!atoms_of_32) return internal::tile_address(tile, transposed, line, byte);
    const std::size_t plain =
        tile.start + line / 4 * tile.stride + byte / 128 * tile.leading + line % 4 * 128 + byte % 128;
    return plain ^ ((plain >> 7 & 3) << 5);
  }
};

ChunkPlan plan_chunks(const SharedFactor& factor) {
  const auto bit_at = [&](int i) {
    return factor.padded ? i / 16 * 128 + i % 16 * factor.bits : i * factor.bits;
  };
  const int across = factor.transposed ? factor.depth : factor.lines;
  const int along = factor.transposed ? factor.lines : factor.depth;
  const auto line_bytes = static_cast<int>(internal::round_up(bit_at(along) / 8, chunk_bytes));
  const ChunkAddresses addresses(factor);
  if (!factor.transposed) internal::require_row_within_swizzle(addresses.tile, line_bytes);

  Packing packing = Packing::strided(across, along, 8 * line_bytes, 0, factor.bits);
  for (int i = 0; i < along; ++i) packing.columns[i] = bit_at(i);
  if (factor.transposed) std::swap(packing.lines, packing.columns);
  ChunkPlan plan{.form = std::make_shared<const FactorForm>(FactorForm{std::move(packing), factor.negated})};
  const int first_line = factor.transposed ? 0 : factor.first_line;
  const int first_byte = factor.transposed ? bit_at(factor.first_line) / 8 : 0;
  for (int line = 0; line < across; ++line) {
    for (int byte = 0; byte < line_bytes; byte += chunk_bytes)
      plan.chunks.push_back(in_block(addresses.of(first_line + line, first_byte + byte), factor.rank));
  }
  return plan;
}

// A kernel has a few descriptors, which all its blocks use again and again.
class ChunkPlans : public Extension {
 public:
  void reset() override {}

  const ChunkPlan& of(const SharedFactor& factor) {
    if (const auto found = plans_.find(factor); found != plans_.end()) return found->second;

    if (plans_.size() == most_remembered) plans_.clear();
    return plans_[factor] = internal::about(fmt::format("the descriptor {:#018x}", factor.descriptor),
                                            [&] { return plan_chunks(factor); });
  }

 private:
  static constexpr std::size_t most_remembered = 4096;
  std::map<SharedFactor, ChunkPlan> plans_;
};

SpoiltLines spoilt_in_shared(const Warp& warp, const ChunkPlan& plan) {
  const Packing& packing = plan.form->packing;
  return SpoiltLines::of(packing, [&](int line, int k) {
    const int byte = (packing.lines[line] + packing.columns[k]) / 8;
    return shared_taint(warp, plan.chunks[byte / chunk_bytes] + byte % chunk_bytes, 1);
  });
}

}  // namespace

CopiedFactor copy_factor(Warp& warp, const SharedFactor& factor, const Access& access,
                         std::vector<std::byte>& bytes) {
  const ChunkPlan& plan = warp.cluster->extensions.get<ChunkPlans>().of(factor);
  bytes.resize(plan.chunks.size() * chunk_bytes);
  const bool suspect = read_shared_cells(warp, plan.chunks, bytes.data(), access, false);
  return {.form = plan.form,
          .spoilt = suspect ? spoilt_in_shared(warp, plan) : SpoiltLines{},
          .site = plan.chunks[0] / chunk_bytes};
}

}  // namespace lastbit::ptx::matrix
