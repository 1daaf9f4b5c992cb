#include "diagnose/elementwise/finding.hpp"

#include <fmt/core.h>

#include "diagnose/words.hpp"
#include "ops/blocks.hpp"

namespace lastbit::internal::diagnose::elementwise {
namespace {

// Old data may be right by chance, above all in a format of a few bits.
constexpr double least_density = 0.6;

Indices set_places(const std::vector<bool>& flags) {
  Indices places;
  for (std::int64_t i = 0; i < std::ssize(flags); ++i) {
    if (flags[i]) places.push_back(i);
  }
  return places;
}

struct Grid {
  Indices rows;
  Indices columns;

  [[nodiscard]] double area() const {
    return static_cast<double>(rows.size()) * static_cast<double>(columns.size());
  }
};

Grid grid_of(const ElementMask& mask, std::int64_t width) {
  const std::int64_t size = std::ssize(mask.marked);
  std::vector<bool> rows(ceil_div(size, width));
  std::vector<bool> columns(width);
  for (std::int64_t row = 0; row < std::ssize(rows); ++row) {
    for (std::int64_t column = 0; column < std::min(width, size - row * width); ++column) {
      if (mask.marked[row * width + column]) rows[row] = columns[column] = true;
    }
  }
  return {set_places(rows), set_places(columns)};
}

// Marks that are a few places apart count as one run.
std::optional<std::string> runs_of(const ElementMask& mask) {
  constexpr std::int64_t bridged = 4;
  Indices covered;
  std::int64_t runs = 0;
  for (std::int64_t i = 0; i < std::ssize(mask.marked); ++i) {
    if (!mask.marked[i]) continue;
    const bool joins = !covered.empty() && i - covered.back() <= bridged;
    runs += joins ? 0 : 1;
    for (std::int64_t place = joins ? covered.back() + 1 : i; place <= i; ++place) covered.push_back(place);
  }
  const auto area = static_cast<double>(covered.size());
  const bool is_tail = runs == 1 && covered.back() + 1 == std::ssize(mask.marked);
  const bool leaves_some =
      area < 0.95 * static_cast<double>(mask.marked.size()) || (is_tail && covered[0] > 8);
  // Random marks also form short runs, but loose ones.
  const double density = runs <= 4 ? least_density : 0.85;
  if (!leaves_some || static_cast<double>(mask.count) < density * area || (mask.count < 4 * runs && !is_tail))
    return std::nullopt;
  return fmt::format("places {}", runs_text(covered));
}

}  // namespace

void report_findings(Report& report, const Findings& findings, std::string_view ruled_out) {
  if (findings.empty()) report.warnings.push_back(fmt::format("ruled out: {}", ruled_out));
  for (const Finding& finding : findings) {
    if (std::ranges::count(report.causes, finding.id, &Report::Cause::id) > 0) continue;
    report.causes.push_back({finding.id, finding.message, finding.confirmed, finding.flags});
    if (finding.sketch) report.details.sketches.push_back(*finding.sketch);
  }
}

std::optional<std::string> region_text(const ElementMask& mask) {
  const auto size = static_cast<double>(mask.marked.size());
  const auto count = static_cast<double>(mask.count);
  if (mask.count == 0 || mask.marked.size() < 8) return std::nullopt;
  const auto fills = [&](const Grid& grid) {
    return mask.count >= 4 && count >= least_density * grid.area() && grid.area() < size;
  };
  if (mask.shape.size() > 1) {
    const Grid grid = grid_of(mask, mask.shape.back());
    if (fills(grid) && count >= 0.85 * grid.area())
      return fmt::format("rows {} and columns {}", runs_text(grid.rows), runs_text(grid.columns));
  }
  if (auto runs = runs_of(mask)) return runs;
  Indices periods{2, 3, 4, 8, 16, 32, 64, 128, 256, 1024};
  if (mask.shape.size() > 1) periods.push_back(mask.shape.back());
  for (const std::int64_t period : periods) {
    if (4 * period > std::ssize(mask.marked)) continue;
    const Grid grid = grid_of(mask, period);
    if (fills(grid) && std::ssize(grid.columns) < period && grid.rows.size() >= 4)
      return fmt::format("places {} of every {}", runs_text(grid.columns), period);
  }
  return std::nullopt;
}

Numbers as_stack(const Tensor& tensor) {
  const Tensor dense = contiguous(tensor);
  const Shape& shape = tensor.shape();
  const std::int64_t entries = shape.empty() ? 1 : shape.back();
  const std::int64_t rows = shape.size() > 1 ? shape.end()[-2] : 1;
  return Numbers(Tensor::view(dense.data(), dense.format(), {tensor.size() / rows / entries, rows, entries},
                              {}, std::make_shared<Tensor>(dense)));
}

std::string misplacement_id(const Misplacement& found, const Place& extents, std::string shuffled) {
  if (found.kind == Misplacement::Kind::transposed) return "transposed";
  if (found.manner == IndexRule::Kind::shuffle) return shuffled;
  if (found.manner == IndexRule::Kind::stride || found.kind != Misplacement::Kind::entries)
    return "wrong-stride";
  // Neighbours that stand in for each other are the lanes of one vector; further ones lack an offset.
  constexpr std::int64_t widest_vector = 16;
  for (std::int64_t entry = std::max<std::int64_t>(extents.entry - 256, 0); entry < extents.entry; ++entry) {
    if (std::abs(found.source({0, 0, entry}, extents).entry - entry) >= widest_vector) return "wrong-stride";
  }
  return "permuted-operand";
}

}  // namespace lastbit::internal::diagnose::elementwise
