#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace lastbit::internal::simt {

struct AddressRange {
  std::uintptr_t first = 0;
  std::size_t bytes = 0;

  [[nodiscard]] static AddressRange of(const void* address, std::size_t size) {
    return {reinterpret_cast<std::uintptr_t>(address), size};
  }
  [[nodiscard]] bool holds(const AddressRange& part) const {
    return part.first >= first && part.bytes <= bytes && part.first - first <= bytes - part.bytes;
  }
};

/// Throws LaneFault unless `address`, which the message calls `what`, is a multiple of `alignment`.
void require_aligned(int lane, std::string_view what, std::uintptr_t address, std::size_t alignment);

/// The addresses that a kernel may use in one space, such as a block's shared memory.
class MemorySpace {
 public:
  explicit MemorySpace(std::string_view name) : name_(name) {}

  void add(const AddressRange& allocation) { allocations_.push_back(allocation); }

  /// Within one allocation, since it is chance if the next one follows it.
  [[nodiscard]] bool holds(const AddressRange& access) const;

  /// Throws LaneFault unless the space holds the access, and its address is a multiple of its size.
  void require_access(int lane, const AddressRange& access) const;

 private:
  std::string_view name_;
  std::vector<AddressRange> allocations_;
};

}  // namespace lastbit::internal::simt
