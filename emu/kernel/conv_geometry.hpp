#pragma once

#include <vector>

#include "lastbit/conv.hpp"

namespace lastbit::internal {

/// Every extent of a convolution, in the terms of its forward direction.
struct ConvGeometry {
  struct Spatial {
    std::int64_t input = 0;
    std::int64_t filter = 0;
    std::int64_t output = 0;
    std::int64_t stride = 1;
    std::int64_t dilation = 1;
    std::int64_t pad_before = 0;
    std::int64_t pad_after = 0;
  };

  std::int64_t images = 0;
  std::int64_t groups = 1;
  std::int64_t channels = 0;  ///< Of X, in one group.
  std::int64_t filters = 0;   ///< The channels of Y, in one group.
  std::vector<Spatial> spatial{};
  std::size_t channel_axis = 0;  ///< These two hold for X, W and Y alike.
  std::size_t first_spatial_axis = 0;
  Shape result{};
};

/// Throws InputError for an impossible one.
[[nodiscard]] ConvGeometry make_geometry(const Shape& first, const Shape& second,
                                         const Convolution& convolution);

}  // namespace lastbit::internal
