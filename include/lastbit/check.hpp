// Judging a kernel's output. docs/verdicts.md derives the bounds.
#pragma once

#include "lastbit/cast.hpp"
#include "lastbit/conv.hpp"
#include "lastbit/gemm.hpp"
#include "lastbit/report.hpp"
#include "lastbit/tensor.hpp"

namespace lastbit {

struct CheckOptions {
  /// Call an output wrong only where the proven bound is broken, and skip the sharper, empirical tests.
  bool proven_only = false;
  /// Judge a seeded sample of at least this many elements, with the edges and every tile. 0: all.
  std::int64_t sample = 0;
  std::uint64_t seed = 1;  ///< Of the sample.
  /// If the output is not exact, try the legal choices that the options leave open.
  bool search = true;
  /// Look for the cause of a difference.
  bool diagnose = true;
  /// Multiplies the work that the diagnosis may do. A warning says when it runs out.
  std::int64_t effort = 1;
};

/// Judges `got` as the result of `gemm(a, b, options)`. Without an `out_format`, an output narrower than the
/// accumulator is taken to be the accumulator rounded to that format. With a window, `got` is the whole
/// result or the window alone.
[[nodiscard]] Report check_gemm(const Tensor& a, const Tensor& b, const Tensor& got,
                                const GemmOptions& options, const CheckOptions& check = {});

/// The same for `conv(x, w, convolution, options)`.
[[nodiscard]] Report check_conv(const Tensor& x, const Tensor& w, const Tensor& got,
                                const Convolution& convolution, const GemmOptions& options,
                                const CheckOptions& check = {});

/// Judges `got` as the result of `cast(input, to, options)`. If one change of mode, policy or profile gives
/// its bits, the reason names it. A stochastic cast without its random bits is at best `plausible`.
[[nodiscard]] Report check_cast(const Tensor& input, const Tensor& got, const Format& to,
                                const CastOptions& options = {});

/// Compares two tensors of one shape and format, float or integer. Unsigned integers that face another
/// format are its bit patterns. With no inputs to explain a difference, any is `wrong`.
[[nodiscard]] Report compare(const Tensor& got, const Tensor& want);

}  // namespace lastbit
