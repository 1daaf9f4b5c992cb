#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "lastbit/rounding.hpp"
#include "unit/unit.hpp"

namespace lastbit::internal {

/// For a block-scaled unit: a scale for each block of k, from decode() in the unit's scale format.
/// Any that is missing is 1.
struct DotScales {
  std::span<const Number> a{};
  std::span<const Number> b{};
};

/// One place where a rule may lose bits.
struct TraceEvent {
  std::string_view what{};  ///< `product`, `accumulator`, `sum`, or a rule's own word, such as `group sum`.
  int k = -1;               ///< Of a product, or of a run's first: its position in the operands given.
  Number before{};
  Number after{};
  std::optional<int> grid{};  ///< Aligned to multiples of 2^grid; absent for a rounding to a format.
  std::string_view how{};     ///< `toward zero`, `down`, `to nearest`, and so on.
};

/// In the order of execution. A step whose result is not finite for want of finite terms notes nothing.
using Trace = std::vector<TraceEvent>;

/// c + sum of a[k] * b[k], as a chain of the instruction over ascending k; the last is padded with zeros.
/// The operands come from decode() in the unit's formats. `c` and the result are accumulator codes.
/// For a sparse unit `a` still has its zeros, and InputError is thrown if it has too few.
[[nodiscard]] std::uint64_t run_chain(const Instruction& instruction, std::span<const Number> a,
                                      std::span<const Number> b, std::uint64_t c,
                                      const DotScales& scales = {}, Trace* trace = nullptr);

/// The same, but for a sparse unit `a` has only the stored elements, and `b` those that they meet.
[[nodiscard]] std::uint64_t run_stored(const Instruction& instruction, std::span<const Number> a,
                                       std::span<const Number> b, std::uint64_t c,
                                       const DotScales& scales = {}, Trace* trace = nullptr);

}  // namespace lastbit::internal
