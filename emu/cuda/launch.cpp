// A grid of blocks, and their shared memory.
#include <link.h>

#include <algorithm>

#include "cuda/thread_block.hpp"
#include "lastbit/unit.hpp"
#include "support/fail.hpp"
#include "support/parallel.hpp"

namespace lastbit::internal::lanes {
namespace {

// The most shared memory for one block, from the CUDA programming guide's table of compute capabilities.
std::size_t shared_limit_kib(std::string_view arch) {
  if (arch == "sm70") return 96;
  if (arch == "sm75") return 64;
  if (arch == "sm80") return 163;
  return arch == "sm90" || arch == "sm100" ? 227 : 99;
}

// Returns the product of the extents, which is below 2^63.
std::int64_t require_within(std::string_view name, dim3 size, dim3 limit) {
  if (std::min({size.x, size.y, size.z}) == 0 || size.x > limit.x || size.y > limit.y || size.z > limit.z) {
    fail("the {} is ({},{},{}), and must lie between (1,1,1) and ({},{},{})", name, size.x, size.y, size.z,
         limit.x, limit.y, limit.z);
  }
  return std::int64_t{size.x} * size.y * size.z;
}

struct AddressRange {
  std::uintptr_t first = 0;
  std::size_t bytes = 0;

  [[nodiscard]] bool holds(const AddressRange& part) const {
    return part.first >= first && part.bytes <= bytes && part.first - first <= bytes - part.bytes;
  }
};

// `__shared__` variables are thread-local, and the loader knows where those of each module lie.
bool is_thread_local(const AddressRange& range) {
  thread_local constinit AddressRange last_found;
  if (last_found.holds(range)) return true;
  const auto look_at = [](dl_phdr_info* module, std::size_t /*size*/, void* wanted) {
    for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
      if (segment.p_type != PT_TLS || module->dlpi_tls_data == nullptr) continue;
      const AddressRange storage{reinterpret_cast<std::uintptr_t>(module->dlpi_tls_data), segment.p_memsz};
      if (!storage.holds(*static_cast<AddressRange*>(wanted))) continue;
      last_found = storage;
      return 1;
    }
    return 0;
  };
  AddressRange wanted = range;
  return dl_iterate_phdr(look_at, &wanted) != 0;
}

}  // namespace
}  // namespace lastbit::internal::lanes

namespace lastbit {

using internal::lanes::ThreadBlock;

void on_cpu::launch_lanes(const LaunchOptions& options, const std::function<void()>& body) {
  using internal::fail;
  if (ThreadBlock::running() != nullptr) fail("a kernel cannot launch another");
  if (options.arch.empty()) fail("the launch names no architecture; set its arch, for example to h100");
  LaunchOptions checked = options;
  checked.arch = parse_arch(options.arch);
  if (!checked.arch.starts_with("sm"))
    fail("{} does not run CUDA kernels; choose an NVIDIA GPU", checked.arch);
  const dim3 grid = options.grid;
  const std::int64_t blocks = internal::lanes::require_within("grid", grid, {0x7fffffff, 65535, 65535});
  if (const auto lanes = internal::lanes::require_within("block", options.block, {1024, 1024, 64});
      lanes > 1024) {
    fail("a block has {} threads, and the limit is 1024", lanes);
  }
  if (const std::size_t limit = internal::lanes::shared_limit_kib(checked.arch);
      options.shared_bytes > limit << 10) {
    fail("shared_bytes is {}, and the limit on {} is {} KiB", options.shared_bytes, checked.arch, limit);
  }

  internal::parallel_for(blocks, options.threads, [&]() -> internal::Task {
    // A fiber keeps the floating-point state that it was made in, and only a task has the default one.
    return [&, block = std::shared_ptr<ThreadBlock>()](std::int64_t turn) mutable {
      if (!block) block = std::make_shared<ThreadBlock>(checked, body);
      const std::int64_t i = options.reverse ? blocks - 1 - turn : turn;
      block->run({static_cast<unsigned>(i % grid.x), static_cast<unsigned>(i / grid.x % grid.y),
                  static_cast<unsigned>(i / grid.x / grid.y)});
    };
  });
}

void detail::stop_lane(std::string_view reason) {
  if (ThreadBlock* block = ThreadBlock::running()) block->stop(reason);
  internal::fail("{}", reason);
}

void* detail::dynamic_shared_memory() {
  const std::span<std::byte> memory = ThreadBlock::current("dynamic_shared").dynamic_shared();
  if (memory.empty()) stop_lane("it calls dynamic_shared, and the launch has no shared_bytes");
  return memory.data();
}

bool detail::is_shared_memory(const void* address, std::size_t bytes) {
  using internal::lanes::AddressRange;
  const AddressRange range{reinterpret_cast<std::uintptr_t>(address), bytes};
  if (ThreadBlock::running() == nullptr) return false;
  const std::span<std::byte> dynamic = ThreadBlock::running()->dynamic_shared();
  return AddressRange{reinterpret_cast<std::uintptr_t>(dynamic.data()), dynamic.size()}.holds(range) ||
         internal::lanes::is_thread_local(range);
}

}  // namespace lastbit
