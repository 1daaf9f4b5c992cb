// All text in the picture is ours, or a spelling that has been parsed, so none needs escaping.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "report/layout.hpp"

namespace lastbit::internal {
namespace {

// In pixels.
constexpr int svg_margin = 20;
constexpr int svg_line = 20;
constexpr int svg_cell_height = 20;
constexpr int svg_label_width = 56;
constexpr int svg_glyph_width = 7;
constexpr int svg_wrap_width = 1100;

// A quad shares a hue, and its lanes go from light to dark. Each further 32 lanes move the hues on.
std::string lane_colour(int lane) {
  const int hue = (lane / 4 % 8 * 135 + lane / 32 * 67) % 360;
  const int depth = 45 + 27 * (lane % 4);
  std::array<int, 3> channels{};
  for (int i = 0; i < 3; ++i) {
    const int distance = std::abs((hue - 120 * i + 540) % 360 - 180);
    channels[i] = 255 - depth / 6 - depth * std::clamp(distance - 60, 0, 60) / 60;
  }
  return fmt::format("#{:02x}{:02x}{:02x}", channels[0], channels[1], channels[2]);
}

class LayoutPicture {
 public:
  explicit LayoutPicture(const LayoutView& view) : view_(&view) {}

  void add_line(const std::string& text, bool bold = false) {
    body_ += fmt::format(R"(<text x="{}" y="{}" font-size="13"{}>{}</text>)", svg_margin, top_ + 14,
                         bold ? R"( font-weight="bold")" : "", text);
    body_ += '\n';
    width_ = std::max(width_, svg_margin + 8 * static_cast<int>(text.size()));
    top_ += svg_line;
  }

  void add_gap() { top_ += svg_line / 2; }

  /// Its blocks stand side by side.
  void add_layout(const Layout& layout) {
    std::vector<LayoutGrid> grids;
    std::size_t longest = 0;
    for (int block = 0; block < layout.blocks; ++block) {
      const LayoutGrid& grid = grids.emplace_back(layout_grid(layout, block));
      longest = std::max(longest, grid.column_labels.back().size());
      for (const auto& row : grid.cells) {
        for (const LayoutGrid::Cell& cell : row) longest = std::max(longest, label_of(cell).size());
      }
    }
    const int cell_width = svg_glyph_width * static_cast<int>(longest) + 10;
    const int width = svg_label_width + cell_width * static_cast<int>(grids[0].column_labels.size());
    const int height = svg_cell_height * (static_cast<int>(grids[0].cells.size()) + 1) + svg_line / 2;
    const int in_a_row = std::max(svg_wrap_width / (width + svg_margin), 1);
    for (int block = 0; block < layout.blocks; ++block) {
      if (block > 0 && block % in_a_row == 0) top_ += height;
      const int left = svg_margin + block % in_a_row * (width + svg_margin);
      if (layout.blocks > 1) add_label(left + svg_label_width / 2, top_, fmt::format("#{}", block), "black");
      add_grid(layout, grids[block], left + svg_label_width, cell_width);
      width_ = std::max(width_, left + width);
    }
    top_ += height;
  }

  [[nodiscard]] std::string finish() const {
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
        R"(font-family="monospace" font-size="11">{2}<rect width="{0}" height="{1}" fill="white"/>{2})"
        "{3}</svg>\n",
        width_ + svg_margin, top_ + svg_margin, '\n', body_);
  }

 private:
  static std::string label_of(const LayoutGrid::Cell& cell) { return "L" + cell.lanes + ":" + cell.elements; }

  void add_label(int centre, int top, const std::string& text, std::string_view colour) {
    body_ += fmt::format(R"(<text x="{}" y="{}" text-anchor="middle" fill="{}">{}</text>)", centre, top + 14,
                         colour, text);
  }

  void add_grid(const Layout& layout, const LayoutGrid& grid, int left, int cell_width) {
    for (int j = 0; j < std::ssize(grid.column_labels); ++j) {
      add_label(left + j * cell_width + cell_width / 2, top_, grid.column_labels[j], "#555555");
    }
    for (int i = 0; i < std::ssize(grid.cells); ++i) {
      const int top = top_ + (i + 1) * svg_cell_height;
      add_label(left - svg_label_width / 2, top, grid.row_labels[i], "#555555");
      for (int j = 0; j < std::ssize(grid.cells[i]); ++j) {
        const LayoutGrid::Cell& cell = grid.cells[i][j];
        const Layout::Place& first = *cell.places.front();
        const bool selected = std::ranges::any_of(
            cell.places, [&](const Layout::Place* place) { return view_->selects(layout, *place); });
        body_ += fmt::format(R"(<g{}><title>{} is in {} of lane {}</title>)"
                             R"(<rect x="{}" y="{}" width="{}" height="{}" fill="{}" stroke="white"/>)",
                             selected ? "" : R"( opacity="0.25")", element_name(layout, first),
                             register_bits(layout, first), first.lane, left + j * cell_width, top, cell_width,
                             svg_cell_height, lane_colour(first.lane));
        add_label(left + j * cell_width + cell_width / 2, top, label_of(cell), "black");
        body_ += "</g>\n";
      }
    }
  }

  const LayoutView* view_;
  std::string body_;
  int width_ = 0;
  int top_ = svg_margin;
};

}  // namespace

std::string layout_svg(const LayoutView& view) {
  LayoutPicture picture(view);
  picture.add_line(fmt::format("{} on {}", view.instruction, view.arch), true);
  picture.add_line("L7:2-3 stands for lane 7, elements 2 to 3 of its fragment.");
  for (const Layout& layout : view.layouts) {
    picture.add_gap();
    picture.add_line(layout_heading(layout), true);
    picture.add_layout(layout);
  }
  for (const std::string& line : layout_sources(view)) picture.add_line(line);
  return picture.finish();
}

}  // namespace lastbit::internal
