#pragma once

#include "exact/dot.hpp"
#include "kernel/problem.hpp"
#include "lastbit/report.hpp"

namespace lastbit::internal {

/// `index` is flat, in [batch,M,N]. An epilogue is applied in doubles, and leaves `hex` empty.
[[nodiscard]] ExactValue true_value(const Problem& problem, std::int64_t index);

/// How far both outputs lie from the truth: on every element if there are few, else on a seeded sample.
[[nodiscard]] Report::Accuracy measure_accuracy(const Problem& problem, const Tensor& got,
                                                const Tensor& golden, int threads);

}  // namespace lastbit::internal
