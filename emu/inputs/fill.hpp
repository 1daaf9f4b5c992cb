// Seeded inputs, the same on every machine. docs/recordings.md lists the recipes.
// The capture runner builds this file alone, so it may use nothing but the standard library and headers that
// need no library either. Recordings keep seeds in place of inputs: a recipe's bits must never change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "lastbit/rounding.hpp"
#include "support/random.hpp"

namespace lastbit::internal {

/// Of mean 0 and deviation 1.
[[nodiscard]] Number near_normal(Random& random);

/// Formats that the recipes treat as bare bits come out as unsigned integers of their width.
[[nodiscard]] Format fill_format(std::string_view name);

/// Writes `count` elements of `fill_format(format).bytes()` each. Throws InputError for a bad recipe.
void fill_elements(std::string_view format, std::string_view fill, std::uint64_t seed, std::int64_t count,
                   std::byte* out);

}  // namespace lastbit::internal
