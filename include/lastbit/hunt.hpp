// Searching for inputs on which a function disagrees with the model, and shrinking them. See docs/testing.md.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lastbit/cast.hpp"
#include "lastbit/conv.hpp"
#include "lastbit/gemm.hpp"
#include "lastbit/generate.hpp"
#include "lastbit/op.hpp"
#include "lastbit/probe.hpp"
#include "lastbit/report.hpp"

namespace lastbit {

struct HuntOptions {
  std::uint64_t seed = 0;
  int trials = 200;
  std::vector<Pattern> patterns{};  ///< Taken in turn. Default: all.
  /// `exact`: any bit that differs from the model's, under the stated options, is a disagreement.
  /// `plausible`: only an output that a check calls wrong is one.
  Verdict accept = Verdict::exact;
  /// The largest extents to try. Each function names its extents and their defaults.
  Shape largest{};
  /// Every extent is a multiple of these, for a kernel of whole tiles. Equal to `largest`, it fixes the
  /// shape.
  Shape multiple{};
  int shrink_calls = 5000;  ///< How often shrinking and probing may call the function.
  bool probe = true;        ///< Whether a product that fails is then probed.
};

struct Counterexample {
  std::vector<Tensor> inputs{};  ///< The function's arguments, shrunk.
  Tensor got{};
  Report report{};  ///< The check of `got`.
  /// The most elements that are not +0 in any one input, scales aside. No sum has more nonzero terms.
  std::int64_t terms = 0;
  Pattern pattern = Pattern::mixed;  ///< Of the inputs before they shrank.
};

struct HuntResult {
  int trials = 0;
  std::int64_t calls = 0;  ///< Of the function, shrinking and probing included.
  std::optional<Counterexample> counterexample{};
  /// What the function sums for each output, if a product failed.
  std::optional<ProbeResult> probe{};
  std::string not_probed{};  ///< Why not, if it could not be probed.
};

// Each function gets row-major tensors of its own, on the caller's thread. What it throws ends the hunt,
// but a std::exception during probing ends only the probing.
using UnaryFunction = std::function<Tensor(const Tensor&)>;
using BinaryFunction = std::function<Tensor(const Tensor&, const Tensor&)>;
using TensorFunction = std::function<Tensor(const std::vector<Tensor>&)>;

/// Holds `function(a, b)` against `gemm(a, b, options)`. Without an `out_format`, that of its result counts.
/// Extents: {M, N, K}, up to {40, 40, 520}.
[[nodiscard]] HuntResult hunt_gemm(const BinaryFunction& function, const Format& a, const Format& b,
                                   const GemmOptions& options, const HuntOptions& hunt = {});

/// The same for `function({a, b, scale_a, scale_b})`, with a scale in the format `scale` for each `block`
/// terms. K is a multiple of `block`.
[[nodiscard]] HuntResult hunt_scaled_gemm(const TensorFunction& function, const Format& a, const Format& b,
                                          const Format& scale, std::int64_t block, const GemmOptions& options,
                                          const HuntOptions& hunt = {});

/// Holds `function(x, w)` against `conv(x, w, convolution, options)`. Extents: {N, C, K, H, W, R, S} of the
/// forward pass, up to {2, 40, 10, 9, 9, 3, 3}, with C and K for one group. Five or nine make it 1-D or 3-D.
[[nodiscard]] HuntResult hunt_conv(const BinaryFunction& function, const Format& x, const Format& w,
                                   const Convolution& convolution, const GemmOptions& options,
                                   const HuntOptions& hunt = {});

/// Holds `function(operands)` against `op(name, operands, options)`, wherever that has a result. A
/// `check.bound` needs `accept = plausible`. Extents: {elements}, up to {1024}.
[[nodiscard]] HuntResult hunt_op(const TensorFunction& function, std::string_view name, const Format& format,
                                 const OpOptions& options = {}, const HuntOptions& hunt = {},
                                 const CheckOpOptions& check = {});

/// Holds `function(x)` against `cast(x, to, options)`, likewise.
[[nodiscard]] HuntResult hunt_cast(const UnaryFunction& function, const Format& from, const Format& to,
                                   const CastOptions& options = {}, const HuntOptions& hunt = {});

/// The elements that are left of the inputs, what probing showed, and the report.
[[nodiscard]] std::string to_text(const HuntResult& result);

}  // namespace lastbit
