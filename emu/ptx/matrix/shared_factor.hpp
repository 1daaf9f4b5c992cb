// A factor that `wgmma` or `tcgen05` finds in shared memory by a descriptor.
#pragma once

#include <memory>
#include <vector>

#include "ptx/matrix/fragment.hpp"
#include "ptx/run/access.hpp"

namespace lastbit::ptx::matrix {

struct SharedFactor {
  std::uint64_t descriptor = 0;
  std::uint32_t rank = 0;  ///< Of the block that holds it.
  bool of_tcgen05 = false;
  int first_line = 0;
  int lines = 0;
  int depth = 0;
  int bits = 0;
  bool padded = false;      ///< Sixteen elements take 16 bytes, whatever their bits.
  bool transposed = false;  ///< Neighbours in memory have the same k.
  bool negated = false;

  friend auto operator<=>(const SharedFactor&, const SharedFactor&) = default;
};

struct CopiedFactor {
  std::shared_ptr<const FactorForm> form{};
  SpoiltLines spoilt{};
  std::uint32_t site = 0;
};

/// Replaces `bytes` with the factor. Throws InputError for a bad descriptor.
[[nodiscard]] CopiedFactor copy_factor(Warp& warp, const SharedFactor& factor, const Access& access,
                                       std::vector<std::byte>& bytes);

}  // namespace lastbit::ptx::matrix
