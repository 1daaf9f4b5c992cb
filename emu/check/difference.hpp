// How two outputs differ, with no regard to what made them.
#pragma once

#include <cstdint>
#include <optional>

#include "lastbit/report.hpp"

namespace lastbit::internal {

inline constexpr std::size_t worst_shown = 10;

/// The steps from `want` up to `got`, with both zeros at one place. Nothing unless both are finite.
/// Only 64-bit formats can exceed the range of the result, which then saturates.
[[nodiscard]] std::optional<std::int64_t> ulp_distance(std::uint64_t got, std::uint64_t want,
                                                       const Format& format);

[[nodiscard]] Report::Element element_at(const Tensor& got, const Tensor& want, std::int64_t index);

/// Counts, histogram and worst elements, of tensors of one shape and format. The verdict is left open.
[[nodiscard]] Report measure_difference(const Tensor& got, const Tensor& want);

/// Throws InputError unless `got` has this shape, and elements to judge.
void require_comparable(const Tensor& got, const Shape& shape);

}  // namespace lastbit::internal
