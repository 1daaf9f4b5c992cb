#include "kernel/merge_order.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "support/random.hpp"

namespace lastbit::internal {
namespace {

// The orders are many, but the totals that one subset of the terms can reach are few.
std::optional<std::uint64_t> search_subsets(const MergeSearch& search, std::uint64_t start,
                                            std::span<const std::uint64_t> terms) {
  std::vector<std::vector<std::uint64_t>> reached(std::size_t{1} << terms.size());
  reached[0] = {start};
  for (std::size_t subset = 1; subset < reached.size(); ++subset) {
    std::vector<std::uint64_t>& totals = reached[subset];
    for (std::size_t last = 0; last < terms.size(); ++last) {
      if ((subset >> last) % 2 == 0) continue;
      for (const std::uint64_t before : reached[subset ^ (std::size_t{1} << last)])
        totals.push_back(search.add(before, terms[last]));
    }
    std::ranges::sort(totals);
    totals.erase(std::ranges::unique(totals).begin(), totals.end());
  }
  const auto found = std::ranges::find_if(reached.back(), search.accepts);
  return found == reached.back().end() ? std::nullopt : std::optional(*found);
}

}  // namespace

std::optional<std::uint64_t> MergeSearch::find(std::uint64_t start, std::span<std::uint64_t> terms,
                                               bool thorough) const {
  const bool exhaustive = terms.size() <= max_exhaustive_slices;
  const std::size_t tries = !thorough ? 8 : exhaustive ? std::size_t{2} << terms.size() : 1 << 16;
  Random random(1);
  for (std::size_t tried = 0; tried < tries; ++tried) {
    const std::uint64_t total = std::accumulate(terms.begin(), terms.end(), start, std::cref(add));
    if (accepts(total)) return total;
    random.shuffle(terms);
  }
  return thorough && exhaustive ? search_subsets(*this, start, terms) : std::nullopt;
}

}  // namespace lastbit::internal
