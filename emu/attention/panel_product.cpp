#include "attention/panel_product.hpp"

#include <cfenv>

#include "support/integer.hpp"

namespace lastbit::internal::sdpa {

using tuned::tile_depth;
using tuned::tile_rows;

PanelProduct::PanelProduct(const Instruction& instruction, Path path)
    : instruction_(instruction), kernels_(path == Path::tuned ? tuned::best_kernels() : nullptr) {
  if (kernels_ != nullptr) runner_.emplace(instruction, *kernels_);
}

void PanelProduct::set_panel(std::size_t index, const Matrix& codes) {
  if (index >= panels_.size()) panels_.resize(index + 1);
  Panel& panel = panels_[index];
  panel.codes = codes;
  if (!runner_) return;
  panel.slices.resize(ceil_div(codes.rows, tile_depth));
  panel.memory.resize(panel.slices.size());
  for (std::int64_t k = 0, slice = 0; k < codes.rows; k += tile_depth, ++slice) {
    const std::int64_t depth = std::min<std::int64_t>(tile_depth, codes.rows - k);
    panel.slices[slice] = runner_->pack_panel(codes.window(k, 0, depth, codes.columns), panel.memory[slice]);
  }
}

void PanelProduct::chain_plainly(const Matrix& lines, const Panel& panel, const Lanes& sums) const {
  std::vector<std::uint64_t> codes(lines.rows * sums.width);
  std::transform(sums.values, sums.row(lines.rows), codes.begin(), word_of);
  plain_reducer(instruction_)({.a = lines, .b = panel.codes}, codes);
  std::ranges::transform(codes, sums.values, float_of);
}

void PanelProduct::chain(const Matrix& lines, std::span<const Lanes> sums) {
  if (!runner_) {
    for (std::size_t i = 0; i < sums.size(); ++i) {
      if (sums[i].values != nullptr) chain_plainly(lines, panels_[i], sums[i]);
    }
    return;
  }
  tuned::Tile tile;
  for (std::int64_t k = 0; k < lines.columns; k += tile_depth) {
    const std::int64_t depth = std::min<std::int64_t>(tile_depth, lines.columns - k);
    tile.last = runner_->padded(depth);
    for (std::int64_t row = 0; row < lines.rows; row += tile_rows) {
      tile.rows = static_cast<int>(std::min<std::int64_t>(tile_rows, lines.rows - row));
      tile.a = runner_->pack_rows(lines.window(row, k, tile.rows, depth), line_memory_);
      for (std::size_t i = 0; i < sums.size(); ++i) {
        if (sums[i].values == nullptr) continue;
        tile.b = panels_[i].slices[k / tile_depth];
        tile.accumulators = sums[i].row(row);
        runner_->run(tile, true);
      }
    }
  }
  std::fesetround(FE_TONEAREST);
}

}  // namespace lastbit::internal::sdpa
