// The operands of a block as the unit receives them: gathered, converted to tf32, and with their scales.
#pragma once

#include <span>
#include <vector>

#include "kernel/blocks.hpp"
#include "kernel/problem.hpp"
#include "kernel/reducer.hpp"

namespace lastbit::internal {

/// Owns scratch memory, so each thread makes its own. A result lasts until the next call of its function.
class Feed {
 public:
  explicit Feed(const Problem& problem) : problem_(problem) {}

  /// How many terms to read at once: a multiple of every instruction's K.
  [[nodiscard]] std::int64_t depth(std::span<const Span> terms) const;

  /// With 3xTF32 the chain has three instructions for each that the terms would fill.
  [[nodiscard]] Chain read(const Block& block, std::span<const Span> terms);

  /// The scales of these blocks of k: [rows,blocks] and [blocks,columns].
  [[nodiscard]] std::pair<Matrix, Matrix> read_scales(const Block& block, std::span<const Span> blocks);

 private:
  [[nodiscard]] Schedule::Tf32 conversion() const {
    return problem_.schedule.tf32.value_or(Schedule::Tf32::truncate);
  }
  [[nodiscard]] Matrix convert(const Matrix& lines, int small_turn, std::vector<std::uint32_t>& words) const;

  const Problem& problem_;
  OperandReader a_;
  OperandReader b_;
  OperandReader scale_a_;
  OperandReader scale_b_;
  std::vector<std::uint32_t> a_words_;
  std::vector<std::uint32_t> b_words_;
};

}  // namespace lastbit::internal
