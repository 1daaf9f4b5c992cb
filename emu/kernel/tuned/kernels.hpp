// What the tuned reducer asks of one instruction set. docs/performance.md explains the method.
#pragma once

#include <cstdint>

#include "kernel/reducer.hpp"
#include "lastbit/rounding.hpp"
#include "tensor/matrix.hpp"
#include "unit/unit.hpp"

namespace lastbit::internal::tuned {

/// A tile is at most this many rows of A, by one panel of B, by this much of k.
inline constexpr int tile_rows = 32;
inline constexpr int tile_depth = 128;
/// The widest panel: four vectors of 16 floats.
inline constexpr int max_width = 64;
/// Not a power of two, so that the rows of a tile do not share cache sets.
inline constexpr int row_pitch = tile_depth + 16;

/// The narrow kernels take finite operands whose nominal exponent e is at most this. They see e as the
/// *slack* that it leaves, and a zero as slack 255, so that a saturating byte addition gives a product's
/// slack.
inline constexpr int max_operand_exponent = 48;

/// The most blocks of scales in a tile.
inline constexpr int max_blocks = tile_depth / 16;

/// How codes become values.
enum class Reading : std::uint8_t {
  exact,
  flushed,              ///< A subnormal is a zero of its sign.
  flushed_to_positive,  ///< It is +0, and so is -0.
  folded,               ///< Each is multiplied by its scale, a power of two.
  integer,
  centred_bit,  ///< -1/2 or 1/2.
};

/// An operand, decoded to f32, which holds every input format but f64 exactly.
struct Packed {
  Matrix codes{};
  float* values = nullptr;
  std::uint32_t* slacks = nullptr;
  const float* scales = nullptr;  ///< For A, [rows][max_blocks]; for B, [blocks][width]. Null without scales.
  int scale_block = 0;
  int min_exponent = 0;  ///< The nominal exponent of its subnormals.
  Reading reading = Reading::exact;
  bool in_range = false;
  bool faint = false;  ///< A value that is not zero has a nominal exponent below -max_operand_exponent.
};

struct Tile {
  /// [rows][row_pitch]. A word of slack holds its byte four times, ready to broadcast.
  Packed a{};
  /// Values are [depth][width]. Slacks are [depth][width/4]; byte q of word i is column i + q*width/4.
  Packed b{};
  int rows = 0;
  int first = 0;  ///< The range of k to sum, in whole instructions.
  int last = 0;
  float* accumulators = nullptr;  ///< [rows][width]
};

struct Step {
  Fused rule{};  ///< With the products that one step of this instruction really has.
  /// Steps come in twos: the products with k mod 4 below 2, then the others.
  bool interleaved = false;

  /// Its sums fit an f32, with room for a bias above them.
  [[nodiscard]] constexpr bool biased() const {
    return rule.aligned_bits <= 14 && (rule.step_products == 16 || rule.step_products == 32) && !interleaved;
  }

  /// The k of a step's product `i`, from the step's first.
  static constexpr int product(bool interleaved, int i) { return interleaved ? i / 2 * 4 + i % 2 : i; }

  /// The first k of step number `index`.
  [[nodiscard]] constexpr int start(int index) const {
    return interleaved ? index / 2 * 2 * rule.step_products + index % 2 * 2 : index * rule.step_products;
  }
};

struct Kernels {
  int width = 0;  ///< The columns in a panel.

  /// Both pad with zeros up to `depth`, and set `in_range` and `faint`.
  void (*pack_rows)(int depth, Packed& packed) = nullptr;
  void (*pack_panel)(int depth, Packed& packed) = nullptr;

  /// In 32-bit lanes. Returns false, having changed nothing, if the tile needs more range than those have.
  /// Needs the rounding mode down for a biased step, else toward zero.
  bool (*fused_narrow)(const Step& step, const Tile& tile) = nullptr;
  /// In 64-bit lanes, for any input. Needs the rounding mode toward zero.
  void (*fused_wide)(const Step& step, const Tile& tile) = nullptr;

  // These three need the rounding mode to nearest. `half` says that the accumulator is f16.
  void (*add_to)(float* accumulators, const float* addends, int count, bool half) = nullptr;
  void (*scalar_rule)(const Tile& tile, bool half) = nullptr;
  /// Adds the tile's accumulators to `totals` and clears them. The scales are those of this tile alone.
  void (*promote)(const ChainPromotion& promotion, const Tile& tile, float* totals) = nullptr;

  // For any input. The multiply-adds round as the mode says, fp4 needs toward zero, and the tree nearest.
  void (*fma_floats)(const float* a, const float* b, int rows, int depth, float* sums) = nullptr;
  /// Its panels are half as wide.
  void (*fma_doubles)(const double* a, const double* b, int rows, int depth, double* sums) = nullptr;
  void (*integer_sum)(const IntegerSum& rule, int step_products, const Tile& tile) = nullptr;
  void (*fp4_runs)(const Fused& rule, const Format& scale, const Tile& tile) = nullptr;
  void (*adder_tree)(int step_products, int instruction_k, const Tile& tile) = nullptr;

  // An element is right only if its operands are in range, and it is not NaN. The first needs the rounding
  // mode down, and the others to nearest.
  void (*exact_sum)(int step_products, const Tile& tile) = nullptr;
  void (*late_c)(const LateC& rule, const Tile& tile) = nullptr;
  void (*ones_complement)(const Tile& tile) = nullptr;
  void (*floored_groups)(const FlooredGroups& rule, const Tile& tile) = nullptr;
  bool (*has_nan)(const float* values, int count) = nullptr;
};

/// For the best instruction set that this processor has; null if it has no vectors that we can use.
[[nodiscard]] const Kernels* best_kernels();

}  // namespace lastbit::internal::tuned
