// Which kernels compute a tile, for each rule.
#pragma once

#include <vector>

#include "kernel/tuned/kernels.hpp"
#include "kernel/tuned/scratch.hpp"

namespace lastbit::internal::tuned {

/// Owns scratch memory, so each thread makes its own. It leaves the rounding mode changed.
class TileRunner {
 public:
  TileRunner(const Instruction& instruction, const Kernels& kernels)
      : instruction_(instruction), kernels_(kernels), half_(instruction.accumulator() == formats::f16) {}

  /// How to decode an operand in this format.
  [[nodiscard]] Packed packing(const Format& format) const;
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
  void run_rule(const ExactSum& rule, const Tile& tile);
  void run_rule(const AdderTree& rule, const Tile& tile) const;
  void run_rule(const LateC& rule, const Tile& tile);
  void run_rule(const OnesComplement& rule, const Tile& tile);
  void run_rule(const FlooredGroups& rule, const Tile& tile);
  void run_rule(const IntegerSum& rule, const Tile& tile) const;

  void run_steps(Fused rule, bool interleaved, const Tile& tile);
  [[nodiscard]] Tile without_folded_scales(Tile tile);

  /// Runs `kernel`, and then the plain rule on each element that it cannot be trusted with: those that became
  /// NaN, and those with an operand out of range.
  template <typename Kernel>
  void run_and_repair(const Tile& tile, int rounding_mode, const Kernel& kernel);
  void repair(const Tile& tile, const float* before) const;

  Instruction instruction_;
  Kernels kernels_;
  bool half_;
  bool turned_ = false;
  Scratch<float> partial_sums_;
  Scratch<float> before_;
  Scratch<float> values_;
  Scratch<std::uint32_t> slacks_;
};

/// An accumulator as the kernels hold it: an f16 is widened, and an f32 or s32 keeps its bits.
[[nodiscard]] float held_accumulator(std::uint64_t code, bool half);
/// The reverse. A NaN keeps its payload.
[[nodiscard]] std::uint32_t accumulator_code(float held, bool half);

}  // namespace lastbit::internal::tuned
