// A grid of blocks, and their shared memory.
#include "cuda/fiber_block.hpp"
#include "support/fail.hpp"
#include "support/parallel.hpp"

namespace lastbit {

using internal::cuda::FiberBlock;

void on_cpu::launch_lanes(const LaunchOptions& options, const std::function<void()>& body) {
  using internal::fail;
  if (FiberBlock::running() != nullptr) fail("a kernel cannot launch another");
  if (options.arch.empty()) fail("the launch names no architecture; set its arch, for example to h100");
  const internal::simt::Launch launch{.gpu = &internal::find_gpu(options.arch),
                                      .grid = {options.grid.x, options.grid.y, options.grid.z},
                                      .block = {options.block.x, options.block.y, options.block.z},
                                      .shared_bytes = options.shared_bytes,
                                      .allow_early_return = options.allow_early_return,
                                      .reverse = options.reverse};
  internal::simt::require_launchable(launch);
  const std::int64_t blocks = launch.grid.count();
  internal::parallel_for(blocks, options.threads, [&]() -> internal::Task {
    // A fiber keeps the floating-point state that it was made in, and only a task has the default one.
    return [&, block = std::shared_ptr<FiberBlock>()](std::int64_t turn) mutable {
      if (!block) block = std::make_shared<FiberBlock>(launch, body);
      block->run(launch.grid.position(options.reverse ? blocks - 1 - turn : turn));
    };
  });
}

void detail::stop_lane(std::string_view reason) {
  internal::cuda::stop_thread(KernelError::Kind::trap, reason);
}

void* detail::dynamic_shared_memory() {
  const std::span<std::byte> memory = FiberBlock::current("dynamic_shared").dynamic_shared();
  if (memory.empty()) {
    internal::cuda::stop_thread(KernelError::Kind::out_of_bounds,
                                "it calls dynamic_shared, and the launch has no shared_bytes");
  }
  return memory.data();
}

bool detail::is_in_kernel() { return FiberBlock::running() != nullptr; }

bool detail::is_shared_memory(const void* address, std::size_t bytes) {
  const auto access = internal::simt::AddressRange::of(address, bytes);
  return FiberBlock::running() != nullptr && FiberBlock::running()->shared_space_for(access).holds(access);
}

}  // namespace lastbit
