// What `malloc` gives out. It belongs to the module, and outlasts a launch.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "lastbit/ptx.hpp"

namespace lastbit::ptx {

/// All addresses are the host's.
class Heap {
 public:
  Heap();

  [[nodiscard]] Buffer buffer() const {
    return {.data = storage_.get(), .size = capacity, .name = "the heap"};
  }
  [[nodiscard]] std::uint64_t start() const { return reinterpret_cast<std::uintptr_t>(storage_.get()); }

  /// 0 if there is no room.
  [[nodiscard]] std::uint64_t allocate(std::uint64_t size);
  /// False if no allocation starts there.
  [[nodiscard]] bool release(std::uint64_t address);
  /// The bytes from there to the end of its allocation, or 0.
  [[nodiscard]] std::uint64_t room_at(std::uint64_t address) const;

 private:
  static constexpr std::uint64_t capacity = 8 << 20;  // CUDA's default.

  std::shared_ptr<void> storage_;
  mutable std::mutex mutex_;
  std::map<std::uint64_t, std::uint64_t> sizes_;  // By offset.
  std::uint64_t newest_ = 0;
  std::uint64_t too_large_ = capacity;  // So many bytes are known not to fit.
};

}  // namespace lastbit::ptx
