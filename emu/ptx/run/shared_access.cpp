// Accesses to shared memory, and which of its bytes have been written.
#include <algorithm>
#include <utility>

#include "ptx/run/attempt.hpp"
#include "ptx/run/wording.hpp"

namespace lastbit::ptx {
namespace {

// How many bytes are valid from this offset on.
inline std::uint64_t shared_room(const Cluster& cluster, std::uint64_t offset) {
  if (offset >= cluster.dynamic_start) return offset < cluster.dynamic_end ? cluster.dynamic_end - offset : 0;
  for (const Program::Array& array : cluster.program->shared_arrays) {
    if (offset - array.start < array.size) return array.start + array.size - offset;
  }
  return 0;
}

// The array that an offset lies in, or else has most likely strayed from.
Program::Array nearest_array(const Cluster& cluster, std::int64_t offset) {
  std::vector<Program::Array> arrays = cluster.program->shared_arrays;
  if (arrays.empty() || cluster.dynamic_end > cluster.dynamic_start || offset >= cluster.dynamic_start) {
    arrays.push_back(
        {cluster.dynamic_start, cluster.dynamic_end - cluster.dynamic_start, "dynamic shared memory"});
  }
  return std::ranges::min(arrays, {}, [&](const Program::Array& array) {
    return std::max({array.start - offset, offset + 1 - array.start - array.size, std::int64_t{0}});
  });
}

std::string shared_text(const Cluster& cluster, std::uint64_t address) {
  const auto offset = static_cast<std::int64_t>(address & shared_offset_mask);
  const std::uint64_t rank = address >> rank_shift;
  if (rank >= cluster.blocks.size()) return fmt::format("the shared address {:#x}", address);
  const Program::Array array = nearest_array(cluster, offset);
  return fmt::format("byte {} of {}{}", offset - array.start, array.name,
                     cluster.blocks.size() > 1 ? fmt::format(" of the cluster's block {}", rank) : "");
}

[[noreturn]] void fault_shared(const Attempt& attempt, std::uint64_t address) {
  const Cluster& cluster = *attempt.warp.cluster;
  const auto offset = static_cast<std::int64_t>(address & shared_offset_mask);
  if (address >> rank_shift >= cluster.blocks.size()) {
    attempt.warp.fault(
        Fault::out_of_bounds, attempt.access.lane,
        attempt.text(shared_text(cluster, address) + ", which lies in no block of the cluster"));
  }
  const std::uint64_t valid = shared_room(cluster, offset);
  if (valid >= attempt.size) attempt.misaligned(shared_text(cluster, address));
  attempt.warp.fault(
      Fault::out_of_bounds, attempt.lane_of(valid),
      fmt::format("{}, which has {}", attempt.text(shared_text(cluster, address + attempt.start_of(valid))),
                  internal::counted(nearest_array(cluster, offset).size, "byte")));
}

// What is asynchronous has been issued earlier, or has a receiver who waits.
bool is_gone(const Block& block, const Access& access) {
  return block.live_warps == 0 && access.until.time == 0;
}

inline Block& checked_block(const Attempt& attempt, std::uint64_t address) {
  Cluster& cluster = *attempt.warp.cluster;
  const std::uint64_t offset = address & shared_offset_mask;
  if (shared_room(cluster, offset) < attempt.size || address >> rank_shift >= cluster.blocks.size() ||
      (offset & (attempt.access.align - 1)) != 0) [[unlikely]] {
    fault_shared(attempt, address);
  }
  return cluster.blocks[address >> rank_shift];
}

[[noreturn]] void fault_gone(const Attempt& attempt, std::uint64_t address) {
  attempt.warp.fault(Fault::race, attempt.access.lane,
                     attempt.text(shared_text(*attempt.warp.cluster, address)) +
                         "; that block has ended, since no barrier of the cluster lies before its end");
}

[[noreturn]] void fault_shared_race(const Attempt& attempt, std::uint64_t address, const Conflict& conflict) {
  const Cluster& cluster = *attempt.warp.cluster;
  const std::uint64_t into = conflict.offset - (address & shared_offset_mask);
  attempt.warp.fault(Fault::race, attempt.lane_of(into),
                     race_text(cluster, attempt.text(shared_text(cluster, address + attempt.start_of(into))),
                               conflict.earlier));
}

// Calls `action` with each word of `Block::written` and the bits in it that stand for these bytes.
template <typename Action>
inline void for_written_bits(std::uint64_t offset, std::size_t size, const Action& action) {
  for (const std::uint64_t end = offset + size; offset < end; offset = (offset | 15) + 1) {
    const std::uint64_t count = std::min(end - offset, 16 - offset % 16);
    action(offset / 16, static_cast<std::uint16_t>(((1U << count) - 1) << (offset % 16)));
  }
}

constexpr std::uint32_t shared_cell_bytes = 16;

// Where nothing is amiss with a run of these cells, records the access and calls `quick(block, first, end)`
// with their indices. Each other gets `careful(index, access)`, which words any fault.
template <typename Quick, typename Careful>
void for_shared_cells(Warp& warp, std::span<const std::uint32_t> addresses, Access access, bool by_lanes,
                      bool writes, const Quick& quick, const Careful& careful) {
  Cluster& cluster = *warp.cluster;
  const std::uint32_t rank = addresses[0] >> rank_shift;
  const std::uint32_t offset = addresses[0] & shared_offset_mask;
  std::uint32_t start = cluster.dynamic_start;
  for (const Program::Array& array : cluster.program->shared_arrays) {
    if (offset - array.start < array.size) start = array.start;
  }
  const auto room = static_cast<std::uint32_t>(shared_room(cluster, start));
  const std::uint32_t low = in_block(start, rank);
  std::uint32_t amiss =
      room < shared_cell_bytes || rank >= cluster.blocks.size() || is_gone(cluster.blocks[rank], access) ? 1
                                                                                                         : 0;
  for (const std::uint32_t address : addresses)
    amiss |= (address % shared_cell_bytes) | (address - low > room - shared_cell_bytes ? 1 : 0);
  access.align = shared_cell_bytes;
  const int first = access.lane;
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    access.lane = first + (by_lanes ? static_cast<int>(i) : 0);
    if (amiss == 0) {
      Block& block = cluster.blocks[rank];
      const std::span<const std::uint32_t> rest = addresses.subspan(i);
      const std::size_t stop = i + (block.shadow ? block.shadow->visit_cells(
                                                       rest, in_block(0, rank),
                                                       visit_of(warp, access, writes, access.until), by_lanes)
                                                 : rest.size());
      quick(block, std::exchange(i, stop), stop);
      if (i == addresses.size()) return;
      access.lane = first + (by_lanes ? static_cast<int>(i) : 0);
    }
    careful(i, access);
  }
}

// These take plain pointers, which the bytes that they copy cannot change.
bool gather_cells(std::span<const std::uint32_t> addresses, const std::byte* shared,
                  const std::uint16_t* written, std::byte* to) {
  std::uint16_t everywhere = 0xffff;
#pragma GCC unroll 4
  for (const std::uint32_t address : addresses) {
    const std::uint32_t offset = address & shared_offset_mask;
    everywhere &= written[offset / shared_cell_bytes];
    std::memcpy(to, shared + offset, shared_cell_bytes);
    to += shared_cell_bytes;
  }
  return everywhere != 0xffff;
}

bool scatter_cells(std::span<const std::uint32_t> addresses, std::byte* shared, std::uint16_t* written,
                   const std::byte* from) {
  bool changes = false;
  for (const std::uint32_t address : addresses) {
    const std::uint32_t offset = address & shared_offset_mask;
    written[offset / shared_cell_bytes] = 0xffff;
    changes = changes || std::memcmp(shared + offset, from, shared_cell_bytes) != 0;
    std::memmove(shared + offset, from, shared_cell_bytes);
    from += shared_cell_bytes;
  }
  return changes;
}

}  // namespace

bool read_shared_cells(Warp& warp, std::span<const std::uint32_t> addresses, std::byte* data, Access access,
                       bool by_lanes) {
  bool suspect = false;
  for_shared_cells(
      warp, addresses, access, by_lanes, false,
      [&](const Block& block, std::size_t first, std::size_t end) {
        suspect |= gather_cells(addresses.subspan(first, end - first), block.shared.data(),
                                block.written.data(), data + first * shared_cell_bytes) &&
                   block.shadow;
      },
      [&](std::size_t i, const Access& own) {
        const Read read = read_shared(warp, addresses[i], shared_cell_bytes, own);
        std::memcpy(data + i * shared_cell_bytes, read.data, shared_cell_bytes);
        suspect |= read.suspect;
      });
  return suspect;
}

void write_shared_cells(Warp& warp, std::span<const std::uint32_t> addresses, const std::byte* data,
                        Access access, bool by_lanes) {
  bool changes = false;
  for_shared_cells(
      warp, addresses, access, by_lanes, true,
      [&](Block& block, std::size_t first, std::size_t end) {
        changes |= scatter_cells(addresses.subspan(first, end - first), block.shared.data(),
                                 block.written.data(), data + first * shared_cell_bytes);
      },
      [&](std::size_t i, const Access& own) {
        write_shared(warp, addresses[i], data + i * shared_cell_bytes, shared_cell_bytes, own);
      });
  warp.cluster->changes += changes ? 1 : 0;
}

Block& shared_block(Warp& warp, std::uint64_t address, std::size_t size, const Access& access) {
  return checked_block({warp, access, size, "uses"}, address);
}

Read read_shared(Warp& warp, std::uint64_t address, std::size_t size, const Access& access) {
  const Attempt attempt{warp, access, size, "reads"};
  Block& block = checked_block(attempt, address);
  const std::uint64_t offset = address & shared_offset_mask;
  Read read{.data = block.shared.data() + offset};
  if (!block.shadow) return read;
  if (is_gone(block, access)) fault_gone(attempt, address);
  if (const auto conflict = block.shadow->visit(offset, size, visit_of(warp, access, false, access.until)))
    fault_shared_race(attempt, address, *conflict);
  for_written_bits(offset, size, [&](std::uint64_t word, std::uint16_t bits) {
    read.suspect |= (block.written[word] & bits) != bits;
  });
  return read;
}

void write_shared(Warp& warp, std::uint64_t address, const void* data, std::size_t size,
                  const Access& access) {
  const Attempt attempt{warp, access, size, "writes"};
  Block& block = checked_block(attempt, address);
  const std::uint64_t offset = address & shared_offset_mask;
  std::byte* to = block.shared.data() + offset;
  if (block.shadow) {
    if (is_gone(block, access)) fault_gone(attempt, address);
    Visit visit = visit_of(warp, access, true, access.until);
    visit.before = to;
    visit.after = static_cast<const std::byte*>(data);
    if (const auto conflict = block.shadow->visit(offset, size, visit))
      fault_shared_race(attempt, address, *conflict);
    for_written_bits(offset, size,
                     [&](std::uint64_t word, std::uint16_t bits) { block.written[word] |= bits; });
  }
  warp.cluster->changes += store_bytes(to, data, size) ? 1 : 0;
}

void require_ordered(Warp& warp, std::uint64_t address, std::size_t size, int lane) {
  const Access access{.lane = lane, .strong = true};
  const Attempt attempt{warp, access, size, "uses"};
  const Block& block = checked_block(attempt, address);
  if (!block.shadow) return;
  Visit visit = visit_of(warp, access, false, {});
  visit.leaves_stamp = false;
  if (const auto conflict = block.shadow->visit(address & shared_offset_mask, size, visit))
    fault_shared_race(attempt, address, *conflict);
}

std::optional<std::uint32_t> shared_taint(const Warp& warp, std::uint64_t address, std::size_t size) {
  const Block& block = warp.cluster->blocks[address >> rank_shift];
  if (!block.shadow) return std::nullopt;
  const auto offset = static_cast<std::uint32_t>(address & shared_offset_mask);
  bool any_written = false;
  for_written_bits(offset, size, [&](std::uint64_t word, std::uint16_t bits) {
    any_written |= (block.written[word] & bits) != 0;
  });
  if (any_written) return std::nullopt;
  const auto origin = block.origins.find(offset);
  return origin == block.origins.end() ? warp.site() : origin->second;
}

void taint_shared(Warp& warp, std::uint64_t address, std::size_t size, std::uint32_t origin) {
  Block& block = warp.cluster->blocks[address >> rank_shift];
  if (!block.shadow || (origin & Tainted::only_copied) != 0) return;
  const auto offset = static_cast<std::uint32_t>(address & shared_offset_mask);
  for_written_bits(offset, size,
                   [&](std::uint64_t word, std::uint16_t bits) { block.written[word] &= ~bits; });
  for (std::uint32_t i = 0; i < size; ++i) block.origins[offset + i] = origin;
}

}  // namespace lastbit::ptx
