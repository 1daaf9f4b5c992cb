// Each block of a quantiser's output, held against its stored scale, the right one, and the one that its
// elements show.
#pragma once

#include <array>

#include "diagnose/elementwise/finding.hpp"
#include "diagnose/quantizer_bounds.hpp"

namespace lastbit::internal::diagnose::elementwise {

struct BlockFacts {
  std::int64_t elements = 0;
  // How many are not the nearest under the stored scale and zero point, and under the right ones.
  std::int64_t stored_misses = 0;
  std::int64_t right_misses = 0;
  /// Every element is the nearest under any scale from `least` to `most`. They cross if there is none.
  double least = 0;
  double most = HUGE_VAL;
  bool has_wrong_scale = false;
  bool has_no_scale = false;  ///< Its bits are all zeros, or it is a NaN.

  [[nodiscard]] bool has_one_scale() const { return least <= most; }
  [[nodiscard]] bool shows_its_scale() const { return has_one_scale() && most < 1.5 * least; }
  [[nodiscard]] double solved_scale() const { return std::sqrt(least * most); }
};

class QuantizerBlocks {
 public:
  QuantizerBlocks(const QuantizerInput& of, const QuantizerOutput& output, QuantizerOutput golden,
                  const QuantizerBounds& bounds);

  /// The input over a block's scale, plus its zero point.
  [[nodiscard]] double scaled(std::int64_t index, const QuantizerOutput& basis, std::int64_t block) const;
  /// Whether the output's element is what some legal order of operations makes of that.
  [[nodiscard]] bool is_nearest(std::int64_t index, const QuantizerOutput& basis, std::int64_t block) const;
  [[nodiscard]] double element(std::int64_t index) const { return cells_[got.elements[index]].value; }
  /// What one unit of an element is worth under this scale.
  [[nodiscard]] double worth(double scale) const { return scale * unit_; }
  /// The width of the values that round to an element; infinite at the ends of the range.
  [[nodiscard]] double cell_width(std::int64_t index) const;
  [[nodiscard]] ElementMask mask_of(const std::function<bool(const BlockFacts&)>& holds) const;
  /// For tensors that lie as the input's blocks do.
  [[nodiscard]] IndexNames names(std::string_view along) const;

  const QuantizerInput& input;
  const QuantizerOutput& got;
  /// That of the legal rule which agrees best with the scales or with the elements.
  QuantizerOutput right;
  std::vector<BlockFacts> facts;

 private:
  struct Cell {
    double value = NAN;
    double low = NAN;
    double high = NAN;
  };

  void make_cells();
  void choose_right();
  void measure(double scale_slack);
  void narrow_scale(BlockFacts& block, std::int64_t index, double zero) const;

  std::array<Cell, 256> cells_{};
  double unit_;
  double slack_ = 0;
};

/// Whether a legal recipe gives every bit.
[[nodiscard]] bool is_legal_output(const QuantizerInput& input, const QuantizerOutput& output);

/// The rule or the table under which nearly all of the measurements are numbers of `want`.
[[nodiscard]] std::optional<Misplacement> locate_measured(const Numbers& want,
                                                          const std::vector<Measurement>& measurements,
                                                          const IndexNames& names, Budget& budget);

// What the scales show. `followed` says that the elements were made with the stored ones.

/// Only blocks of zeros, or of values that are not finite, tiny or huge, are wrong.
[[nodiscard]] Findings read_special_blocks(const QuantizerBlocks& blocks);
[[nodiscard]] Finding read_stored_scales(const QuantizerBlocks& blocks, bool followed, bool swizzled,
                                         Budget& budget);
/// The elements were made with other scales than either the stored or the right ones.
[[nodiscard]] Findings read_solved_scales(const QuantizerBlocks& blocks, Budget& budget);

}  // namespace lastbit::internal::diagnose::elementwise
