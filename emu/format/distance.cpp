#include "format/distance.hpp"

#include <algorithm>
#include <limits>

#include "lastbit/rounding.hpp"
#include "support/integer.hpp"

namespace lastbit::internal {
namespace {

constexpr std::int64_t most_steps = std::numeric_limits<std::int64_t>::max();

std::int64_t integer_distance(std::uint64_t got, std::uint64_t want, const Format& format) {
  // With the sign bit flipped, signed codes count up in the order of their values.
  const std::uint64_t flip = std::uint64_t{format.kind == Format::Kind::signed_integer}
                             << (format.bits() - 1);
  const auto [low, high] = std::minmax({got ^ flip, want ^ flip});
  const auto steps = static_cast<std::int64_t>(std::min<std::uint64_t>(high - low, most_steps));
  return (got ^ flip) == high ? steps : -steps;
}

}  // namespace

std::optional<std::int64_t> ulp_distance(std::uint64_t got, std::uint64_t want, const Format& format) {
  if (!format.is_float()) return integer_distance(got, want, format);
  const auto ordinal = [&](std::uint64_t code) -> std::optional<std::int64_t> {
    const Number number = decode(code, format);
    if (!number.is_finite()) return std::nullopt;
    const auto magnitude = static_cast<std::int64_t>(detail::magnitude_of(code, format));
    return number.negative ? -magnitude : magnitude;
  };
  const auto to = ordinal(got);
  const auto from = ordinal(want);
  if (!to || !from) return std::nullopt;
  std::int64_t distance = 0;
  if (__builtin_sub_overflow(*to, *from, &distance)) return *to > 0 ? most_steps : -most_steps;
  return std::max(distance, -most_steps);
}

}  // namespace lastbit::internal
