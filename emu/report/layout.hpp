// Fragment layouts as text, CSV and SVG.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lastbit/warp.hpp"

namespace lastbit::internal {

struct LayoutView {
  std::string arch{};
  std::string instruction{};
  std::vector<Layout> layouts{};
  bool of_move = false;  ///< Its blocks are the matrices of an `ldmatrix` or its kin.

  // The questions.
  std::optional<int> lane{};
  std::optional<std::pair<int, int>> at{};

  [[nodiscard]] bool is_question() const { return lane || at; }
  [[nodiscard]] bool selects(const Layout& layout, const Layout::Place& place) const;
};

/// A grid for each operand, or the answer to a question.
[[nodiscard]] std::string layout_text(const LayoutView& view);
[[nodiscard]] std::string layout_csv(const LayoutView& view);
/// Whatever a question does not select is faded.
[[nodiscard]] std::string layout_svg(const LayoutView& view);

/// One block of a layout, with neighbours joined where a lane holds them one after another.
struct LayoutGrid {
  struct Cell {
    std::vector<const Layout::Place*> places{};
    std::string lanes{};
    std::string elements{};
  };

  std::vector<std::string> row_labels{};
  std::vector<std::string> column_labels{};
  std::vector<std::vector<Cell>> cells{};
};

/// It refers to the layout's places.
[[nodiscard]] LayoutGrid layout_grid(const Layout& layout, int block);
/// `A, 16 x 16: a lane has 8 elements of 16 bits, in 4 registers`.
[[nodiscard]] std::string layout_heading(const Layout& layout);
/// `A[3,5]`, or `A[3,4-7]` for a sparse group.
[[nodiscard]] std::string element_name(const Layout& layout, const Layout::Place& place);
/// `register 1, bits 31:16`.
[[nodiscard]] std::string register_bits(const Layout& layout, const Layout::Place& place);
/// The evidence of each operand, or of all at once if they share it.
[[nodiscard]] std::vector<std::string> layout_sources(const LayoutView& view);

}  // namespace lastbit::internal
