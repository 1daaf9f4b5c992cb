// The table of elementwise operations.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "exact/function.hpp"

namespace lastbit::sfu {
struct Instruction;
}

namespace lastbit::internal {

// clang-format off
enum class Opcode : std::uint8_t {
  add, sub, mul, div, rem, remainder, floordiv, floormod, fma, muladd, sqrt, rcp,
  min, max, min_nan, max_nan, abs, neg, floor, ceil, trunc, roundeven,
  mulhi, bit_and, bit_or, bit_xor, bit_not, shl, shr, addc, carry, subb, borrow, clz, ctz, popc, brev,
  compare, function, approximation,
};
// clang-format on

enum class Takes : std::uint8_t { floats, integers, both };

struct Operation {
  std::string_view name{};
  Opcode code = Opcode::add;
  int arity = 0;
  Takes takes = Takes::floats;
  unsigned true_when = 0;                  ///< For a comparison: one bit for each outcome.
  const RealFunction* function = nullptr;  ///< For a function.
  /// For an approximation. An intrinsic has several rows, of which plan_op() chooses one.
  const sfu::Instruction* instruction = nullptr;

  [[nodiscard]] bool is_shift() const { return code == Opcode::shl || code == Opcode::shr; }
  [[nodiscard]] bool is_floor_division() const {
    return code == Opcode::floordiv || code == Opcode::floormod;
  }
  [[nodiscard]] Format result_format(const Format& operands) const {
    return code == Opcode::compare ? formats::u8 : operands;
  }
  [[nodiscard]] bool holds_for(std::partial_ordering outcome) const;
  /// The format of its operands, if its name says which.
  [[nodiscard]] std::optional<Format> named_format() const;
};

/// In any letter case. Throws InputError for an unknown name.
[[nodiscard]] Operation find_operation(std::string_view name);

[[nodiscard]] Operation operation_of(const sfu::Instruction& instruction);

void require_arity(const Operation& operation, std::size_t given);

/// Without the approximations, which this text describes.
[[nodiscard]] std::vector<std::string> operation_names();
inline constexpr std::string_view approximation_names =
    "an approximate instruction such as ex2.approx.ftz.f32, or a CUDA intrinsic such as __expf";

}  // namespace lastbit::internal
