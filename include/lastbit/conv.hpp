// Convolutions in one, two and three dimensions, as implicit GEMMs. See docs/convolution.md.
#pragma once

#include <cstdint>

#include "lastbit/gemm.hpp"

namespace lastbit {

/// A list has one number for each spatial axis, or one for all.
struct Convolution {
  enum class Layout : std::uint8_t {
    nchw,  ///< X is [N,C,H,W] and W is [K,C/groups,R,S].
    nhwc,  ///< X is [N,H,W,C] and W is [K,R,S,C/groups].
  };
  enum class Direction : std::uint8_t {
    fprop,  ///< X and W give Y.
    dgrad,  ///< dY and W give dX.
    wgrad,  ///< X and dY give dW.
  };
  /// The order of the terms in fprop and dgrad. That of wgrad is q fastest, then p, then n.
  enum class Order : std::uint8_t {
    rsc,    ///< The channel fastest, then s, then r.
    crs,    ///< s fastest, then r, then the channel, as im2col lays them out.
    tiled,  ///< The channels of one k tile fastest, then s, r and the next such tile.
  };

  Layout layout = Layout::nchw;
  Direction direction = Direction::fprop;
  Shape stride{1};
  Shape pad{0};  ///< Or twice as many: all that go before, then all that go after, as in ONNX.
  Shape dilation{1};
  std::int64_t groups = 1;
  /// The spatial extents of a gradient. Default: the smallest dX, or the largest dW, that fits dY.
  Shape size{};
  std::optional<Order> k_order{};  ///< Default: that of the named kernel, else `rsc`.
};

/// The operands are those that the direction names, in its order. `options` cannot transpose them, and its
/// scales are one for a tensor or, for W, one for each channel of the result.
[[nodiscard]] Tensor conv(const Tensor& x, const Tensor& w, const Convolution& convolution,
                          const GemmOptions& options);

}  // namespace lastbit
