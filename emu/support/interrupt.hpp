// Lets a host, such as Python, cancel any long call of the library.
#pragma once

#include <functional>

namespace lastbit::internal {

/// While one lives, work that was started on its thread calls `poll` there between tasks. Throw to cancel.
class Interruptible {
 public:
  explicit Interruptible(std::function<void()> poll);
  ~Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

  /// Calls the `poll` of this thread, if it has one.
  static void poll();

 private:
  std::function<void()> poll_;
  const Interruptible* outer_;
};

}  // namespace lastbit::internal
