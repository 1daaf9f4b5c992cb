// Our encoding of a tensor map, and the rows of memory that a box of it covers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "lastbit/format.hpp"

namespace lastbit::ptx::tma {

inline constexpr int max_rank = 5;

/// Each field holds what `tensormap.replace` gives it, since kernels build maps from zeros.
struct TensorMap {
  std::uint64_t address = 0;
  std::uint8_t last_axis = 0;
  std::uint8_t element_type = 0;
  std::uint8_t unused = 0;  ///< Some libraries clear bit 85.
  std::uint8_t swizzle_mode = 0;
  std::uint8_t swizzle_atomicity = 0;
  std::uint8_t interleave = 0;
  std::uint8_t fill_mode = 0;
  std::uint8_t reserved = 0;
  std::array<std::uint64_t, max_rank - 1> strides{};
  std::array<std::uint64_t, max_rank> sizes{};
  std::array<std::uint32_t, max_rank> box{};
  std::array<std::uint32_t, max_rank> element_strides{};

  [[nodiscard]] int rank() const { return last_axis + 1; }
  /// Throws InputError if the driver would refuse it, or if it is not modelled. The rest need a valid map.
  void require_valid() const;

  [[nodiscard]] const Format& format() const;
  /// Sixteen elements of 4 or 6 bits take 16 bytes of shared memory.
  [[nodiscard]] bool is_padded() const;
  /// What this many elements take in each space.
  [[nodiscard]] std::int64_t global_bytes(std::int64_t elements) const;
  [[nodiscard]] std::int64_t shared_bytes(std::int64_t elements) const;
  /// Where the swizzle puts a shared address.
  [[nodiscard]] std::uint32_t swizzle(std::uint32_t shared) const;
};

static_assert(sizeof(TensorMap) == 128);

/// One row of a box. Only its bytes from `first` up to `last` lie in the tensor.
struct BoxRow {
  std::uint64_t address = 0;  ///< Of its byte 0.
  std::int64_t first = 0;
  std::int64_t last = 0;
};

/// In the order in which shared memory holds them. `corner` has a coordinate for each axis.
/// Throws InputError if they take more than `shared_limit` bytes there.
[[nodiscard]] std::vector<BoxRow> box_rows(const TensorMap& map, std::span<const std::int32_t> corner,
                                           std::int64_t shared_limit);

}  // namespace lastbit::ptx::tma
