#include "cuda/fiber_block.hpp"

#include <link.h>

#include <algorithm>
#include <optional>

#include "cuda/fiber.hpp"
#include "support/fail.hpp"

namespace lastbit::detail {
thread_local constinit Position lane_position;
}

namespace lastbit::internal::cuda {
namespace {

using simt::AddressRange;

thread_local constinit FiberBlock* running_block = nullptr;

builtins::uint3 as_uint3(simt::Dim3 value) { return {value.x, value.y, value.z}; }

// `__shared__` variables are thread-local, and the loader knows where those of each module lie.
std::optional<AddressRange> thread_local_storage_around(AddressRange range) {
  const auto look_at = [](dl_phdr_info* module, std::size_t /*size*/, void* data) {
    auto& wanted = *static_cast<AddressRange*>(data);
    for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
      if (segment.p_type != PT_TLS || module->dlpi_tls_data == nullptr) continue;
      const auto storage = AddressRange::of(module->dlpi_tls_data, segment.p_memsz);
      if (!storage.holds(wanted)) continue;
      wanted = storage;
      return 1;
    }
    return 0;
  };
  return dl_iterate_phdr(look_at, &range) != 0 ? std::optional(range) : std::nullopt;
}

}  // namespace

FiberBlock::FiberBlock(const simt::Launch& launch, const std::function<void()>& body)
    : launch_(launch), body_(body), order_(launch), dynamic_shared_(launch.shared_bytes) {
  shared_.add(AddressRange::of(dynamic_shared_.data(), dynamic_shared_.size()));
  try {
    for (std::int64_t i = 0; i < launch.block.count(); ++i)
      threads_.push_back(
          {std::make_unique<Fiber>([this] { run_body(); }), as_uint3(launch.block.position(i))});
  } catch (const std::bad_alloc&) {
    fail("no memory is left for the lanes' stacks, of {} KiB each; use smaller blocks or fewer threads",
         Fiber::stack_bytes >> 10);
  }
}

FiberBlock::~FiberBlock() = default;

FiberBlock* FiberBlock::running() { return running_block; }

FiberBlock& FiberBlock::current(std::string_view user) {
  if (running_block == nullptr) fail("{} works only in a kernel; start that with lastbit::launch", user);
  return *running_block;
}

void FiberBlock::run(simt::Dim3 index) {
  struct Running {
    explicit Running(FiberBlock* block) { running_block = block; }
    ~Running() { running_block = nullptr; }
  } const running(this);

  detail::lane_position = {
      .block = as_uint3(index), .block_size = as_uint3(launch_.block), .grid_size = as_uint3(launch_.grid)};
  std::ranges::fill(dynamic_shared_, std::byte{0xff});  // NaNs, for a kernel that reads before it writes.
  order_.run(index, [this](int thread) { return step(thread); });
}

const Collective* FiberBlock::step(int thread) {
  detail::lane_position.thread = threads_[thread].index;
  running_fiber_ = threads_[thread].fiber.get();
  awaited_ = nullptr;
  running_fiber_->resume();
  if (failure_) std::rethrow_exception(failure_);
  return awaited_;
}

void FiberBlock::run_body() {
  try {
    body_();
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void FiberBlock::wait(const Collective& collective) {
  awaited_ = &collective;
  running_fiber_->suspend();
}

void FiberBlock::stop(KernelError::Kind kind, std::string_view reason) {
  failure_ = std::make_exception_ptr(KernelError(kind, std::string(reason)));
  while (true) running_fiber_->suspend();
}

const simt::MemorySpace& FiberBlock::shared_space_for(const AddressRange& access) {
  // A module's thread-local storage may not exist before its first use, so it cannot be listed in advance.
  if (shared_.holds(access)) return shared_;
  if (const std::optional<AddressRange> storage = thread_local_storage_around(access)) shared_.add(*storage);
  return shared_;
}

void stop_thread(KernelError::Kind kind, std::string_view reason) {
  if (running_block != nullptr) running_block->stop(kind, reason);
  throw KernelError(kind, std::string(reason));
}

}  // namespace lastbit::internal::cuda
