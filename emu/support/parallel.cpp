#include "support/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "support/interrupt.hpp"

namespace lastbit::internal {

int thread_count(int requested) {
  if (requested < 0 || requested > max_threads) {
    fail("cannot run {} threads; ask for 1 to {}, or 0 for one on each processor", requested, max_threads);
  }
  if (requested > 0) return requested;
#ifdef __linux__
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, max_threads);
}

void parallel_for(std::int64_t count, int threads, const std::function<Task()>& make_task,
                  const std::function<void(double)>& progress) {
  std::atomic<std::int64_t> next = 0;
  std::atomic<std::int64_t> done = 0;
  std::atomic_flag failed;
  std::exception_ptr failure;

  const auto work = [&](bool reports) {
    try {
      const Task task = make_task();
      for (std::int64_t index = next++; index < count && !failed.test(); index = next++) {
        {
          const DefaultFloatEnvironment environment;
          task(index);
        }
        Interruptible::poll();
        const std::int64_t finished = ++done;
        if (reports && finished < count) progress(static_cast<double>(finished) / static_cast<double>(count));
      }
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  };

  {
    // No pool outlives the call, so a process that forks afterwards inherits no dead threads.
    std::vector<std::jthread> helpers;
    const std::int64_t wanted = std::min<std::int64_t>(thread_count(threads), count);
    for (std::int64_t started = 1; started < wanted; ++started) {
      try {
        helpers.emplace_back(work, false);
      } catch (const std::system_error&) {
        break;  // The threads that did start give the same result.
      }
    }
    if (count > 0) work(static_cast<bool>(progress));
  }
  if (failure) std::rethrow_exception(failure);
  if (progress) progress(1);
}

}  // namespace lastbit::internal
