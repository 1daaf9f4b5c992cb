#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lastbit/format.hpp"

namespace lastbit::internal {

/// In a unit's shape, 0 stands for any legal size.
struct TileShape {
  int m = 0;
  int n = 0;
  int k = 0;
};

/// `m16n8k16` or `m64nNk32`; nothing if the text is no shape.
[[nodiscard]] std::optional<TileShape> parse_tile_shape(std::string_view text);

/// What an instruction's name says. Whatever it leaves open is empty.
struct Spelling {
  std::string kind{};
  std::optional<TileShape> shape{};
  std::optional<Format> accumulator{};
  std::vector<Format> a{};  ///< The formats that A may have.
  std::vector<Format> b{};
};

/// From `wgmma`, `mma.m16n8k8`, or PTX such as `mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32`.
[[nodiscard]] Spelling parse_spelling(std::string_view text);

}  // namespace lastbit::internal
