#include "ptx/run/heap.hpp"

#include "support/memory.hpp"

namespace lastbit::ptx {

Heap::Heap() : storage_(internal::allocate(capacity, "the kernel's heap")) {}

// The search starts behind the newest allocation, so that freed memory stays out of bounds for long.
std::uint64_t Heap::allocate(std::uint64_t size) {
  constexpr std::uint64_t align = 16;
  const auto behind = [](std::uint64_t offset, std::uint64_t bytes) {
    return (offset + bytes + 2 * align - 1) / align * align;
  };
  const std::scoped_lock lock(mutex_);
  if (size >= too_large_) return 0;
  for (std::uint64_t offset : {newest_, std::uint64_t{0}}) {
    auto next = sizes_.lower_bound(offset);
    for (; next != sizes_.end() && behind(offset, size) > next->first; ++next)
      offset = behind(next->first, next->second);
    if (behind(offset, size) > capacity) continue;
    sizes_[offset] = size;
    newest_ = behind(offset, size);
    return start() + offset;
  }
  too_large_ = size;
  return 0;
}

bool Heap::release(std::uint64_t address) {
  const std::scoped_lock lock(mutex_);
  too_large_ = capacity;
  return sizes_.erase(address - start()) != 0;
}

std::uint64_t Heap::room_at(std::uint64_t address) const {
  const std::uint64_t offset = address - start();
  const std::scoped_lock lock(mutex_);
  const auto after = sizes_.upper_bound(offset);
  if (after == sizes_.begin()) return 0;
  const auto [first, size] = *std::prev(after);
  return offset - first < size ? first + size - offset : 0;
}

}  // namespace lastbit::ptx
