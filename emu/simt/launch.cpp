#include "simt/launch.hpp"

#include <algorithm>

#include "support/fail.hpp"

namespace lastbit::internal::simt {
namespace {

void require_within(std::string_view name, Dim3 size, Dim3 limit) {
  if (std::min({size.x, size.y, size.z}) == 0 || size.x > limit.x || size.y > limit.y || size.z > limit.z) {
    fail("the {} is ({},{},{}), and must lie between (1,1,1) and ({},{},{})", name, size.x, size.y, size.z,
         limit.x, limit.y, limit.z);
  }
}

}  // namespace

void require_launchable(const Launch& launch) {
  const Gpu& gpu = *launch.gpu;
  if (!gpu.is_nvidia()) fail("{} does not run CUDA kernels; choose an NVIDIA GPU", gpu.name);
  require_within("grid", launch.grid, {0x7fffffff, 65535, 65535});
  require_within("block", launch.block, {1024, 1024, 64});
  if (launch.block.count() > 1024)
    fail("a block has {} threads, and the limit is 1024", launch.block.count());
  if (launch.shared_bytes > static_cast<std::size_t>(gpu.shared_kib) << 10)
    fail("shared_bytes is {}, and the limit on {} is {} KiB", launch.shared_bytes, gpu.name, gpu.shared_kib);
}

}  // namespace lastbit::internal::simt
