// What the search and the diagnosis are asked about. docs/diagnosis.md describes both.
#pragma once

#include <optional>

#include "kernel/problem.hpp"

namespace lastbit::internal::diagnose {

/// What a convolution's problem was made from, so that it can be made again in another way.
struct ConvInputs {
  Tensor x{};
  Tensor w{};
  Convolution convolution{};
  GemmOptions options{};
};

struct CheckRequest {
  Problem problem{};
  Tensor got{};  ///< [batch,M,N], in the output format.
  Execution execution{};
  bool schedule_stated = false;
  bool instruction_stated = false;
  bool any_arch = false;  ///< The problem's unit is only the first that has its formats.
  std::optional<ConvInputs> conv{};
};

/// How many times it is worth solving the whole problem to settle a doubt: once, unless it is small.
[[nodiscard]] inline std::int64_t spare_runs(const Problem& problem) {
  const double products = static_cast<double>(problem.batch * problem.m * problem.n) * (problem.k + 64.0);
  return static_cast<std::int64_t>(std::clamp(0x1p31 / products, 1.0, 24.0));
}

}  // namespace lastbit::internal::diagnose
