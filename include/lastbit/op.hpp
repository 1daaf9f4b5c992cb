// Elementwise operations. docs/operations.md lists their names and rules.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lastbit/path.hpp"
#include "lastbit/profile.hpp"
#include "lastbit/report.hpp"
#include "lastbit/rounding.hpp"
#include "lastbit/tensor.hpp"

namespace lastbit {

/// Whose rule brings operands to one format.
enum class Promotion : std::uint8_t { none, cpp, esimd, cntk, hipblaslt, torch };

/// `none`, `c++`, `esimd`, `cntk`, `hipblaslt` or `torch`.
[[nodiscard]] Promotion parse_promotion(std::string_view name);
[[nodiscard]] std::string_view to_string(Promotion rule);

struct OpOptions {
  Rounding round = Rounding::nearest_even;  ///< Any but stochastic.
  /// Default: what the profile or the promotion rule does, else `nonfinite` for floats and `wrap` for
  /// integers.
  std::optional<Overflow> overflow{};
  Profile like{};
  Promotion promote = Promotion::none;  ///< Without a rule, the operands must have one format.
  bool ftz = false;   ///< Subnormal operands and rounded results become zeros of their sign.
  bool sat = false;   ///< A float is clamped to [0, 1], NaN to 0; an integer to its range, and does not wrap.
  bool relu = false;  ///< A negative result, or -0, becomes +0.
  int threads = 0;    ///< 0: one for each processor that the process may use.
  Path path = Path::tuned;
  /// The GPU of an approximate instruction, such as `ex2.approx.ftz.f32`. No other operation takes one.
  std::string arch{};
};

/// Applies `add`, `fma`, `exp`, `shl` or another operation to operands whose shapes broadcast as in NumPy.
/// A float result is rounded once; a comparison gives 0 or 1 in u8. Throws InputError, naming the element,
/// where there is no result: an integer division by zero, or a NaN in a format that has none.
[[nodiscard]] Tensor op(std::string_view name, const std::vector<Tensor>& operands,
                        const OpOptions& options = {});

/// The same, into `d`, which has the result's shape and format and any strides. `d` may be an operand itself,
/// but must not overlap one in any other way. If an element has no result, `d` is left partly written.
void op_into(Tensor& d, std::string_view name, const std::vector<Tensor>& operands,
             const OpOptions& options = {});

struct CheckOpOptions {
  /// Judge an approximate function by a vendor's bound, in that vendor's measure: `cuda`, `cuda-fast`, `ptx`,
  /// `ptx-full`, `opencl`, `opencl-fast` or `opencl-half`. An output within it is `plausible`.
  std::string bound{};
};

/// Judges `got` as the result of `op(name, operands, options)`.
[[nodiscard]] Report check_op(std::string_view name, const std::vector<Tensor>& operands, const Tensor& got,
                              const OpOptions& options = {}, const CheckOpOptions& check = {});

}  // namespace lastbit
