// Accesses to local memory and to any space, and the faults of values that must not be used.
#include "ptx/run/access.hpp"

#include <algorithm>

#include "ptx/run/attempt.hpp"
#include "ptx/run/wording.hpp"

namespace lastbit::ptx {
namespace {

void check_local(const Attempt& attempt, std::uint64_t address) {
  const Program& program = *attempt.warp.cluster->program;
  const std::vector<LocalByte>& bytes = program.local_map;
  const bool is_inside = address < bytes.size() && attempt.size <= bytes.size() - address &&
                         bytes[address] != LocalByte::gap &&
                         bytes[address + attempt.size - 1] != LocalByte::gap;
  if (!is_inside)
    attempt.warp.fault(Fault::out_of_bounds, attempt.access.lane,
                       attempt.text("a place outside the thread's local arrays"));
  if ((address & (attempt.access.align - 1)) != 0) attempt.misaligned("a place in local memory");
}

}  // namespace

Read read_memory(Warp& warp, Located at, std::size_t size, const Access& access) {
  if (at.space == Space::global) return read_global(warp, at.address, size, access);
  if (at.space == Space::shared) return read_shared(warp, at.address, size, access);
  check_local({warp, access, size, "reads"}, at.address);
  return {.data = warp.local.at(access.lane, at.address),
          .suspect = warp.local.is_suspect(access.lane, at.address, size)};
}

void write_memory(Warp& warp, Located at, const void* data, std::size_t size, const Access& access) {
  if (at.space == Space::global) return write_global(warp, at.address, data, size, access);
  if (at.space == Space::shared) return write_shared(warp, at.address, data, size, access);
  check_local({warp, access, size, "writes"}, at.address);
  warp.local.mark_written(access.lane, at.address, size);
  warp.cluster->changes += store_bytes(warp.local.at(access.lane, at.address), data, size) ? 1 : 0;
}

void fault_tainted(const Warp& warp, int lane, std::uint32_t origin, std::string_view use) {
  const Cluster& cluster = *warp.cluster;
  const std::uint32_t load = origin & ~(Tainted::of_local | Tainted::only_copied | Tainted::of_absent_lane);
  const std::string used =
      fmt::format("in {}, the value {} at {}", thread_name(cluster, cluster.first_warp + warp.agent, lane),
                  use, instruction_name(cluster, warp.site()));
  if (const auto race = cluster.suspect_reads.find(load); race != cluster.suspect_reads.end())
    throw KernelError(Fault::race, fmt::format("{}; {}", race->second, used));
  const std::string_view source =
      (origin & Tainted::of_absent_lane) != 0 ? "a lane that has exited or takes no part"
      : (origin & Tainted::of_local) != 0     ? "local memory that nothing has written"
                                              : "shared memory that nothing has written";
  throw KernelError(Fault::uninitialized, fmt::format("uninitialized at {}: it reads {}; {}",
                                                      instruction_name(cluster, load), source, used));
}

void fault_colliding_lanes(const Warp& warp, int lane, int other) {
  const Cluster& cluster = *warp.cluster;
  warp.fault(Fault::race, lane,
             fmt::format("and {} write different values to one address, in the same instruction",
                         thread_name(cluster, cluster.first_warp + warp.agent, other)));
}

}  // namespace lastbit::ptx
