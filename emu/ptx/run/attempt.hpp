// What the accesses to all state spaces share.
#pragma once

#include <fmt/core.h>

#include "ptx/run/access.hpp"
#include "ptx/run/grid.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {

/// One access, for the sake of its faults. It may be that of several lanes, of which one is to blame.
struct Attempt {
  const Warp& warp;
  const Access& access;
  std::size_t size;
  std::string_view verb;

  [[nodiscard]] bool is_joint() const { return access.lane_log2 < 7; }
  [[nodiscard]] std::uint64_t start_of(std::uint64_t into) const {
    return is_joint() ? into >> access.lane_log2 << access.lane_log2 : 0;
  }
  [[nodiscard]] int lane_of(std::uint64_t into) const {
    return access.lane + (is_joint() ? static_cast<int>(into >> access.lane_log2) : 0);
  }
  [[nodiscard]] std::string text(std::string_view where) const {
    const auto bytes = static_cast<std::int64_t>(is_joint() ? std::size_t{1} << access.lane_log2 : size);
    return fmt::format("{} {} at {}", verb, internal::counted(bytes, "byte"), where);
  }
  [[noreturn]] void misaligned(std::string_view where) const {
    warp.fault(Fault::misaligned, access.lane,
               fmt::format("{}, whose address is not a multiple of {}", text(where), access.align));
  }
};

inline Visit visit_of(const Warp& warp, const Access& access, bool writes, Epoch until) {
  const Cluster& cluster = *warp.cluster;
  constexpr std::uint32_t pc_mask = (1U << 21) - 1;
  static_assert(limits::instructions <= pc_mask);
  return {.stamp = {.epoch = until.time != 0 ? until : warp.now(),
                    .pc = cluster.grid->survey().sites[warp.site()] & pc_mask,
                    .lane = static_cast<std::uint32_t>(access.lane) & 31,
                    .lane_log2 = access.lane_log2 & 7,
                    .writes = writes,
                    .strong = access.strong,
                    .agreed = access.is_repeat,
                    .warp = cluster.first_warp + warp.agent},
          .clock = &warp.clock,
          .first_warp = cluster.first_warp,
          .warps = cluster.warps,
          .releases = &cluster.grid->releases,
          .depends_on_order = access.depends_on_order};
}

/// Returns whether a byte changed.
inline bool store_bytes(std::byte* to, const void* data, std::size_t size) {
  if (size == 16) {  // The commonest size, without calls.
    const bool changes = std::memcmp(to, data, 16) != 0;
    std::memmove(to, data, 16);
    return changes;
  }
  if (std::memcmp(to, data, size) == 0) return false;
  std::memmove(to, data, size);
  return true;
}

}  // namespace lastbit::ptx
