#pragma once

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <cstdint>
#include <new>

namespace lastbit::internal::tuned {

/// Grows to the largest size asked for, and is aligned for any vector.
template <typename T>
class Scratch {
 public:
  T* reserve(std::int64_t count) {
    if (count > size_) {
      memory_ = hwy::AllocateAligned<T>(count);
      if (!memory_) throw std::bad_alloc();
      std::fill_n(memory_.get(), count, T{});
      size_ = count;
    }
    return memory_.get();
  }

 private:
  hwy::AlignedFreeUniquePtr<T[]> memory_;
  std::int64_t size_ = 0;
};

}  // namespace lastbit::internal::tuned
