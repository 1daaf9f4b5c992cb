// The threads of one block of a C++ kernel, as fibers on one thread of the host.
#pragma once

#include <exception>
#include <memory>
#include <span>
#include <vector>

#include "lastbit/lanes/launch.hpp"
#include "simt/memory_space.hpp"
#include "simt/thread_block.hpp"

namespace lastbit::internal::cuda {

using detail::Site;
using simt::blame;
using simt::Collective;
using simt::LaneOperands;
using simt::warp_lanes;

[[nodiscard]] inline simt::SourcePlace place_of(Site site) {
  return {site.file_name(), site.line(), site.column()};
}

class Fiber;

class FiberBlock {
 public:
  FiberBlock(const simt::Launch& launch, const std::function<void()>& body);
  ~FiberBlock();
  FiberBlock(const FiberBlock&) = delete;
  FiberBlock& operator=(const FiberBlock&) = delete;

  /// Throws KernelError if the kernel breaks a rule, after which the block cannot run again.
  void run(simt::Dim3 index);

  /// The one that is running on this thread, or null.
  [[nodiscard]] static FiberBlock* running();
  /// Throws InputError, saying that `user` needs a kernel, if there is none.
  [[nodiscard]] static FiberBlock& current(std::string_view user);

  [[nodiscard]] const Gpu& gpu() const { return *launch_.gpu; }
  [[nodiscard]] std::span<std::byte> dynamic_shared() { return dynamic_shared_; }
  /// It holds `access` if that lies in dynamic shared memory or in a `__shared__` variable.
  [[nodiscard]] const simt::MemorySpace& shared_space_for(const simt::AddressRange& access);

  // For the running thread.
  void wait(const Collective& collective);
  [[noreturn]] void stop(KernelError::Kind kind, std::string_view reason);

 private:
  struct Thread {
    std::unique_ptr<Fiber> fiber{};
    builtins::uint3 index{};
  };

  void run_body();
  const Collective* step(int thread);

  simt::Launch launch_;
  const std::function<void()>& body_;
  simt::ThreadBlock order_;
  std::vector<Thread> threads_;
  ManagedVector<std::byte> dynamic_shared_;
  simt::MemorySpace shared_{"shared"};
  Fiber* running_fiber_ = nullptr;
  const Collective* awaited_ = nullptr;
  std::exception_ptr failure_;
};

/// Ends the launch, or outside a kernel throws at once. The thread's stack is not unwound.
[[noreturn]] void stop_thread(KernelError::Kind kind, std::string_view reason);

}  // namespace lastbit::internal::cuda
