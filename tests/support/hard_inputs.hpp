// Inputs that reach the corners of a unit. Random bits or normal values alone miss most of them.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "lastbit/lastbit.hpp"

namespace lastbit::test {

enum class Style : std::uint8_t {
  normal,
  any_bits,
  any_finite,
  wide,          // Exponents over a random range.
  cancelling,    // Each product is followed by its negative, or nearly.
  tiny,          // Subnormal operands and results.
  at_the_floor,  // A result on a rounding boundary, and one product near the grid that E0 sets.
  huge,          // Overflow, also between steps.
  largest_sums,  // One sign, one exponent, full significands.
  few_bits,      // Ties.
  sparse,
  rare_specials,
  positive,
};
inline constexpr int style_count = 13;

struct HardCase {
  UnitInfo unit{};
  int instruction_k = 0;
  Tensor a;
  Tensor b;
  GemmOptions options;
};

/// `shape` is one of the unit's own.
[[nodiscard]] HardCase hard_case(const UnitInfo& unit, const std::string& shape, Style style, std::int64_t m,
                                 std::int64_t n, std::int64_t k, std::uint64_t seed);

/// NVIDIA's matrix units for floats of 8 to 32 bits, without scales or sparsity.
[[nodiscard]] std::vector<UnitInfo> dense_nvidia_units();

/// Inside a property: any of those units, and any shape and style, with extents from 1 up to these.
[[nodiscard]] HardCase draw_hard_case(std::int64_t max_m, std::int64_t max_n, std::int64_t max_k);

/// The same for every unit, with each rule as likely as any other.
[[nodiscard]] HardCase draw_any_hard_case(std::int64_t max_m, std::int64_t max_n, std::int64_t max_k);

/// Every unit in every shape, until the test fails. The first with each rule, format and K gets every style,
/// and the others one each.
void for_each_unit_and_style(const std::function<void(const UnitInfo&, const std::string&, Style)>& visit);

}  // namespace lastbit::test
