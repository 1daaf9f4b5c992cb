// Starts a cluster, and gives its warps their turns.
#pragma once

#include <memory>

#include "ptx/run/machine.hpp"

namespace lastbit::ptx {

/// Memory for any cluster of the grid.
[[nodiscard]] std::unique_ptr<Cluster> make_cluster(Grid& grid);
void start_cluster(Cluster& cluster, std::int64_t index);
/// Returns whether it ended. If not, it is waiting for another cluster to change global memory.
[[nodiscard]] bool run_cluster(Cluster& cluster);

[[noreturn]] void fault_deadlock(const Cluster& cluster);
[[noreturn]] void fault_step_limit(const Cluster& cluster);

}  // namespace lastbit::ptx
