// The block formats, as rows of data.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lastbit/tensor.hpp"

namespace lastbit::internal {

struct Scheme {
  enum class Recipe : std::uint8_t { mx, nvfp4, fp8 };
  /// As a block's extent: all of the axis. For rows, all of the leading axes too.
  static constexpr std::int64_t whole = 0;

  std::string_view family{};
  Recipe recipe = Recipe::mx;
  Format element{};
  Format scale{};
  std::int64_t block_rows = 1;
  std::int64_t block_columns = 32;
  int element_exponent = 0;  ///< An element is worth its value times this power of two.

  /// Always with the element format, where the family has several.
  [[nodiscard]] std::string name() const;
  /// For elements whose blocks run along the last axis.
  [[nodiscard]] Shape scale_shape(Shape elements) const;
};

[[nodiscard]] Scheme parse_scheme(std::string_view name);

}  // namespace lastbit::internal
