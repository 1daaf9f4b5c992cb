#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "check/map.hpp"
#include "report/charts.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

constexpr int map_shades = 8;

struct HeatMap {
  std::int64_t rows = 0;  // These four count elements.
  std::int64_t columns = 0;
  std::int64_t cell_rows = 1;
  std::int64_t cell_columns = 1;
  std::vector<double> shares{};
};

HeatMap blank_map(const MapGrid& grid) {
  return {grid.rows, grid.columns, std::int64_t{1} << grid.row_shift, std::int64_t{1} << grid.column_shift};
}

// A lone mismatch in a large cell must still be seen, so any share above 0 has a shade.
std::string shaded_cells(const HeatMap& map) {
  const std::int64_t across = ceil_div(map.columns, map.cell_columns);
  const auto shade = [&](std::int64_t cell) {
    return std::clamp(static_cast<int>(std::ceil(map.shares[cell] * map_shades)), 0, map_shades);
  };
  std::array<std::string, map_shades + 1> paths;
  for (std::int64_t cell = 0; cell < std::ssize(map.shares);) {
    std::int64_t run = 1;
    while ((cell + run) % across != 0 && shade(cell + run) == shade(cell)) ++run;
    paths.at(shade(cell)) += fmt::format("M{} {}h{}v1h-{}z", cell % across, cell / across, run, run);
    cell += run;
  }
  std::string svg;
  for (int level = 1; level <= map_shades; ++level) {
    if (!paths.at(level).empty()) svg += fmt::format(R"(<path class="s{}" d="{}"/>)", level, paths.at(level));
  }
  return svg;
}

// Powers of two, where tiles begin.
std::int64_t tick_step(std::int64_t extent, int ticks) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(ceil_div(extent, ticks))));
}

std::string heat_map_svg(const HeatMap& map, std::string_view label, std::string_view darkest) {
  constexpr double left = 62;
  constexpr double top = 20;
  constexpr double width = 384;
  const auto rows = static_cast<double>(map.rows);
  const auto columns = static_cast<double>(map.columns);
  const double height = std::round(std::clamp(width * rows / columns, 48.0, 256.0));
  std::string svg = fmt::format(
      R"(<svg viewBox="0 0 480 {}" role="img" aria-label="{}">)"
      R"(<rect class="s0" x="{}" y="{}" width="{}" height="{}"/>)"
      R"(<svg x="{}" y="{}" width="{}" height="{}" viewBox="0 0 {} {}" preserveAspectRatio="none" )"
      R"(shape-rendering="crispEdges">{}</svg>)",
      top + height + 30, label, left, top, width, height, left, top, width, height,
      columns / static_cast<double>(map.cell_columns), rows / static_cast<double>(map.cell_rows),
      shaded_cells(map));
  for (std::int64_t at = 0; at < map.columns; at += tick_step(map.columns, map.columns > 99999 ? 4 : 8)) {
    const double x = left + width * static_cast<double>(at) / columns;
    svg +=
        fmt::format(R"(<path class="axis" d="M{:.1f} {}v-5"/><text class="mid" x="{:.1f}" y="{}">{}</text>)",
                    x, top, x, top - 8, at);
  }
  for (std::int64_t at = 0; at < map.rows; at += tick_step(map.rows, static_cast<int>(height / 24))) {
    const double y = top + height * static_cast<double>(at) / rows;
    svg +=
        fmt::format(R"(<path class="axis" d="M{} {:.1f}h-5"/><text class="end" x="{}" y="{:.1f}">{}</text>)",
                    left, y, left - 8, y + 4, at);
  }
  const double key = top + height + 12;
  for (int level = 0; level <= map_shades; ++level) {
    svg += fmt::format(R"(<rect class="s{}" x="{}" y="{}" width="16" height="10"/>)", level,
                       left + 16 * level, key);
  }
  return svg +
         fmt::format(R"(<text class="end" x="{}" y="{}">none</text><text x="{}" y="{}">{}</text></svg>)",
                     left - 8, key + 9, left + 16 * (map_shades + 1) + 8, key + 9, darkest);
}

// Where only some elements were judged, what a cell could hold is not known, so the fullest sets the scale.
std::string draw_counts(HeatMap map, const std::vector<std::int64_t>& counts, std::int64_t cells,
                        const Report& report, std::string_view label,
                        const std::function<std::int64_t(std::int64_t)>& capacity) {
  if (std::ssize(counts) != cells)
    return report.mismatches == 0 ? heat_map_svg(map, label, "all differ") : "";
  const bool partial = report.sample || report.window;
  const std::int64_t most = std::max<std::int64_t>(std::ranges::max(counts), 1);
  for (std::int64_t cell = 0; cell < cells; ++cell) {
    map.shares.push_back(static_cast<double>(counts[cell]) /
                         static_cast<double>(partial ? most : capacity(cell)));
  }
  return heat_map_svg(map, label, partial ? fmt::format("{} differ", grouped(most)) : "all differ");
}

std::string axes_caption(const MapGrid& grid, const Shape& shape) {
  if (shape.size() == 2) return "";
  if (grid.row_axes == 0)
    return fmt::format(" The elements are laid out {} to a row.", grouped(grid.columns));
  const auto split = shape.begin() + static_cast<std::ptrdiff_t>(grid.row_axes);
  return fmt::format(" Rows count through {}, and columns through {}.", bracketed({shape.begin(), split}),
                     bracketed({split, shape.end()}));
}

}  // namespace

Chart mismatch_map(const Report& report) {
  if (report.elements == 0) return {};
  const MapGrid grid(report.shape);
  const HeatMap map = blank_map(grid);
  const std::int64_t across = grid.cells_across();
  const auto capacity = [&](std::int64_t cell) {
    return std::min(map.cell_rows, map.rows - cell / across * map.cell_rows) *
           std::min(map.cell_columns, map.columns - cell % across * map.cell_columns);
  };
  const std::string cell = map.cell_rows * map.cell_columns == 1
                               ? "one element"
                               : fmt::format("{} by {} elements", map.cell_rows, map.cell_columns);
  return {draw_counts(map, report.details.map, grid.cells_down() * across, report, "Mismatch map", capacity),
          fmt::format("Each cell is {}.{}{}", cell, axes_caption(grid, report.shape),
                      report.sample || report.window ? " Elements that were not judged show as none." : "")};
}

Chart gap_map(const Report& report) {
  const std::vector<double>& gaps = report.details.gap_map;
  if (report.mismatches == 0) return {};
  const MapGrid grid(report.shape);
  if (std::ssize(gaps) != grid.cells_down() * grid.cells_across()) return {};
  double largest = 0;
  for (const double gap : gaps) largest = std::isfinite(gap) ? std::max(largest, gap) : largest;
  const bool nonfinite = !report.max_ulp;
  if (largest == 0 && !nonfinite) return {};
  HeatMap map = blank_map(grid);
  for (const double gap : gaps) {
    const double share = std::isfinite(gap) ? 1 + std::log2(gap / largest) / map_shades : 1;
    map.shares.push_back(gap == 0 ? 0 : std::max(share, 0.01));
  }
  return {heat_map_svg(map, "Size map", fmt::format("{:.3g}{}", largest, nonfinite ? ", or not finite" : "")),
          "The largest difference in each cell. Each fainter shade is half the size."};
}

Chart folded_mismatch_map(const Report& report) {
  if (report.mismatches == 0) return {};
  const MapGrid grid(report.shape);
  if (grid.row_shift == 0 && grid.column_shift == 0) return {};
  const HeatMap map{grid.folded_down(), grid.folded_across()};
  const auto capacity = [&](std::int64_t cell) {
    return ceil_div(grid.rows - cell / map.columns, MapGrid::side) *
           ceil_div(grid.columns - cell % map.columns, MapGrid::side);
  };
  return {draw_counts(map, report.details.folded_map, map.rows * map.columns, report, "Folded map", capacity),
          fmt::format("Row and column modulo {}: a fault of one warp or tile edge lines up.", MapGrid::side)};
}

}  // namespace lastbit::internal
