// What the tuned reducer asks of one instruction set. docs/tuned-path.md explains the method.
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

/// The lanes in which the biased kernel sums, if it serves the unit.
enum class Biased : std::uint8_t { no, in_f32, in_f64 };

/// An operand, decoded to f32, which holds every input format but f64 exactly.
struct Packed {
  Matrix codes{};
  float* values = nullptr;
  std::uint32_t* slacks = nullptr;
  void* factors = nullptr;  ///< With `signs`, what the biased kernel reads. See factors.inc.
  std::uint32_t* signs = nullptr;
  const float* scales = nullptr;  ///< For A, [rows][max_blocks]; for B, [blocks][width]. Null without scales.
  int scale_block = 0;
  int min_exponent = 0;  ///< The nominal exponent of its subnormals.
  Reading reading = Reading::exact;
  Biased biased = Biased::no;
  int least = 0;  ///< These two are the extreme nominal exponents of the values that are finite and not zero.
  int largest = 0;
  bool finite = true;

  /// The narrow kernels take it. Below that range a value may be subnormal in f32, which is slow, or have
  /// lost bits to its scale.
  [[nodiscard]] bool in_range() const { return least > -126 && largest <= max_operand_exponent; }
};

/// The format of the accumulators. The kernels hold each as an f32.
enum class Held : std::uint8_t { f32, f16, bf16 };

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

  /// For a sparse instruction, the size of its groups, and whether its sparse operand is the tile's B.
  int sparse_group = 0;
  bool turned = false;

  /// The k of a step's product `i`, from the step's first.
  static constexpr int product(bool interleaved, int i) { return interleaved ? i / 2 * 4 + i % 2 : i; }

  /// The first k of step number `index`.
  [[nodiscard]] constexpr int start(int index) const {
    return interleaved ? index / 2 * 2 * rule.step_products + index % 2 * 2 : index * rule.step_products;
  }
};

struct Kernels {
  int width = 0;  ///< The columns in a panel.

  /// Both pad with zeros up to `depth`, and set `least`, `largest` and `finite`.
  void (*pack_rows)(int depth, Packed& packed) = nullptr;
  void (*pack_panel)(int depth, Packed& packed) = nullptr;

  // A narrow kernel returns false, having changed nothing, if the tile needs more range than it has. The wide
  // one takes any input. Wide kernels round to nearest, and so does late_c_narrow.
  /// These two need the rounding mode toward zero.
  bool (*fused_narrow)(const Step& step, const Tile& tile) = nullptr;
  void (*fused_wide)(const Step& step, const Tile& tile) = nullptr;
  /// Needs the rounding mode down.
  bool (*exact_sum_narrow)(int step_products, const Tile& tile) = nullptr;
  void (*exact_sum_wide)(int step_products, const Tile& tile) = nullptr;
  bool (*late_c_narrow)(const LateC& rule, const Tile& tile) = nullptr;
  void (*late_c_wide)(const LateC& rule, const Tile& tile) = nullptr;
  /// The narrow ones of these need the rounding mode toward zero for f16, else to nearest.
  bool (*ones_complement_narrow)(Held held, const Tile& tile) = nullptr;
  void (*ones_complement_wide)(Held held, const Tile& tile) = nullptr;
  bool (*floored_groups_narrow)(const FlooredGroups& rule, Held held, const Tile& tile) = nullptr;
  void (*floored_groups_wide)(const FlooredGroups& rule, Held held, const Tile& tile) = nullptr;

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
};

/// For the best instruction set that this processor has; null if it has no vectors that we can use.
[[nodiscard]] const Kernels* best_kernels();

}  // namespace lastbit::internal::tuned
