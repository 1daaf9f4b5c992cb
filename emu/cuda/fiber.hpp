#pragma once

#include <boost/context/fiber.hpp>
#include <cstddef>
#include <functional>

namespace lastbit::internal::cuda {

/// A function with a stack of its own, which AddressSanitizer is told about.
class Fiber {
 public:
  /// The 512 KiB of local memory that CUDA allows a thread, and room for our calls. A guard page follows.
  static constexpr std::size_t stack_bytes = std::size_t{576} << 10;

  /// `body` must not throw. Each time that it returns, the fiber is suspended; resumed, it calls it again.
  explicit Fiber(std::function<void()> body);
  /// Does not unwind the stack, since a kernel may be waiting in a function that is noexcept.
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// From outside: runs it until it suspends itself.
  void resume();
  /// From inside.
  void suspend();

 private:
  [[noreturn]] void run();
  [[nodiscard]] void* stack_bottom() const { return static_cast<char*>(stack_.sp) - stack_.size; }

  std::function<void()> body_;
  boost::context::stack_context stack_;
  union {
    boost::context::fiber self_;  // Never destroyed, which would unwind it.
  };
  boost::context::fiber caller_;
  const void* caller_bottom_ = nullptr;
  std::size_t caller_bytes_ = 0;
  void* sanitizer_frames_ = nullptr;  // Where it keeps locals, if it looks for uses after return.
};

}  // namespace lastbit::internal::cuda
