// Special registers, such as %tid.x.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace lastbit::ptx {

struct Warp;

struct Special {
  std::uint32_t index = 0;
  int bits = 32;
};

/// Not for clocks, which change.
[[nodiscard]] std::optional<Special> find_special(std::string_view name);
[[nodiscard]] bool varies_by_lane(std::uint32_t index);
/// Whether it holds a part of `Grid::workspace`.
[[nodiscard]] bool needs_workspace(std::uint32_t index);
[[nodiscard]] std::uint64_t special_value(std::uint32_t index, const Warp& warp, int lane);

}  // namespace lastbit::ptx
