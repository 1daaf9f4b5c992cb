// Accesses to global memory, and what orders those of different clusters.
#include <algorithm>

#include "ptx/run/attempt.hpp"
#include "ptx/run/heap.hpp"
#include "ptx/run/wording.hpp"

namespace lastbit::ptx {
namespace {

std::string global_text(const Region& region, std::uint64_t offset) {
  return fmt::format("byte {} of {}", static_cast<std::int64_t>(offset), region.name);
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

void require_allocated(const Attempt& attempt, const Heap& heap, std::uint64_t address) {
  const std::uint64_t valid = heap.room_at(address);
  if (valid >= attempt.size) return;
  attempt.warp.fault(
      Fault::out_of_bounds, attempt.lane_of(valid),
      attempt.text("a place in the heap that malloc has not given out, or that has been freed"));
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
  if (region->heap != nullptr) [[unlikely]]
    require_allocated(attempt, *region->heap, address);
  return place;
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

}  // namespace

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
  if (cluster.suspect_reads.contains(warp.site())) return read;
  try {
    fault_global_race(attempt, place, *conflict);
  } catch (const KernelError& error) {
    cluster.suspect_reads.emplace(warp.site(), error.what());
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
    changed = store_bytes(to, data, size);
  }
  warp.cluster->changes += changed ? 1 : 0;
  warp.cluster->global_changes += changed ? 1 : 0;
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
