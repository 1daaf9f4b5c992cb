#pragma once

#include <cstddef>
#include <cstdint>

#include "isa/gpus.hpp"

namespace lastbit::internal::simt {

/// An extent of a grid or a block, or a position in one.
struct Dim3 {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;

  /// Below 2^63 within CUDA's limits.
  [[nodiscard]] std::int64_t count() const { return std::int64_t{x} * y * z; }
  /// The position with this number, where x counts fastest.
  [[nodiscard]] Dim3 position(std::int64_t number) const {
    return {static_cast<unsigned>(number % x), static_cast<unsigned>(number / x % y),
            static_cast<unsigned>(number / x / y)};
  }
};

struct Launch {
  const Gpu* gpu = nullptr;
  Dim3 grid{};
  Dim3 block{};
  std::size_t shared_bytes = 0;
  bool allow_early_return = false;  ///< Threads that have returned count as present at barriers and shuffles.
  bool reverse = false;             ///< Warps and lanes run from last to first.
};

/// Throws InputError if the GPU could not start it.
void require_launchable(const Launch& launch);

}  // namespace lastbit::internal::simt
