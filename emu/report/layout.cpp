#include "report/layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "report/table.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

using PlaceList = std::vector<const Layout::Place*>;
using PlaceMatrix = std::vector<std::vector<PlaceList>>;

std::string index_range(int first, int count) {
  return count == 1 ? std::to_string(first) : fmt::format("{}-{}", first, first + count - 1);
}

// `0-3`, or `0,16`.
std::string listed_values(const PlaceList& places, int Layout::Place::* field) {
  std::vector<int> values;
  for (const Layout::Place* place : places) values.push_back(place->*field);
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  const auto count = static_cast<int>(values.size());
  if (values.back() - values.front() == count - 1) return index_range(values.front(), count);
  std::vector<std::string> parts;
  parts.reserve(values.size());
  for (const int value : values) parts.push_back(std::to_string(value));
  return join(parts, ",");
}

// The scales' columns count blocks already.
int columns_of_place(const Layout& layout) { return layout.operand.starts_with("SF") ? 1 : layout.span; }

PlaceMatrix flipped_places(const PlaceMatrix& matrix) {
  PlaceMatrix flipped(matrix.front().size());
  for (const auto& row : matrix) {
    for (std::size_t column = 0; column < row.size(); ++column) flipped[column].push_back(row[column]);
  }
  return flipped;
}

// Joins pairs of columns for as long as each pair is a run of elements in one lane. Returns by what factor.
int join_columns(PlaceMatrix& matrix) {
  for (int factor = 1;; factor *= 2) {
    PlaceMatrix joined;
    for (const auto& row : matrix) {
      if (row.size() % 2 != 0) return factor;
      joined.emplace_back();
      for (std::size_t column = 0; column < row.size(); column += 2) {
        const PlaceList& right = row[column + 1];
        PlaceList both = row[column];
        if (both.front()->lane != right.front()->lane || both.back()->element + 1 != right.front()->element) {
          return factor;
        }
        both.insert(both.end(), right.begin(), right.end());
        joined.back().push_back(std::move(both));
      }
    }
    matrix = std::move(joined);
  }
}

std::string grid_text(const LayoutGrid& grid) {
  std::vector<Row> rows{{""}};
  rows[0].insert(rows[0].end(), grid.column_labels.begin(), grid.column_labels.end());
  for (std::size_t i = 0; i < grid.cells.size(); ++i) {
    rows.push_back({grid.row_labels[i]});
    for (const LayoutGrid::Cell& cell : grid.cells[i])
      rows.back().push_back("L" + cell.lanes + ":" + cell.elements);
  }
  return table_text(rows, std::string(rows[0].size(), 'r'));
}

std::string answer_text(const LayoutView& view, const Layout& layout) {
  std::vector<Row> rows;
  for (const Layout::Place& place : layout.places) {
    if (!view.selects(layout, place)) continue;
    Row& row = rows.emplace_back(Row{element_name(layout, place)});
    if (layout.blocks > 1)
      row.push_back(fmt::format("{} {}", view.of_move ? "matrix" : "block", place.block));
    row.insert(row.end(), {fmt::format("lane {}", place.lane), fmt::format("element {}", place.element),
                           register_bits(layout, place)});
  }
  return rows.empty() ? fmt::format("Lane {} holds none of it.\n", *view.lane) : table_text(rows);
}

}  // namespace

bool LayoutView::selects(const Layout& layout, const Layout::Place& place) const {
  const int width = columns_of_place(layout);
  return (!lane || place.lane == *lane) &&
         (!at || (place.row == at->first && place.column / width == at->second / width));
}

LayoutGrid layout_grid(const Layout& layout, int block) {
  const int width = columns_of_place(layout);
  PlaceMatrix matrix(layout.rows, std::vector<PlaceList>(layout.columns / width));
  for (const Layout::Place& place : layout.places) {
    if (place.block == block) matrix[place.row][place.column / width].push_back(&place);
  }
  const int across = width * join_columns(matrix);
  matrix = flipped_places(matrix);
  // Joined both ways, a cell would not show the order of its elements.
  const int down = across == 1 ? join_columns(matrix) : 1;
  LayoutGrid grid;
  for (int row = 0; row < layout.rows; row += down) grid.row_labels.push_back(index_range(row, down));
  for (int column = 0; column < layout.columns; column += across) {
    grid.column_labels.push_back(index_range(column, across));
  }
  for (const auto& row : flipped_places(matrix)) {
    grid.cells.emplace_back();
    for (const PlaceList& places : row) {
      grid.cells.back().push_back({places, listed_values(places, &Layout::Place::lane),
                                   listed_values(places, &Layout::Place::element)});
    }
  }
  return grid;
}

std::string layout_heading(const Layout& layout) {
  const bool in_grfs =
      std::ranges::any_of(layout.places, [](const Layout::Place& place) { return place.bit >= 32; });
  return fmt::format("{}, {} x {}{}: a lane has {} of {}, in {}", layout.operand, layout.rows, layout.columns,
                     layout.blocks == 1 ? "" : fmt::format(", {} times", layout.blocks),
                     counted(layout.places.back().element + 1, "element"), counted(layout.bits, "bit"),
                     counted(layout.registers, in_grfs ? "shared 512-bit register" : "register"));
}

std::string element_name(const Layout& layout, const Layout::Place& place) {
  return fmt::format("{}[{},{}]", layout.operand, place.row,
                     index_range(place.column, columns_of_place(layout)));
}

std::string register_bits(const Layout& layout, const Layout::Place& place) {
  if (layout.bits == 64) return "registers " + index_range(place.reg, 2);
  if (layout.bits == 1) return fmt::format("register {}, bit {}", place.reg, place.bit);
  return fmt::format("register {}, bits {}:{}", place.reg, place.bit + layout.bits - 1, place.bit);
}

std::vector<std::string> layout_sources(const LayoutView& view) {
  std::map<std::string, std::vector<std::string>> operands;
  for (const Layout& layout : view.layouts) {
    operands[fmt::format("{}: {}", to_string(layout.evidence.level), layout.evidence.source)].push_back(
        layout.operand);
  }
  std::vector<std::string> lines;
  lines.reserve(operands.size());
  for (const auto& [source, names] : operands)
    lines.push_back(fmt::format("The layout of {} is {}.", join(names), source));
  return lines;
}

std::string layout_text(const LayoutView& view) {
  std::string text =
      fmt::format("{} on {}, {} lanes\n", view.instruction, view.arch, view.layouts.front().lanes);
  if (!view.is_question()) text += "L7:2-3 stands for lane 7, elements 2 to 3 of its fragment.\n";
  for (const Layout& layout : view.layouts) {
    text += "\n" + layout_heading(layout) + "\n";
    if (view.is_question()) text += answer_text(view, layout);
    for (int block = 0; block < layout.blocks && !view.is_question(); ++block) {
      if (layout.blocks > 1) text += fmt::format("{} {}\n", view.of_move ? "matrix" : "block", block);
      text += grid_text(layout_grid(layout, block));
    }
  }
  return text + "\n" + join(layout_sources(view), "\n") + "\n";
}

std::string layout_csv(const LayoutView& view) {
  std::string text = view.of_move ? "instruction,lane,elem,reg,bit,matrix,row,col,address_lane\n"
                                  : "layout,lane,elem,reg,bit,bits,block,row,col\n";
  const bool has_addresses = !lowercase(view.instruction).starts_with("movmatrix");
  for (const Layout& layout : view.layouts) {
    for (const Layout::Place& place : layout.places) {
      if (!view.selects(layout, place)) continue;
      text += fmt::format("{},{},{},{},{},", view.of_move ? view.instruction : layout.operand, place.lane,
                          place.element, place.reg, place.bit);
      text += view.of_move ? fmt::format("{},{},{},{}\n", place.block, place.row, place.column,
                                         has_addresses ? std::to_string(8 * place.block + place.row) : "")
                           : fmt::format("{},{},{},{}\n", layout.bits, place.block, place.row, place.column);
    }
  }
  return text;
}

}  // namespace lastbit::internal
