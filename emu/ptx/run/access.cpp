#include "ptx/run/access.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ptx/run/grid.hpp"
#include "ptx/run/wording.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace {

// One access, for the sake of its faults. It may be that of several lanes, of which one is to blame.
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

std::string global_text(const Region& region, std::uint64_t offset) {
  return fmt::format("byte {} of {}", static_cast<std::int64_t>(offset), region.name);
}

std::string shared_text(const Cluster& cluster, std::uint64_t address) {
  const auto offset = static_cast<std::int64_t>(address & shared_offset_mask);
  const bool is_dynamic = cluster.dynamic_end > cluster.dynamic_start &&
                          (offset >= cluster.dynamic_start || cluster.static_end == shared_start);
  const std::uint64_t rank = address >> rank_shift;
  if (rank >= cluster.blocks.size()) return fmt::format("the shared address {:#x}", address);
  return fmt::format("byte {} of {}shared memory{}",
                     offset - (is_dynamic ? cluster.dynamic_start : shared_start),
                     is_dynamic ? "dynamic " : "",
                     cluster.blocks.size() > 1 ? fmt::format(" of the cluster's block {}", rank) : "");
}

[[noreturn]] void fault_shared(const Attempt& attempt, std::uint64_t address) {
  const Cluster& cluster = *attempt.warp.cluster;
  const std::uint64_t offset = address & shared_offset_mask;
  std::uint64_t valid = 0;
  if (address >> rank_shift < cluster.blocks.size()) {
    if (offset >= shared_start && offset < cluster.static_end) valid = cluster.static_end - offset;
    if (offset >= cluster.dynamic_start && offset < cluster.dynamic_end) valid = cluster.dynamic_end - offset;
  }
  if (valid >= attempt.size) attempt.misaligned(shared_text(cluster, address));
  attempt.warp.fault(
      Fault::out_of_bounds, attempt.lane_of(valid),
      fmt::format("{}; the block has {} static and {} dynamic bytes",
                  attempt.text(shared_text(cluster, address + attempt.start_of(valid))),
                  cluster.static_end - shared_start, cluster.dynamic_end - cluster.dynamic_start));
}

inline Block& checked_block(const Attempt& attempt, std::uint64_t address) {
  Cluster& cluster = *attempt.warp.cluster;
  const std::uint64_t offset = address & shared_offset_mask;
  const std::uint64_t end = offset + attempt.size;
  const bool inside = offset >= cluster.dynamic_start ? end <= cluster.dynamic_end
                                                      : offset >= shared_start && end <= cluster.static_end;
  if (!inside || address >> rank_shift >= cluster.blocks.size() || (offset & (attempt.access.align - 1)) != 0)
      [[unlikely]] {
    fault_shared(attempt, address);
  }
  return cluster.blocks[address >> rank_shift];
}

[[noreturn]] void fault_global(const Attempt& attempt, std::uint64_t address, GlobalMemory::Place place) {
  const Region* region = place.region;
  if (region == nullptr) {
    attempt.warp.fault(Fault::out_of_bounds, attempt.access.lane,
                       attempt.text(fmt::format("the address {:#x}, which lies in no argument", address)));
  }
  const std::uint64_t valid = place.offset < region->size ? region->size - place.offset : 0;
  if (valid >= attempt.size) attempt.misaligned(global_text(*region, place.offset));
  attempt.warp.fault(Fault::out_of_bounds, attempt.lane_of(valid),
                     fmt::format("{}, which has {}",
                                 attempt.text(global_text(*region, place.offset + attempt.start_of(valid))),
                                 internal::counted(static_cast<std::int64_t>(region->size), "byte")));
}

inline GlobalMemory::Place checked_place(const Attempt& attempt, std::uint64_t address) {
  const GlobalMemory::Place place = attempt.warp.cluster->grid->memory().find(address);
  const Region* region = place.region;
  const std::uint64_t low_bits = attempt.access.align - 1;
  // The host's allocators align less than CUDA's, so a host address counts from its buffer's start too.
  if (region == nullptr || place.offset > region->size || attempt.size > region->size - place.offset ||
      ((address & low_bits) != 0 && ((region->address + place.offset) & low_bits) != 0)) [[unlikely]] {
    fault_global(attempt, address, place);
  }
  return place;
}

std::byte* checked_local(const Attempt& attempt, Warp& warp, std::uint64_t address) {
  const std::uint64_t size = warp.cluster->program->local_bytes;
  const auto where = [&] {
    return fmt::format("byte {} of local memory", static_cast<std::int64_t>(address));
  };
  if (address > size || attempt.size > size - address)
    warp.fault(Fault::out_of_bounds, attempt.access.lane,
               fmt::format("{}, which has {} bytes", attempt.text(where()), size));
  if ((address & (attempt.access.align - 1)) != 0) attempt.misaligned(where());
  return warp.local.data() + attempt.access.lane * size + address;
}

inline Visit visit_of(const Warp& warp, const Access& access, bool writes, Epoch until) {
  const Cluster& cluster = *warp.cluster;
  constexpr std::uint32_t pc_mask = (1U << 21) - 1;
  static_assert(limits::instructions <= pc_mask);
  return {.stamp = {.epoch = until.time != 0 ? until : warp.now(),
                    .pc = cluster.grid->survey().sites[warp.at] & pc_mask,
                    .lane = static_cast<std::uint32_t>(access.lane) & 31,
                    .lane_log2 = access.lane_log2 & 7,
                    .writes = writes,
                    .strong = access.strong,
                    .warp = cluster.first_warp + warp.agent},
          .clock = &warp.clock,
          .first_warp = cluster.first_warp,
          .warps = cluster.warps,
          .releases = &cluster.grid->releases};
}

[[noreturn]] void fault_shared_race(const Attempt& attempt, std::uint64_t address, const Conflict& conflict) {
  const Cluster& cluster = *attempt.warp.cluster;
  const std::uint64_t into = conflict.offset - (address & shared_offset_mask);
  attempt.warp.fault(Fault::race, attempt.lane_of(into),
                     race_text(cluster, attempt.text(shared_text(cluster, address + attempt.start_of(into))),
                               conflict.earlier));
}

// The shadow's cells follow the far address, which is aligned as the kernel expects.
std::uint64_t shadow_offset(GlobalMemory::Place place) { return place.offset + place.region->address % 16; }

[[noreturn]] void fault_global_race(const Attempt& attempt, GlobalMemory::Place place,
                                    const Conflict& conflict) {
  const std::uint64_t into = conflict.offset - shadow_offset(place);
  const std::string where = global_text(*place.region, place.offset + attempt.start_of(into));
  attempt.warp.fault(Fault::race, attempt.lane_of(into),
                     race_text(*attempt.warp.cluster, attempt.text(where), conflict.earlier));
}

// Calls `action` with each word of `Block::written` and the bits in it that stand for these bytes.
template <typename Action>
inline void for_written_bits(std::uint64_t offset, std::size_t size, const Action& action) {
  for (const std::uint64_t end = offset + size; offset < end; offset = (offset | 15) + 1) {
    const std::uint64_t count = std::min(end - offset, 16 - offset % 16);
    action(offset / 16, static_cast<std::uint16_t>(((1U << count) - 1) << (offset % 16)));
  }
}

inline bool store(std::byte* to, const void* data, std::size_t size) {
  if (size == 16) {  // The commonest size, without calls.
    const bool changes = std::memcmp(to, data, 16) != 0;
    std::memmove(to, data, 16);
    return changes;
  }
  if (std::memcmp(to, data, size) == 0) return false;
  std::memmove(to, data, size);
  return true;
}

constexpr std::uint32_t shared_cell_bytes = 16;

// Where nothing is amiss with these cells, records the access and calls `quick(block, offset, i)` for each.
// The others get `careful(i, access)`, which words any fault.
template <typename Quick, typename Careful>
void for_shared_cells(Warp& warp, std::span<const std::uint32_t> addresses, Access access, bool by_lanes,
                      bool writes, const Quick& quick, const Careful& careful) {
  Cluster& cluster = *warp.cluster;
  std::uint32_t low = ~std::uint32_t{0};
  std::uint32_t high = 0;
  std::uint32_t any_bits = 0;
  for (const std::uint32_t address : addresses) {
    low = std::min(low, address);
    high = std::max(high, address);
    any_bits |= address;
  }
  const std::uint64_t base = low & ~shared_offset_mask;
  const std::uint64_t end = high - base + shared_cell_bytes;
  const bool is_valid =
      low >> rank_shift < cluster.blocks.size() && any_bits % shared_cell_bytes == 0 &&
      (low - base >= cluster.dynamic_start ? end <= cluster.dynamic_end
                                           : low - base >= shared_start && end <= cluster.static_end);
  access.align = shared_cell_bytes;
  const int first = access.lane;
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    access.lane = first + (by_lanes ? static_cast<int>(i) : 0);
    if (is_valid) {
      Block& block = cluster.blocks[low >> rank_shift];
      const std::span<const std::uint32_t> rest = addresses.subspan(i);
      const std::size_t stop = i + (block.shadow ? block.shadow->visit_cells(
                                                       rest, shared_offset_mask,
                                                       visit_of(warp, access, writes, access.until), by_lanes)
                                                 : rest.size());
      for (; i < stop; ++i) quick(block, addresses[i] & shared_offset_mask, i);
      if (i == addresses.size()) return;
      access.lane = first + (by_lanes ? static_cast<int>(i) : 0);
    }
    careful(i, access);
  }
}

}  // namespace

bool read_shared_cells(Warp& warp, std::span<const std::uint32_t> addresses, std::byte* data, Access access,
                       bool by_lanes) {
  bool suspect = false;
  for_shared_cells(
      warp, addresses, access, by_lanes, false,
      [&suspect, data, checks = warp.cluster->checks()](const Block& block, std::uint32_t offset,
                                                        std::size_t i) {
        suspect |= checks && block.written[offset / shared_cell_bytes] != 0xffff;
        std::memcpy(data + i * shared_cell_bytes, &block.shared[offset], shared_cell_bytes);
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
      [&changes, data](Block& block, std::uint32_t offset, std::size_t i) {
        if (block.shadow) block.written[offset / shared_cell_bytes] = 0xffff;
        changes |= store(&block.shared[offset], data + i * shared_cell_bytes, shared_cell_bytes);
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
    Visit visit = visit_of(warp, access, true, access.until);
    visit.before = to;
    visit.after = static_cast<const std::byte*>(data);
    if (const auto conflict = block.shadow->visit(offset, size, visit))
      fault_shared_race(attempt, address, *conflict);
    for_written_bits(offset, size,
                     [&](std::uint64_t word, std::uint16_t bits) { block.written[word] |= bits; });
  }
  warp.cluster->changes += store(to, data, size) ? 1 : 0;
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

Read read_global(Warp& warp, std::uint64_t address, std::size_t size, const Access& access) {
  const Attempt attempt{warp, access, size, "reads"};
  const GlobalMemory::Place place = checked_place(attempt, address);
  Cluster& cluster = *warp.cluster;
  Read read{.data = place.region->data + place.offset};
  cluster.global_reads += place.region->writable ? 1 : 0;
  if (!place.region->is_watched()) return read;
  const auto conflict =
      place.region->shadow->visit(shadow_offset(place), size, visit_of(warp, access, false, {}));
  if (!conflict) return read;
  if (!access.may_be_unused || conflict->earlier.warp - cluster.first_warp >= cluster.warps)
    fault_global_race(attempt, place, *conflict);
  // Triton loads a small tensor in every warp, and stores it from one.
  read.suspect = true;
  if (cluster.suspect_reads.contains(warp.at)) return read;
  try {
    fault_global_race(attempt, place, *conflict);
  } catch (const KernelError& error) {
    cluster.suspect_reads.emplace(warp.at, error.what());
  }
  return read;
}

void write_global(Warp& warp, std::uint64_t address, const void* data, std::size_t size,
                  const Access& access) {
  const Attempt attempt{warp, access, size, "writes"};
  const GlobalMemory::Place place = checked_place(attempt, address);
  const Region& region = *place.region;
  if (!region.writable)
    warp.fault(Fault::out_of_bounds, access.lane,
               attempt.text(global_text(region, place.offset) + ", which is read-only"));
  std::byte* to = region.data + place.offset;
  bool changed = false;
  if (region.shadow) {
    if (!region.is_watched()) *region.records_reads = true;
    Visit visit = visit_of(warp, access, true, {});
    visit.before = to;
    visit.after = static_cast<const std::byte*>(data);
    if (const auto conflict = region.shadow->store(shadow_offset(place), size, visit, to, changed))
      fault_global_race(attempt, place, *conflict);
  } else {
    changed = store(to, data, size);
  }
  warp.cluster->changes += changed ? 1 : 0;
  warp.cluster->global_changes += changed ? 1 : 0;
}

Read read_memory(Warp& warp, Located at, std::size_t size, const Access& access) {
  if (at.space == Space::global) return read_global(warp, at.address, size, access);
  if (at.space == Space::shared) return read_shared(warp, at.address, size, access);
  return {.data = checked_local({warp, access, size, "reads"}, warp, at.address),
          .suspect = !warp.local_taints.empty()};
}

void write_memory(Warp& warp, Located at, const void* data, std::size_t size, const Access& access) {
  if (at.space == Space::global) return write_global(warp, at.address, data, size, access);
  if (at.space == Space::shared) return write_shared(warp, at.address, data, size, access);
  warp.cluster->changes +=
      store(checked_local({warp, access, size, "writes"}, warp, at.address), data, size) ? 1 : 0;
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
  return origin == block.origins.end() ? warp.at : origin->second;
}

void taint_shared(Warp& warp, std::uint64_t address, std::size_t size, std::uint32_t origin) {
  Block& block = warp.cluster->blocks[address >> rank_shift];
  if (!block.shadow) return;
  const auto offset = static_cast<std::uint32_t>(address & shared_offset_mask);
  for_written_bits(offset, size,
                   [&](std::uint64_t word, std::uint16_t bits) { block.written[word] &= ~bits; });
  for (std::uint32_t i = 0; i < size; ++i) block.origins[offset + i] = origin;
}

void fault_tainted(const Warp& warp, int lane, std::uint32_t origin, std::string_view use) {
  const Cluster& cluster = *warp.cluster;
  const std::string used =
      fmt::format("in {}, the value {} at {}", thread_name(cluster, cluster.first_warp + warp.agent, lane),
                  use, instruction_name(cluster, warp.at));
  if (const auto race = cluster.suspect_reads.find(origin); race != cluster.suspect_reads.end())
    throw KernelError(Fault::race, fmt::format("{}; {}", race->second, used));
  throw KernelError(Fault::uninitialized,
                    fmt::format("uninitialized at {}: it reads shared memory that nothing has written; {}",
                                instruction_name(cluster, origin), used));
}

void fault_colliding_lanes(const Warp& warp, int lane, int other) {
  const Cluster& cluster = *warp.cluster;
  warp.fault(Fault::race, lane,
             fmt::format("and {} write different values to one address, in the same instruction",
                         thread_name(cluster, cluster.first_warp + warp.agent, other)));
}

void take_turn(Warp& warp) {
  if (!warp.cluster->has_turn) warp.cluster->grid->take_turn(*warp.cluster);
}

Ordering::Ordering(Warp& warp, bool reads, bool writes, bool releases)
    : warp_(warp), reads_(reads), writes_(writes), releases_(releases) {}

void Ordering::touch(Located at) {
  if (at.space != Space::global) return;
  Cluster& cluster = *warp_.cluster;
  cluster.global_polls += reads_ ? 1 : 0;
  const GlobalMemory::Place place = cluster.grid->memory().find(at.address);
  if (!place.region->is_watched()) return;
  std::uint32_t& newest = place.region->shadow->ticket(shadow_offset(place));
  if (reads_) warp_.clock.horizon = std::max({warp_.clock.horizon, newest, 1U});
  if (!writes_ || (!releases_ && cluster.fenced.times.empty())) return;
  if (!ticket_) {
    if (releases_) warp_.release(cluster.fenced);
    ticket_ = cluster.grid->publish(cluster);
  }
  newest = *ticket_;
}

void Ordering::finish() {
  Cluster& cluster = *warp_.cluster;
  if (reads_) warp_.clock.join(cluster.atomics);
  if (writes_) warp_.release(cluster.atomics);
  if (reads_) warp_.poll();
}

}  // namespace lastbit::ptx
