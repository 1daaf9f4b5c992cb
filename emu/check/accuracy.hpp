#pragma once

#include "check/difference.hpp"
#include "exact/dot.hpp"
#include "kernel/problem.hpp"
#include "lastbit/report.hpp"

namespace lastbit::internal {

/// `index` is flat, in [batch,M,N]. An epilogue is applied in doubles, and leaves `hex` empty.
[[nodiscard]] ExactValue true_value(const Problem& problem, std::int64_t index);

[[nodiscard]] Placement placement_of(const Problem& problem);

/// Sets how far both outputs lie from the truth: on every element if there are few, else on a seeded sample.
void measure_accuracy(Report& report, const Problem& problem, const Tensor& got, const Tensor& golden,
                      int threads);

/// Lists the worst elements, with their true values and their indices in the whole result. Before it, the
/// report's `worst` are the farthest, and all indices are in [batch,M,N].
void describe_elements(Report& report, const Problem& problem);

}  // namespace lastbit::internal
