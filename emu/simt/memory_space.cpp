#include "simt/memory_space.hpp"

#include <algorithm>

#include "simt/collective.hpp"

namespace lastbit::internal::simt {

void require_aligned(int lane, std::string_view what, std::uintptr_t address, std::size_t alignment) {
  if (address % alignment == 0) return;
  throw LaneFault(KernelError::Kind::misaligned, lane,
                  fmt::format("its {} is misaligned: it lies {} bytes past a multiple of {}", what,
                              address % alignment, alignment));
}

bool MemorySpace::holds(const AddressRange& access) const {
  return std::ranges::any_of(allocations_,
                             [&](const AddressRange& allocation) { return allocation.holds(access); });
}

void MemorySpace::require_access(int lane, const AddressRange& access) const {
  require_aligned(lane, "address", access.first, access.bytes);
  if (!holds(access))
    throw LaneFault(KernelError::Kind::out_of_bounds, lane,
                    fmt::format("its address is not in {} memory", name_));
}

}  // namespace lastbit::internal::simt
