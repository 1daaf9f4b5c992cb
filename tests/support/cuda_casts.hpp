// The conversions in the CUDA toolkit's headers, as compiled for the host.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "lastbit/cast.hpp"

namespace lastbit::test {

struct CudaCast {
  Format from;
  Format to;
  CastOptions options;  ///< What, with the cuda profile, should mean the same.
  std::function<std::uint64_t(std::uint64_t)> convert;
};

/// Empty if the tests were built without the toolkit.
[[nodiscard]] std::vector<CudaCast> cuda_casts();

}  // namespace lastbit::test
