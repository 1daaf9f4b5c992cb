// Atomic split-K adds its slices in whatever order they arrive. This looks for the one that a kernel took.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

namespace lastbit::internal {

/// With up to this many slices a thorough search covers every order. Beyond, it tries seeded ones.
inline constexpr std::size_t max_exhaustive_slices = 12;

struct MergeSearch {
  std::function<std::uint64_t(std::uint64_t, std::uint64_t)> add{};
  std::function<bool(std::uint64_t)> accepts{};

  /// An accepted total of `start` and the terms in some order. Reorders `terms`.
  [[nodiscard]] std::optional<std::uint64_t> find(std::uint64_t start, std::span<std::uint64_t> terms,
                                                  bool thorough) const;
};

}  // namespace lastbit::internal
