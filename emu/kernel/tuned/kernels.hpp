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

/// An operand, decoded to f32, which holds every input format exactly.
struct Packed {
  float* values = nullptr;
  std::uint32_t* slacks = nullptr;
  int min_exponent = 0;  ///< The nominal exponent of its subnormals.
  bool in_range = false;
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

  /// Both pad with zeros up to `depth`, and set `in_range`.
  void (*pack_rows)(const Matrix& a, int depth, Packed& packed) = nullptr;
  void (*pack_panel)(const Matrix& b, int depth, Packed& packed) = nullptr;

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
};

/// For the best instruction set that this processor has; null if it has no vectors that we can use.
[[nodiscard]] const Kernels* best_kernels();

}  // namespace lastbit::internal::tuned
