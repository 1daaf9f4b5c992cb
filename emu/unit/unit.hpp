// A matrix unit is a row of data. docs/arithmetic.md states each rule in words.
#pragma once

#include <algorithm>
#include <span>
#include <variant>

#include "lastbit/unit.hpp"

namespace lastbit::internal {

/// A tensor core: align the products and the accumulator to the largest, truncate each, add, round once.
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

using Arithmetic = std::variant<Fused, ViaF16, Scalar>;

/// The largest K of any instruction.
inline constexpr int max_instruction_k = 32;

struct Unit {
  UnitInfo info{};
  Arithmetic arithmetic{};
};

/// A unit in one of its shapes. M and N never affect a value.
struct Instruction {
  const Unit* unit = nullptr;
  int k = 0;

  [[nodiscard]] const Format& accumulator() const { return unit->info.accumulator; }

  /// How many products go into one rounded result.
  [[nodiscard]] int step_products() const {
    if (const auto* fused = std::get_if<Fused>(&unit->arithmetic)) return std::min(k, fused->step_products);
    return std::holds_alternative<ViaF16>(unit->arithmetic) ? k / 2 : k;
  }
};

/// Within an architecture, the instruction that its libraries use comes first.
[[nodiscard]] std::span<const Unit> unit_table();

}  // namespace lastbit::internal
