// Which kernels compute a tile, for each rule.
#pragma once

#include <vector>

#include "kernel/tuned/kernels.hpp"
#include "kernel/tuned/scratch.hpp"

namespace lastbit::internal::tuned {

constexpr Held held_as(const Format& accumulator) {
  return accumulator == formats::f16 ? Held::f16 : accumulator == formats::bf16 ? Held::bf16 : Held::f32;
}

/// Where a packed operand lives, until the next is packed there.
using PackedMemory = Scratch<std::byte>;

/// Owns scratch memory, so each thread makes its own. It leaves the rounding mode changed.
class TileRunner {
 public:
  TileRunner(const Instruction& instruction, const Kernels& kernels)
      : instruction_(instruction), kernels_(kernels), held_(held_as(instruction.accumulator())) {}

  /// `codes` is a tile's rows of A, or its panel of B. `scales` is as in Packed.
  [[nodiscard]] Packed pack_rows(const Matrix& codes, PackedMemory& memory,
                                 const float* scales = nullptr) const;
  [[nodiscard]] Packed pack_panel(const Matrix& codes, PackedMemory& memory,
                                  const float* scales = nullptr) const;
  /// The k to which a tile is padded.
  [[nodiscard]] int padded(std::int64_t depth) const;

  /// `turned` says that the tile's rows are columns of B.
  void run(const Tile& tile, bool turned);

 private:
  void run_rule(const Fused& rule, const Tile& tile);
  void run_rule(const ViaF16& rule, const Tile& tile);
  void run_rule(const Scalar& rule, const Tile& tile) const;
  void run_rule(const Fp4Runs& rule, const Tile& tile) const;
  void run_rule(const FmaChain& rule, const Tile& tile) const;
  void run_rule(const ExactSum& rule, const Tile& tile) const;
  void run_rule(const AdderTree& rule, const Tile& tile) const;
  void run_rule(const LateC& rule, const Tile& tile) const;
  void run_rule(const OnesComplement& rule, const Tile& tile) const;
  void run_rule(const FlooredGroups& rule, const Tile& tile) const;
  void run_rule(const IntegerSum& rule, const Tile& tile) const;

  void run_steps(Fused rule, bool interleaved, const Tile& tile);
  [[nodiscard]] Tile without_folded_scales(Tile tile);

  /// How to decode these codes, with room in `memory` for `count` values and `words` of slack.
  [[nodiscard]] Packed packing(const Matrix& codes, const float* scales, std::int64_t count,
                               std::int64_t words, PackedMemory& memory) const;

  Instruction instruction_;
  Kernels kernels_;
  Held held_;
  bool turned_ = false;
  Scratch<float> partial_sums_;
  PackedMemory unfolded_rows_;
  PackedMemory unfolded_panel_;
};

}  // namespace lastbit::internal::tuned
