// Checked accesses to memory. Each faults if it is out of bounds, misaligned or a race.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ptx/run/machine.hpp"

namespace lastbit::ptx {

// Generic addresses. All outside these windows are global, as are constants.
inline constexpr std::uint64_t shared_window = std::uint64_t{0x7e} << 48;
inline constexpr std::uint64_t local_window = std::uint64_t{0x7f} << 48;
inline constexpr std::uint64_t parameter_window = std::uint64_t{0x7c} << 48;  ///< Read-only global memory.
inline constexpr int rank_shift = 24;
inline constexpr std::uint32_t shared_offset_mask = (1U << rank_shift) - 1;

struct Located {
  Space space = Space::global;  ///< Global, shared or local.
  std::uint64_t address = 0;
};

[[nodiscard]] constexpr Located locate(Space space, std::uint64_t address) {
  if (space == Space::shared) return {space, static_cast<std::uint32_t>(address)};
  if (space == Space::local) return {space, address};
  if (space == Space::param)
    return address < parameter_start ? Located{Space::local, address}
                                     : Located{Space::global, parameter_window + address};
  if (space == Space::generic && address >> 32 == shared_window >> 32)
    return {Space::shared, address - shared_window};
  if (space == Space::generic && address >> 32 == local_window >> 32)
    return {Space::local, address - local_window};
  return {Space::global, address};
}

/// The same offset in the shared memory of another block of the cluster, as `mapa` gives.
[[nodiscard]] constexpr std::uint32_t in_block(std::uint64_t address, std::uint32_t rank) {
  return (static_cast<std::uint32_t>(address) & shared_offset_mask) | rank << rank_shift;
}

struct Access {
  int lane = 0;
  std::uint32_t align = 1;  ///< A power of two.
  /// For an asynchronous access to shared memory: the data moves now, but whatever touches it without being
  /// ordered after this moment is a race.
  Epoch until{};
  bool strong = false;  ///< Atomic or volatile. Two such accesses never race.
  /// Below 7, consecutive lanes from `lane` on have 2^this bytes each.
  std::uint32_t lane_log2 = 7;
  bool may_be_unused = false;  ///< A global read that races within its block is suspect, and no fault yet.
  /// Another warp has made this load from the same addresses. Triton does so with a small tensor, and each
  /// warp then stores its own part and drops the rest. So those warps may overwrite what the others have
  /// read.
  bool is_repeat = false;
  bool* depends_on_order = nullptr;  ///< As in `Visit`.
};

struct Read {
  const std::byte* data = nullptr;  ///< Into the memory itself.
  bool suspect = false;             ///< Some byte is unwritten or tainted.
};

// Any size will do, and one long access costs much less than many short ones.
[[nodiscard]] Read read_shared(Warp& warp, std::uint64_t address, std::size_t size, const Access& access);
void write_shared(Warp& warp, std::uint64_t address, const void* data, std::size_t size,
                  const Access& access);
[[nodiscard]] Read read_global(Warp& warp, std::uint64_t address, std::size_t size, const Access& access);
void write_global(Warp& warp, std::uint64_t address, const void* data, std::size_t size,
                  const Access& access);
[[nodiscard]] Read read_memory(Warp& warp, Located at, std::size_t size, const Access& access);
void write_memory(Warp& warp, Located at, const void* data, std::size_t size, const Access& access);

/// The same for many aligned cells of 16 bytes in shared memory, which `data` holds one after another. With
/// `by_lanes`, each is the next lane's. Reading returns whether any is suspect.
[[nodiscard]] bool read_shared_cells(Warp& warp, std::span<const std::uint32_t> addresses, std::byte* data,
                                     Access access, bool by_lanes);
void write_shared_cells(Warp& warp, std::span<const std::uint32_t> addresses, const std::byte* data,
                        Access access, bool by_lanes);

/// The block that a shared address lies in, after checking bounds and alignment alone.
Block& shared_block(Warp& warp, std::uint64_t address, std::size_t size, const Access& access);
/// Faults if a plain write to these bytes is not ordered before now. Leaves no trace.
void require_ordered(Warp& warp, std::uint64_t address, std::size_t size, int lane);

/// After a suspect read: the load to blame, if all of these shared bytes are unwritten or tainted.
[[nodiscard]] std::optional<std::uint32_t> shared_taint(const Warp& warp, std::uint64_t address,
                                                        std::size_t size);
/// After writing a tainted value.
void taint_shared(Warp& warp, std::uint64_t address, std::size_t size, std::uint32_t origin);
/// Throws the KernelError for a value from the load `origin`.
[[noreturn]] void fault_tainted(const Warp& warp, int lane, std::uint32_t origin, std::string_view use);

/// For two lanes of one instruction that store different values at one address.
[[noreturn]] void fault_colliding_lanes(const Warp& warp, int lane, int other);

/// Call it before an atomic or a reduction in global memory. It returns when all earlier clusters have ended
/// or are spinning, so that the bits do not depend on the thread count.
void take_turn(Warp& warp);

/// What atomic and volatile accesses order. Within a cluster they all count as acquire and release; across
/// clusters a write releases only if it says so or follows a fence.
class Ordering {
 public:
  Ordering(Warp& warp, bool reads, bool writes, bool releases);
  /// For each lane, after its access.
  void touch(Located at);
  /// After the last lane.
  void finish();

 private:
  Warp& warp_;
  bool reads_;
  bool writes_;
  bool releases_;
  std::optional<std::uint32_t> ticket_;
};

}  // namespace lastbit::ptx
