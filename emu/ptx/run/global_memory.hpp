// The only host memory that a kernel can reach.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "lastbit/ptx.hpp"
#include "ptx/run/shadow.hpp"

namespace lastbit::ptx {

class Heap;

/// Buffers that overlap are one region. It has two addresses: the host's, for pointers inside structs, and
/// one that is far from every other region, so that no stray access lands in a neighbour.
struct Region {
  std::byte* data = nullptr;
  std::uint64_t size = 0;
  std::uint64_t address = 0;
  bool writable = false;
  std::string name{};
  std::unique_ptr<Shadow> shadow{};  ///< Null where there can be no race, or none is looked for.

  const Heap* heap = nullptr;  ///< If it is the heap, of which only what is allocated may be touched.

  /// Reads are recorded from the start if a write is expected, and otherwise from the first that comes.
  std::unique_ptr<std::atomic<bool>> records_reads{};

  [[nodiscard]] bool is_watched() const { return shadow && records_reads->load(std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t host_address() const { return reinterpret_cast<std::uintptr_t>(data); }
};

struct Reachable : Buffer {
  bool is_only_read = false;  ///< As far as the code shows.
  const Heap* heap = nullptr;
};

class GlobalMemory {
 public:
  struct Place {
    const Region* region = nullptr;  ///< The nearest, if any is near.
    std::uint64_t offset = 0;        ///< It may be outside the region, and wrap if before it.
  };

  GlobalMemory(std::vector<Reachable> buffers, std::span<std::byte> parameters, bool checks, bool concurrent);

  /// The far address of the start of one of the buffers.
  [[nodiscard]] std::uint64_t address_of(const Buffer& buffer) const;

  [[nodiscard]] Place find(std::uint64_t address) const {
    const std::uint64_t index = (address - first_address) >> spacing_log2;
    if (index < regions_.size()) return {&regions_[index], address - regions_[index].address};
    if (address >> 32 == parameters_.address >> 32) return {&parameters_, address - parameters_.address};
    return find_on_host(address);
  }

 private:
  static constexpr std::uint64_t first_address = std::uint64_t{1} << 48;
  static constexpr int spacing_log2 = 38;

  [[nodiscard]] Place find_on_host(std::uint64_t address) const;

  std::vector<Region> regions_;
  Region parameters_;
};

}  // namespace lastbit::ptx
