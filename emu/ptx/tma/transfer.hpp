// Moving the bytes of one bulk copy, for one lane.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ptx/run/access.hpp"
#include "ptx/scalar/atomic.hpp"
#include "ptx/tma/tensor_map.hpp"

namespace lastbit::ptx::tma {

/// How new elements join those in memory. Without `combine` they replace them.
struct Reduction {
  std::optional<AtomicOperation> combine{};
  int element_bytes = 0;
};

/// Writes or reduces `size` bytes, which came from that shared address and may be `suspect`.
struct Delivery {
  const std::byte* data = nullptr;
  std::size_t size = 0;
  std::uint64_t source = 0;
  bool suspect = false;

  void to(Warp& warp, Located target, const Reduction& reduction, Access access) const;
};

struct Box {
  TensorMap map{};
  std::vector<BoxRow> rows{};

  /// Reads the map at a generic address. With `four_rows`, the coordinates are a column and four rows.
  Box(Warp& warp, int lane, std::uint64_t map_address, std::span<const std::int32_t> coordinates,
      bool four_rows);

  /// What it takes of shared memory.
  [[nodiscard]] std::size_t size() const { return rows.size() * map.shared_bytes(map.box[0]); }
  /// What it takes without padding, which is what a barrier counts.
  [[nodiscard]] std::size_t counted_size() const { return rows.size() * map.global_bytes(map.box[0]); }

  /// As it will lie at that shared address.
  [[nodiscard]] std::vector<std::byte> load(Warp& warp, int lane, std::uint32_t shared) const;
  void store(Warp& warp, std::uint32_t shared, const Reduction& reduction, const Access& access) const;
};

}  // namespace lastbit::ptx::tma
