#pragma once

#include <cstdint>
#include <optional>

#include "lastbit/format.hpp"

namespace lastbit::internal {

/// The steps from `want` up to `got`, with both zeros at one place. Nothing unless both are finite.
/// Only 64-bit formats can exceed the range of the result, which then saturates.
[[nodiscard]] std::optional<std::int64_t> ulp_distance(std::uint64_t got, std::uint64_t want,
                                                       const Format& format);

}  // namespace lastbit::internal
