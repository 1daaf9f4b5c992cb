// A recorded GEMM or convolution of a library whose order is not known, as the arguments of a check.
#pragma once

#include <optional>
#include <vector>

#include "lastbit/conv.hpp"
#include "lastbit/gemm.hpp"
#include "recording/recording.hpp"

namespace lastbit::internal {

/// One way in which the library may have computed it.
struct ProductReading {
  Tensor first{};
  Tensor second{};
  GemmOptions options{};
};

struct LibraryProduct {
  std::optional<Convolution> convolution{};
  std::vector<ProductReading> readings{};  ///< One for each unit, likeliest first.
};

[[nodiscard]] bool is_library_product(const Case& description);

/// `inputs` are all those of the recording. Throws InputError, saying why, if no check can take such a case.
[[nodiscard]] LibraryProduct library_product(const Recording& recording,
                                             const std::map<std::string, Tensor>& inputs);

}  // namespace lastbit::internal
