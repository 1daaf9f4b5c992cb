// Judging softmax, RMS norm and layer norm over the last axis. docs/norms.md says what is legal.
#pragma once

#include <optional>

#include "lastbit/generate.hpp"
#include "lastbit/hunt.hpp"
#include "lastbit/report.hpp"
#include "lastbit/tensor.hpp"

namespace lastbit {

struct CheckNormOptions {
  /// Default: that of `got`. Unsigned integers as wide as X's elements are bit patterns in X's format.
  std::optional<Format> out_format{};
  /// Call an output wrong only where the proven bound is broken, and skip the sharper, empirical tests.
  bool proven_only = false;
  /// Look for a known order of operations that gives the output.
  bool search = true;
  /// Look for the cause of a difference.
  bool diagnose = true;
  int threads = 0;  ///< 0: one for each processor.
};

// Each tensor is f16, bf16, f32 or f64. A weight or a bias has one element for each column of `x`.

/// Judges `got` as exp(x) over the sum of exp(x) in its row.
[[nodiscard]] Report check_softmax(const Tensor& x, const Tensor& got, const CheckNormOptions& options = {});

/// Judges `got` as x / sqrt(mean(x^2) + eps) * weight.
[[nodiscard]] Report check_rms_norm(const Tensor& x, const std::optional<Tensor>& weight, const Tensor& got,
                                    double eps, const CheckNormOptions& options = {});

/// Judges `got` as (x - mean) / sqrt(variance + eps) * weight + bias. The variance divides by n.
[[nodiscard]] Report check_layer_norm(const Tensor& x, const std::optional<Tensor>& weight,
                                      const std::optional<Tensor>& bias, const Tensor& got, double eps,
                                      const CheckNormOptions& options = {});

/// Rows that are hard for a softmax: masked, with a late maximum, or with large scores.
[[nodiscard]] Tensor generate_softmax(const Format& format, const Shape& shape,
                                      const GenerateOptions& options = {});

/// Rows that are hard for a norm: so small that eps shows, with a large mean, constant, or with outliers.
[[nodiscard]] Tensor generate_norm(const Format& format, const Shape& shape,
                                   const GenerateOptions& options = {});

/// Holds `function(x)` against `check_softmax`. Few kernels are exact, so set `hunt.accept` to plausible.
/// Extents: {rows, columns}, up to {12, 1100}.
[[nodiscard]] HuntResult hunt_softmax(const UnaryFunction& function, const Format& format,
                                      const HuntOptions& hunt = {.accept = Verdict::plausible});

/// The same for `function(x, weight)` and `check_rms_norm`.
[[nodiscard]] HuntResult hunt_rms_norm(const BinaryFunction& function, const Format& format, double eps,
                                       const HuntOptions& hunt = {.accept = Verdict::plausible});

/// The same for `function({x, weight, bias})` and `check_layer_norm`.
[[nodiscard]] HuntResult hunt_layer_norm(const TensorFunction& function, const Format& format, double eps,
                                         const HuntOptions& hunt = {.accept = Verdict::plausible});

}  // namespace lastbit
