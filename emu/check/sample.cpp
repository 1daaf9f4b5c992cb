#include "check/sample.hpp"

#include <algorithm>
#include <cmath>

#include "support/integer.hpp"
#include "support/random.hpp"

namespace lastbit::internal {
namespace {

constexpr std::int64_t sample_tile = 64;

std::int64_t fewest_lines(std::int64_t size) { return std::min(size, ceil_div(size, sample_tile) + 3); }

// Empty for all of them.
std::vector<std::int64_t> draw_lines(const Axis& axis, std::int64_t count, Random& random) {
  const std::int64_t size = axis.size();
  if (count >= size) return {};
  std::vector<bool> taken(size);
  std::int64_t missing = count;
  const auto take = [&](std::int64_t line) {
    missing -= taken[line] ? 0 : 1;
    taken[line] = true;
  };
  take(0);
  take(size - 1);
  // Tiles start where the whole result does, not the window.
  for (std::int64_t start = -(axis.digits.back().first % sample_tile); start < size; start += sample_tile) {
    const std::int64_t first = std::max<std::int64_t>(start, 0);
    take(first + random.below(std::min(start + sample_tile, size) - first));
  }

  // The rest by selection sampling, which gives every free line the same chance.
  std::vector<std::int64_t> lines;
  std::int64_t free = size - (count - missing);
  for (std::int64_t line = 0; line < size; ++line) {
    if (!taken[line] && random.below(free--) < missing) take(line);
    if (taken[line]) lines.push_back(line);
  }
  return lines;
}

}  // namespace

Selection draw_sample(const Problem& problem, std::int64_t count, std::uint64_t seed) {
  const std::int64_t each = (count - 1) / problem.batch + 1;
  const auto lines_for = [&](std::int64_t others, std::int64_t size) {
    return std::clamp((each - 1) / others + 1, fewest_lines(size), size);
  };
  const auto side = static_cast<std::int64_t>(std::ceil(std::sqrt(static_cast<double>(each))));
  const std::int64_t columns = lines_for(lines_for(side, problem.m), problem.n);
  Random random(seed);
  return {.rows = draw_lines(problem.rows, lines_for(columns, problem.m), random),
          .columns = draw_lines(problem.columns, columns, random)};
}

}  // namespace lastbit::internal
