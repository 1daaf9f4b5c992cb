// One operation on one element: the plain path, and so the specification.
#pragma once

#include <array>
#include <cstdint>

#include "lastbit/rounding.hpp"
#include "ops/operation.hpp"

namespace lastbit::internal {

/// Which NaN an operation returns.
enum class NanResult : std::uint8_t {
  canonical,  ///< nan_code(); abs and neg touch the sign alone.
  cuda,       ///< nan_code(), from abs and neg too. f64 passes on b, c or a.
  intel,      ///< As canonical, but the min or max of two NaNs is the second.
  x86,        ///< The first NaN operand, quieted, else the negative quiet NaN.
};

/// What a shift count at or beyond the width does.
enum class LongShift : std::uint8_t { refused, clamped, masked };

/// How `floordiv` and `floormod` of floats are computed. All but the first round each step.
enum class FloorFormula : std::uint8_t {
  exact,
  python,            ///< From fmod(a, b), as Python and NumPy do.
  torch,             ///< The same, but a zero remainder keeps the dividend's sign.
  quotient,          ///< floor(a / b), and a - b * that.
  fused_quotient,    ///< The same, with a fused multiply-add.
  integer_quotient,  ///< As `quotient`, but it passes through an integer, which has no -0.
  two_remainders,    ///< fmod(fmod(a, b) + b, b).
};

struct ElementRule {
  Operation operation{};
  Format format{};  ///< Of the operands, and of the result unless that is a truth value.
  Rounding round = Rounding::nearest_even;
  Overflow overflow = Overflow::nonfinite;
  bool ftz = false;
  bool sat = false;
  bool relu = false;
  NanResult nans = NanResult::canonical;
  LongShift long_shift = LongShift::refused;
  bool divide_by_reciprocal = false;
  FloorFormula floor_formula = FloorFormula::exact;
  bool truncates = false;  ///< A fault: a floor division rounds its quotient toward zero.
};

/// The operands of one element; those beyond the arity are 0. A shift count is a u64.
using ElementCodes = std::array<std::uint64_t, 3>;

// These two throw InputError where there is no result.
[[nodiscard]] std::uint64_t float_element(const ElementRule& rule, const ElementCodes& codes);
[[nodiscard]] std::uint64_t integer_element(const ElementRule& rule, const ElementCodes& codes);

/// The last step of a float operation, from its true value or one that rounds as it does.
[[nodiscard]] std::uint64_t rounded_result(const ElementRule& rule, const ElementCodes& codes, Number value);

/// The value of a float operand, flushed if the rule says so.
[[nodiscard]] Number operand_value(const ElementRule& rule, std::uint64_t code);

/// The result of a float operation before rounding and modifiers, with a sticky last bit. `muladd` counts as
/// fused. Not for comparisons.
[[nodiscard]] Number true_value(const ElementRule& rule, const ElementCodes& codes);

}  // namespace lastbit::internal
