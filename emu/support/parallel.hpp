#pragma once

#include <cstdint>
#include <functional>

namespace lastbit::internal {

inline constexpr int max_threads = 1024;

/// The number of threads that a request stands for: 0 is one for each processor that we may use.
[[nodiscard]] int thread_count(int requested);

using Task = std::function<void(std::int64_t)>;

/// Runs tasks 0 to `count` - 1 in the default floating-point state. Each thread, the caller's among them,
/// calls `make_task` once, so that the task can own scratch memory. `progress` runs on the caller's thread.
/// The first exception stops the rest and is thrown again.
void parallel_for(std::int64_t count, int threads, const std::function<Task()>& make_task,
                  const std::function<void(double)>& progress = {});

}  // namespace lastbit::internal
