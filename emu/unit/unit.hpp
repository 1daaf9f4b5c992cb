// A matrix unit is a row of data. docs/arithmetic.md states each rule in words.
#pragma once

#include <algorithm>
#include <span>
#include <variant>

#include "lastbit/rounding.hpp"
#include "lastbit/unit.hpp"

namespace lastbit::internal {

/// A tensor core: align the products and the accumulator to the largest, truncate each, add, round once.
/// With block scales this is MX: the scales' exponents join those of the products.
struct Fused {
  int step_products = 0;   ///< L
  int aligned_bits = 0;    ///< F: the fraction bits kept below the largest nominal exponent.
  int floor_exponent = 0;  ///< E0: the least exponent that a step aligns to.
  int result_bits = 0;     ///< P: the fraction bits of a step's result.
  bool nearest = false;    ///< The result is rounded to nearest even, not toward zero.
};

/// fp8 `mma.sync` on sm90 and sm100, which ptxas turns into conversions to f16, two f16 instructions from
/// zero and an ordinary addition of C. To recheck: build it and read `cuobjdump -sass`.
struct ViaF16 {
  Fused half{};
};

/// f16 `mma.m8n8k4` from sm80 on, which ptxas turns into ordinary f32 arithmetic.
struct Scalar {};

/// MXFP4 and NVFP4 at K = 64: each run of products is summed exactly and scaled, and the runs are fused.
struct Fp4Runs {
  static constexpr int run = 16;
  Fused fused{};
};

/// A chain of IEEE fused multiply-adds.
struct FmaChain {
  static constexpr int step_products = 1;
  Rounding rounding = Rounding::nearest_even;
  bool all_ones_nan = false;  ///< As NVIDIA's f32 arithmetic writes. Otherwise its NaN is not known.
};

/// CDNA1: a step is summed exactly and rounded once.
struct ExactSum {
  int step_products = 0;
};

/// CDNA2: a balanced tree of f32 additions that flush subnormals, and then c.
struct AdderTree {
  int step_products = 0;
};

/// CDNA3: the products are aligned among themselves, and c joins their sum.
struct LateC {
  int step_products = 0;
  int groups = 1;  ///< With two, the even and the odd k are aligned apart at first.
};

/// RDNA3: a term whose sign is not c's is added in ones' complement.
struct OnesComplement {
  static constexpr int step_products = 2;
};

/// RDNA4: products are aligned in groups, and the groups with c, always rounding down.
struct FlooredGroups {
  int step_products = 0;
  int group_products = 0;
  /// The four steps run in the order 0, 2, 1, 3, as when a kernel gives each lane eight consecutive k.
  bool swaps_middle_steps = false;
  bool one_nan = false;  ///< An invalid operation gives the NaN that a NaN factor does.
};

/// Exact, into s32.
struct IntegerSum {
  bool saturates = false;     ///< Each step clamps its result; otherwise it wraps.
  bool exclusive_or = false;  ///< For b1: a term is a XOR b, not a * b.
  int longest_step = 0;       ///< In stored products. 0 sets no limit.
  bool in_halves = false;     ///< An instruction is two steps, whatever its K.

  /// The products in a step of an instruction that stores this many.
  [[nodiscard]] constexpr int step_of(int stored) const {
    if (in_halves) return stored / 2;
    return longest_step == 0 ? stored : std::min(stored, longest_step);
  }
};

using Arithmetic = std::variant<Fused, ViaF16, Scalar, Fp4Runs, FmaChain, ExactSum, AdderTree, LateC,
                                OnesComplement, FlooredGroups, IntegerSum>;

/// The largest K of any instruction, which every other divides.
inline constexpr int max_instruction_k = 256;
/// The largest L of a Fused rule.
inline constexpr int max_fused_products = 32;

struct Unit {
  UnitInfo info{};
  Arithmetic arithmetic{};
};

/// A unit in one of its shapes. M and N never affect a value.
struct Instruction {
  const Unit* unit = nullptr;
  int k = 0;  ///< As the shape spells it: a sparse instruction stores half as many.

  [[nodiscard]] const Format& accumulator() const { return unit->info.accumulator; }
  [[nodiscard]] bool is_sparse() const { return unit->info.sparse_group != 0; }
  [[nodiscard]] bool is_scaled() const { return unit->info.scale_block != 0; }

  /// How many of `count` consecutive k it multiplies.
  [[nodiscard]] int stored(int count) const { return is_sparse() ? count / 2 : count; }

  /// How many k go into one rounded or clamped result.
  [[nodiscard]] int step_products() const;

  /// Another order of k must keep aligned runs of this many together: a scale's block, a sparse group, or 1.
  [[nodiscard]] int granule() const { return std::max({1, unit->info.scale_block, unit->info.sparse_group}); }

  /// If not, no source says which NaN the unit writes, and any NaN stands for ours.
  [[nodiscard]] bool nan_is_known() const;
};

/// Within an architecture, the instruction that its libraries use comes first.
[[nodiscard]] std::span<const Unit> unit_table();

}  // namespace lastbit::internal
