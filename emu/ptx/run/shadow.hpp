// Who last wrote and read each byte of a memory.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "ptx/run/clock.hpp"

namespace lastbit::ptx {

struct Stamp {
  Epoch epoch{};
  std::uint32_t pc : 21 = 0;
  std::uint32_t lane : 5 = 0;       ///< Of the first byte of the cell, modulo 32.
  std::uint32_t lane_log2 : 3 = 0;  ///< Each lane has 2^this bytes.
  std::uint32_t writes : 1 = 0;
  std::uint32_t strong : 1 = 0;  ///< Atomic or volatile.
  std::uint32_t agreed : 1 = 0;  ///< Unordered stores wrote this same value, or a load is a repeat.
  std::uint32_t warp = 0;        ///< Which issued it, counted through the grid.
};

/// For each warp of the grid, the ticket by which each of its moments was first released to other clusters.
using Releases = std::unordered_map<std::uint32_t, std::vector<std::array<std::uint32_t, 2>>>;

/// An access, and what is ordered before it.
struct Visit {
  Stamp stamp{};
  const Clock* clock = nullptr;
  std::uint32_t first_warp = 0;  ///< Of its cluster.
  std::uint32_t warps = 0;
  const Releases* releases = nullptr;
  /// For a plain write: the bytes before it and after it. Without them it counts as a change.
  const std::byte* before = nullptr;
  const std::byte* after = nullptr;
  bool leaves_stamp = true;
  /// Is set if a strong read and a strong write meet in no fixed order.
  bool* depends_on_order = nullptr;
};

struct Conflict {
  Stamp earlier{};
  std::uint64_t offset = 0;
};

class Shadow {
 public:
  /// Pages are made when first visited. With `concurrent`, several threads may visit at once.
  Shadow(std::uint64_t bytes, bool concurrent);
  ~Shadow();
  Shadow(const Shadow&) = delete;
  Shadow& operator=(const Shadow&) = delete;

  void clear();
  /// Records the access, and gives an earlier one that races with it.
  [[nodiscard]] std::optional<Conflict> visit(std::uint64_t offset, std::uint64_t size, const Visit& visit);
  /// The same for a write, which it also makes. Other threads then see stamps and bytes change together, so
  /// equal stores never seem to differ.
  [[nodiscard]] std::optional<Conflict> store(std::uint64_t offset, std::uint64_t size, const Visit& visit,
                                              std::byte* to, bool& changed);
  /// A short cut for plain accesses of one cluster to whole cells of 16 bytes, lane after lane if `by_lanes`.
  /// Their addresses count from `base`. It stops at the first cell that needs `visit`, and returns how many
  /// it has recorded.
  [[nodiscard]] std::size_t visit_cells(std::span<const std::uint32_t> addresses, std::uint32_t base,
                                        const Visit& visit, bool by_lanes);
  /// The newest release through this address. Only for the cluster whose turn it is.
  [[nodiscard]] std::uint32_t& ticket(std::uint64_t offset);

 private:
  struct Page;
  Page& page_at(std::uint64_t offset);
  template <bool Writes>
  std::size_t visit_cells_to(std::span<const std::uint32_t> addresses, std::uint32_t base, const Visit& visit,
                             std::uint32_t lane_step);
  template <typename Action>
  std::optional<Conflict> visit_pages(std::uint64_t offset, std::uint64_t size, const Visit& visit,
                                      const Action& while_locked);

  std::vector<std::atomic<Page*>> pages_;
  bool concurrent_;
};

}  // namespace lastbit::ptx
