#include "hunt/probe/misread.hpp"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "diagnose/residual/index_rule.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal::probing {
namespace {

bool is_moved(const Swap& swap) { return swap.first != swap.second; }

template <typename Name>
std::string examples_text(const std::vector<Swap>& swaps, const Name& name) {
  std::vector<std::string> examples;
  for (const Swap& swap : swaps) {
    if (is_moved(swap) && examples.size() < 2)
      examples.push_back(fmt::format("{} in place of {}", name(swap.second), name(swap.first)));
  }
  return join(examples);
}

// The change of the offset, and then of each stride. A read past either end may wrap or be clamped.
std::optional<Shape> fit_strides(const Side& side, const std::vector<Swap>& swaps) {
  const std::int64_t size = side.size();
  std::vector<Shape> rows;
  rows.reserve(swaps.size());
  for (const auto& [right, used] : swaps)
    rows.emplace_back(unflatten(right, side.shape)).push_back(used - right);
  const auto fits = [&](const Shape& change) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const std::int64_t at =
          swaps[i].first + std::inner_product(change.begin() + 1, change.end(), rows[i].begin(), change[0]);
      const std::int64_t used = swaps[i].second;
      if (used != (at % size + size) % size && used != std::clamp<std::int64_t>(at, 0, size - 1))
        return false;
    }
    return true;
  };
  // Only those that did not pass the end lie on one plane.
  std::vector<Shape> inner;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (swaps[i].second != size - 1) inner.push_back(rows[i]);
  }
  for (std::int64_t part = 1; part <= 16; part *= 2) {
    for (const std::size_t axis : {std::size_t{0}, side.shape.size() - 1}) {
      std::vector<Shape> some;
      std::ranges::copy_if(inner, std::back_inserter(some),
                           [&](const Shape& row) { return row[axis] * part < side.shape[axis]; });
      if (some.size() < side.shape.size() + 2) continue;
      if (Shape change = fit_linear(some); fits(change)) return change;
    }
  }
  return std::nullopt;
}

// The axes from the slowest to the fastest, if these strides leave no gap and no overlap.
std::vector<std::string> dense_order(const Side& side, const Shape& strides) {
  std::multimap<std::int64_t, std::size_t> by_stride;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (side.shape[axis] > 1) by_stride.emplace(strides[axis], axis);
  }
  std::vector<std::string> order;
  std::int64_t step = 1;
  for (const auto& [stride, axis] : by_stride) {
    if (stride != step) return {};
    step *= side.shape[axis];
    order.insert(order.begin(), side.axes[axis]);
  }
  return order;
}

Misread by_strides(const Side& side, const std::vector<Swap>& swaps) {
  const std::optional<Shape> change = fit_strides(side, swaps);
  if (!change) return {};
  const std::int64_t offset = change->front();
  Shape strides = row_major_strides(side.shape);
  std::vector<std::string> parts;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    const std::int64_t used = strides[axis] + (*change)[axis + 1];
    if (used < 0) return {};
    if (used != strides[axis])
      parts.push_back(
          fmt::format("a stride of {} and not {} along {}", used, strides[axis], side.axes[axis]));
    strides[axis] = used;
  }
  const Misread::Kind kind = parts.empty() ? Misread::Kind::offset : Misread::Kind::stride;
  if (offset != 0) {
    parts.push_back(
        fmt::format("an offset of {}{}", offset < 0 ? "-" : "", counted(std::abs(offset), "element")));
  } else if (const std::vector<std::string> order = dense_order(side, strides); !order.empty()) {
    std::vector<std::string> stored;
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      if (side.shape[axis] > 1) stored.push_back(side.axes[axis]);
    }
    return {
        .kind = Misread::Kind::layout,
        .text = fmt::format("as if it were stored [{}], and not [{}]", join(order, ","), join(stored, ","))};
  }
  return {.kind = kind, .text = "with " + join(parts, ", and ")};
}

Misread by_axes(const Side& side, const std::vector<Swap>& swaps) {
  std::vector<std::map<std::int64_t, std::int64_t>> maps(side.shape.size());
  for (const auto& [right, used] : swaps) {
    const Shape from = unflatten(right, side.shape);
    const Shape to = unflatten(used, side.shape);
    for (std::size_t axis = 0; axis < maps.size(); ++axis) {
      if (maps[axis].emplace(from[axis], to[axis]).first->second != to[axis]) return {};
    }
  }
  Misread misread{.kind = Misread::Kind::axes};
  std::vector<std::string> parts;
  for (std::size_t axis = 0; axis < maps.size(); ++axis) {
    const std::vector<Swap> moves(maps[axis].begin(), maps[axis].end());
    if (std::ranges::none_of(moves, is_moved)) continue;
    std::set<std::int64_t> reached;
    for (const auto& [from, to] : moves) {
      misread.one_to_one &= reached.insert(to).second;
      misread.within_eight &= from / 8 == to / 8;
      misread.earlier &= to <= from;
    }
    const std::string& name = side.axes[axis];
    const std::string examples =
        examples_text(moves, [&](std::int64_t i) { return fmt::format("{} {}", name, i); });
    const std::optional<diagnose::IndexRule> rule = diagnose::fit_index_rule(maps[axis], side.shape[axis]);
    parts.push_back(rule ? fmt::format("{} for {} ({})", rule->text(name), name, examples)
                         : fmt::format("{} = {}", name, diagnose::pairs_text(maps[axis])));
    misread.changed.push_back(name);
  }
  misread.text = "with " + join(parts, "; and ");
  return misread;
}

// In a matrix, one index is XORed with a mask that follows from the other.
std::optional<std::string> swizzle_text(const Side& side, const std::vector<Swap>& swaps) {
  for (std::size_t moved = 0; side.shape.size() == 2 && moved < 2; ++moved) {
    const std::size_t kept = 1 - moved;
    diagnose::IndexPairs masks;
    std::int64_t unit = 0;
    const bool fits = std::ranges::all_of(swaps, [&](const Swap& swap) {
      const Shape from = unflatten(swap.first, side.shape);
      const Shape to = unflatten(swap.second, side.shape);
      const std::int64_t mask = from[moved] ^ to[moved];
      unit = std::gcd(unit, mask);
      return from[kept] == to[kept] && masks.emplace(from[kept], mask).first->second == mask;
    });
    // With one element of each line, any change would pass for a mask.
    if (!fits || swaps.size() < 2 * masks.size()) continue;
    for (auto& [position, mask] : masks) mask /= unit;
    const std::optional<diagnose::IndexRule> rule = diagnose::fit_index_rule(masks, side.shape[kept]);
    const std::string mask =
        rule ? '(' + rule->text(side.axes[kept]) + ')' : "a mask that depends on " + side.axes[kept];
    return fmt::format("{0} XOR {1}{2} for {0}", side.axes[moved],
                       rule && unit > 1 ? fmt::format("{} * ", unit) : "", mask);
  }
  return std::nullopt;
}

}  // namespace

Shape fit_linear(const std::vector<Shape>& rows) {
  // The normal equations, by Gauss and Jordan. Differences from the first row remove the constant.
  const std::size_t count = rows[0].size() - 1;
  std::vector<std::vector<long double>> sums(count, std::vector<long double>(count + 1));
  for (const Shape& row : rows) {
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t j = 0; j <= count; ++j)
        sums[i][j] += static_cast<long double>((row[i] - rows[0][i]) * (row[j] - rows[0][j]));
    }
  }
  const auto is_open = [&](std::size_t i) { return sums[i][i] < 1e-3; };
  for (std::size_t pivot = 0; pivot < count; ++pivot) {
    if (is_open(pivot)) continue;
    for (std::size_t i = 0; i < count; ++i) {
      const long double factor = i == pivot ? 0 : sums[i][pivot] / sums[pivot][pivot];
      for (std::size_t j = 0; j <= count; ++j) sums[i][j] -= factor * sums[pivot][j];
    }
  }
  Shape fit(count + 1, rows[0].back());
  for (std::size_t i = 0; i < count; ++i) {
    fit[i + 1] = is_open(i) ? 0 : std::llround(std::clamp(sums[i][count] / sums[i][i], -1e9L, 1e9L));
    fit[0] -= fit[i + 1] * rows[0][i];
  }
  return fit;
}

Misread find_misread(const Side& side, std::vector<Swap> swaps) {
  std::ranges::sort(swaps);
  swaps.erase(std::ranges::unique(swaps).begin(), swaps.end());
  const std::string examples = examples_text(swaps, [&](std::int64_t i) { return side.element_text(i); });
  const auto same_start = [](const Swap& one, const Swap& next) { return one.first == next.first; };
  if (std::ranges::adjacent_find(swaps, same_start) == swaps.end()) {
    Misread strided = by_strides(side, swaps);
    if (strided.kind < Misread::Kind::axes) return strided;
    if (Misread by_axis = by_axes(side, swaps); by_axis.kind == Misread::Kind::axes) return by_axis;
    if (strided.kind == Misread::Kind::offset) return strided;
    std::optional<std::string> rule = swizzle_text(side, swaps);
    if (const auto flat =
            rule ? std::nullopt : diagnose::fit_index_rule({swaps.begin(), swaps.end()}, side.size()))
      rule = flat->text("i") + " for the flat index i";
    if (rule) return {.kind = Misread::Kind::flat, .text = fmt::format("with {} ({})", *rule, examples)};
  }
  return {.text = fmt::format("with {} and so on, by no rule that was tried", examples)};
}

}  // namespace lastbit::internal::probing
