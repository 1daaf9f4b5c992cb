// The local memory of a warp's threads, and which of its bytes hold a value that may be used.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ptx/program.hpp"

namespace lastbit::ptx {

/// The caller has checked all offsets.
class LocalMemory {
 public:
  /// All bytes become zero. Without `checks`, none is ever suspect.
  void reset(const std::vector<LocalByte>& map, bool checks);

  [[nodiscard]] std::byte* at(int lane, std::uint64_t offset) { return bytes_.data() + index(lane, offset); }
  /// With their taints.
  void copy(int lane, std::uint64_t from, std::uint64_t to, std::size_t size);

  [[nodiscard]] bool is_suspect(int lane, std::uint64_t offset, std::size_t size) const;
  /// If all these bytes are unwritten or tainted, the load to blame: an earlier one, or else `own`.
  [[nodiscard]] std::optional<std::uint32_t> taint_of(int lane, std::uint64_t offset, std::size_t size,
                                                      std::uint32_t own) const;
  void mark_written(int lane, std::uint64_t offset, std::size_t size);
  void taint(int lane, std::uint64_t offset, std::size_t size, std::uint32_t origin);

 private:
  [[nodiscard]] std::size_t index(int lane, std::uint64_t offset) const { return lane * size_ + offset; }

  std::size_t size_ = 0;
  std::vector<std::byte> bytes_;  // Lane after lane.
  std::vector<LocalByte> states_;
  std::unordered_map<std::size_t, std::uint32_t> origins_;
};

}  // namespace lastbit::ptx
