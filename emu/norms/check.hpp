// The checks, the explanation and the options, for callers that learn the operation at run time.
#pragma once

#include "lastbit/norms.hpp"
#include "norms/problem.hpp"
#include "options/option.hpp"

namespace lastbit::norms {

[[nodiscard]] Report check(const Call& call, const Tensor& got, const CheckNormOptions& options);

[[nodiscard]] internal::Options options_of(CheckNormOptions& options);

struct Explanation {
  Shape at{};
  Format format{};
  std::uint64_t bits = 0;  ///< Correctly rounded.
  double true_value = 0;
  std::string text{};
};

/// `at` is an element or, without its last index, a row. A row is explained by its largest result, or by its
/// worst one if `got` is given.
[[nodiscard]] Explanation explain(const Call& call, const Shape& at, const std::optional<Tensor>& got,
                                  const std::optional<Format>& out_format);

}  // namespace lastbit::norms
