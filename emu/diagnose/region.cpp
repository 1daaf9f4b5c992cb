#include "diagnose/region.hpp"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "diagnose/alter.hpp"
#include "diagnose/words.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace {

// Some elements of a bad region are right by chance, the more so in a coarse format.
constexpr double least_density = 0.6;
constexpr double full_density = 0.85;
// Lines that lack this little of their axis lack it by that chance.
constexpr double whole_share = 0.99;
// A line with fewer marks than this share of the fullest one is no part of a region.
constexpr double stray_density = 0.1;
// Of all marks. More than this are a thin part of the region itself.
constexpr double most_strays = 0.01;

struct Cell {
  std::int64_t batch;
  std::int64_t row;
  std::int64_t column;
};

template <typename Visit>
void for_each_mark(const ElementMask& marks, const Visit& visit) {
  std::int64_t index = 0;
  for (std::int64_t batch = 0; batch < marks.shape[0]; ++batch) {
    for (std::int64_t row = 0; row < marks.shape[1]; ++row) {
      for (std::int64_t column = 0; column < marks.shape[2]; ++column) {
        if (marks.marked[index++]) visit(Cell{batch, row, column});
      }
    }
  }
}

// The smallest crossing of batches, rows and columns that holds some marks.
struct Crossing {
  std::array<std::vector<std::int64_t>, 3> counts{};
  Selection lines{};
  std::int64_t marks = 0;

  [[nodiscard]] std::int64_t size() const {
    return std::ssize(lines.batches) * std::ssize(lines.rows) * std::ssize(lines.columns);
  }
  [[nodiscard]] bool is_dense() const {
    return marks > 0 && static_cast<double>(marks) >= least_density * size();
  }
};

std::vector<std::int64_t> at_least(const std::vector<std::int64_t>& counts, double least) {
  std::vector<std::int64_t> indices;
  for (std::int64_t i = 0; i < std::ssize(counts); ++i) {
    if (static_cast<double>(counts[i]) >= least) indices.push_back(i);
  }
  return indices;
}

template <typename Wanted>
Crossing crossing_of(const ElementMask& marks, const Wanted& wanted) {
  Crossing crossing;
  for (std::size_t axis = 0; axis < 3; ++axis) crossing.counts[axis].resize(marks.shape[axis]);
  for_each_mark(marks, [&](const Cell& cell) {
    if (!wanted(cell)) return;
    ++crossing.counts[0][cell.batch];
    ++crossing.counts[1][cell.row];
    ++crossing.counts[2][cell.column];
    ++crossing.marks;
  });
  crossing.lines = {at_least(crossing.counts[0], 1), at_least(crossing.counts[1], 1),
                    at_least(crossing.counts[2], 1)};
  return crossing;
}

// Whole rows and also whole columns, as at the ragged edges of a grid of tiles.
std::optional<Region> edges_of(const CheckRequest& request, const ElementMask& marks, const Crossing& all) {
  const auto batches = static_cast<double>(all.lines.batches.size());
  const std::vector<std::int64_t> rows = at_least(all.counts[1], full_density * batches * marks.shape[2]);
  if (rows.empty()) return std::nullopt;
  const Crossing rest =
      crossing_of(marks, [&](const Cell& cell) { return !std::ranges::binary_search(rows, cell.row); });
  if (!rest.is_dense() || std::ssize(rest.lines.columns) == marks.shape[2]) return std::nullopt;
  const Selection band{all.lines.batches, rows, all.lines.columns};
  Selection side = rest.lines;
  if (side.columns == band.columns)
    return Region{.core = all.lines, .place = crossing_text(request, all.lines)};
  if (std::ssize(side.rows) + std::ssize(rows) == marks.shape[1]) side.rows = all.lines.rows;
  return Region{.core = band,
                .place = crossing_text(request, band) + ", and " + crossing_text(request, side)};
}

std::optional<Region> tiles_of(const CheckRequest& request, const ElementMask& marks, std::int64_t side) {
  constexpr std::size_t most_tiles = 64;
  constexpr std::size_t most_single = 8;
  const std::size_t limit = side == 1 ? most_single : most_tiles;
  std::map<std::array<std::int64_t, 3>, std::int64_t> tiles;
  for_each_mark(marks, [&](const Cell& cell) {
    if (tiles.size() <= limit) ++tiles[{cell.batch, cell.row / side, cell.column / side}];
  });
  const auto extent = [&](std::int64_t tile, std::size_t axis) {
    return std::min(side, marks.shape[axis] - tile * side);
  };
  std::int64_t covered = 0;
  std::vector<std::string> corners;
  for (const auto& [tile, count] : tiles) {
    const std::int64_t size = extent(tile[1], 1) * extent(tile[2], 2);
    if (tiles.size() > limit || static_cast<double>(count) < least_density * size) return std::nullopt;
    covered += size;
    if (corners.size() < most_single)
      corners.push_back(bracketed(request.problem.locate(tile[0], tile[1] * side, tile[2] * side)));
  }
  if ((side == 1 ? 16 : 2) * covered > std::ssize(marks.marked)) return std::nullopt;
  const std::array<std::int64_t, 3> first = tiles.begin()->first;
  return Region{
      .core = {{first[0]},
               ascending(extent(first[1], 1), first[1] * side),
               ascending(extent(first[2], 2), first[2] * side)},
      .place = fmt::format(
          "{} at {}{}",
          side == 1 ? "the elements" : fmt::format("{} tiles of {} by {}", tiles.size(), side, side),
          join(corners), tiles.size() > corners.size() ? " and more" : "")};
}

std::string content_of(const Tensor& got, const ElementMask& marks) {
  constexpr std::int64_t looked_at = 256;
  const std::vector<std::int64_t> some = marks.some(looked_at);
  const std::uint64_t code = got.bits(some.front());
  const double value = number_of(code, got.format());
  for (const std::int64_t index : some) {
    if (!same_code(got.bits(index), code, got.format())) return "";
  }
  if (value == 0) return "zeros";
  if (std::isnan(value)) return "NaNs";
  return some.size() < 4 ? "" : fmt::format("the one value {:.9g}", value);
}

}  // namespace

std::string crossing_text(const CheckRequest& request, const Selection& lines) {
  const Problem& problem = request.problem;
  std::vector<std::string> parts;
  const auto add = [&](std::vector<std::int64_t> indices, const Axis& axis, const std::string& name) {
    if (std::ssize(indices) >= whole_share * static_cast<double>(axis.size())) return;
    for (std::int64_t& index : indices)
      index = axis.digits.size() == 1 ? axis.at(index)[0] : axis.picked(index);
    std::ranges::sort(indices);
    const std::string one = name == "batches" ? "batch" : name.substr(0, name.size() - 1);
    parts.push_back(fmt::format("{} {}", indices.size() == 1 ? one : name, runs_text(indices)));
  };
  add(lines.rows, problem.rows, problem.row_name);
  add(lines.columns, problem.columns, problem.column_name);
  add(lines.batches, problem.batches, request.conv ? "groups" : "batches");
  if (parts.empty()) return "the whole output";
  if (!request.conv) return join(parts, " of ");
  return fmt::format(
      "{} (from {} to {})", join(parts, " of "),
      bracketed(problem.locate(lines.batches.front(), lines.rows.front(), lines.columns.front())),
      bracketed(problem.locate(lines.batches.back(), lines.rows.back(), lines.columns.back())));
}

std::optional<Region> region_of(const CheckRequest& request, const ElementMask& marks) {
  if (marks.count == 0) return std::nullopt;
  const std::string content = content_of(request.got, marks);
  const Crossing all = crossing_of(marks, [](const Cell&) { return true; });
  const auto share = [&](std::int64_t count) {
    return static_cast<double>(count) / std::ssize(marks.marked);
  };
  // Where nearly all differs, a row that is right is chance, unless the rest was never written.
  std::optional<Region> region;
  if (all.is_dense() && share(all.size()) <= 0.8) {
    region = Region{.core = all.lines, .place = crossing_text(request, all.lines)};
  } else if (!content.empty() || share(marks.count) <= 0.7) {
    region = edges_of(request, marks, all);
  }
  if (!region && !content.empty() && all.is_dense())
    region = Region{.core = all.lines, .place = crossing_text(request, all.lines)};
  for (const std::int64_t side : {128, 64, 32, 16, 8, 1}) {
    if (!region && share(marks.count) <= 0.5) region = tiles_of(request, marks, side);
  }
  if (region) {
    region->marks = marks;
    region->content = content;
  }
  return region;
}

std::optional<Region> region_without_strays(const CheckRequest& request, const ElementMask& marks,
                                            const ElementMask& far) {
  const Crossing all = crossing_of(marks, [](const Cell&) { return true; });
  const auto fullest_row = static_cast<double>(std::ranges::max(all.counts[1]));
  const auto fullest_column = static_cast<double>(std::ranges::max(all.counts[2]));
  ElementMask kept = marks;
  for_each_mark(marks, [&](const Cell& cell) {
    const std::int64_t index = (cell.batch * marks.shape[1] + cell.row) * marks.shape[2] + cell.column;
    const bool in_full_lines = all.counts[1][cell.row] >= stray_density * fullest_row &&
                               all.counts[2][cell.column] >= stray_density * fullest_column;
    if (in_full_lines || far.marked[index]) return;
    kept.marked[index] = false;
    --kept.count;
  });
  const auto strays = static_cast<double>(marks.count - kept.count);
  if (strays == 0 || strays > most_strays * static_cast<double>(marks.count)) return std::nullopt;
  return region_of(request, kept);
}

}  // namespace lastbit::internal::diagnose
