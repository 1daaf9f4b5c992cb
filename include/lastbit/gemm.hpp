// Matrix products with the bits that a GPU gives.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "lastbit/path.hpp"
#include "lastbit/rounding.hpp"
#include "lastbit/tensor.hpp"

namespace lastbit {

/// Called on the caller's thread with the share of the work that is done. Throw from it to cancel.
using Progress = std::function<void(double)>;

struct GemmOptions {
  /// The GPU or its architecture: `h100`, `sm90`. Required.
  std::string arch{};
  /// A kind (`mma`), a kind and shape (`mma.m16n8k8`), or the PTX spelling. Default: what libraries use
  /// there.
  std::string instruction{};
  /// Default: the one that the instruction spells, else f32.
  std::optional<Format> acc_format{};
  /// Default: the accumulator's.
  std::optional<Format> out_format{};
  Rounding out_round = Rounding::nearest_even;
  Overflow out_overflow = Overflow::nonfinite;
  bool transpose_a = false;  ///< A is given as [K,M].
  bool transpose_b = false;  ///< B is given as [N,K].
  /// The accumulator's first value, [M,N] with an optional batch axis: the instruction's own C operand.
  std::optional<Tensor> acc_init{};
  int threads = 0;  ///< 0: one for each processor that the process may use.
  Path path = Path::tuned;
  Progress progress{};
};

/// A [M,K] times B [K,N], each with an optional leading batch axis; a single matrix serves a whole batch.
/// Each element is one chain of instructions over ascending k, the last padded with zeros.
[[nodiscard]] Tensor gemm(const Tensor& a, const Tensor& b, const GemmOptions& options);

/// The same, into `d`, which has the result's shape and any strides, and whose format is the output format.
/// `d` may be `acc_init` itself, but must not overlap the inputs in any other way.
void gemm_into(Tensor& d, const Tensor& a, const Tensor& b, const GemmOptions& options);

}  // namespace lastbit
