// The rule by which a kernel reaches other elements of one tensor than it should.
#pragma once

#include <optional>

#include "hunt/probe/side.hpp"

namespace lastbit::internal::probing {

/// Flat indices: the right one, and the one that was used in its place.
using Swap = std::pair<std::int64_t, std::int64_t>;

struct Misread {
  /// The more telling first.
  enum class Kind : std::uint8_t {
    layout,  ///< The axes lie in another order.
    stride,
    axes,  ///< The position on each axis follows from the right one on that axis.
    offset,
    flat,  ///< A rule on the flat index.
    unknown,
  };

  Kind kind = Kind::unknown;
  std::string text{};  ///< What follows "A is read".
  // For `axes`:
  bool one_to_one = true;
  bool within_eight = true;  ///< No element leaves its group of eight, which a word of nibbles holds.
  bool earlier = true;       ///< Every element that is used lies before the right one.
  std::vector<std::string> changed{};
};

/// At least one swap has unequal indices. Those with equal ones must fit the rule too.
[[nodiscard]] Misread find_misread(const Side& side, std::vector<Swap> swaps);

/// Whole `c` such that `c[0] + c[1] * row[0] + ...` is near `row.back()` in each row. What the rows leave
/// open is 0.
[[nodiscard]] Shape fit_linear(const std::vector<Shape>& rows);

}  // namespace lastbit::internal::probing
