// A second statement of docs/schedules.md: one element at a time, from single instructions and host floats.
#pragma once

#include "lastbit/lastbit.hpp"

namespace lastbit::test {

/// For matrices, f32 scales with a row for each row of A and a column for each column of B, and [M,N]
/// tensors in the epilogue. An atomic merge takes its slices in an order drawn for each element.
[[nodiscard]] Tensor slow_kernel(const Tensor& a, const Tensor& b, const GemmOptions& options);

struct KernelCase {
  Tensor a;
  Tensor b;
  GemmOptions options;
};

/// Inside a property: any schedule and epilogue but an atomic one, on one of several kinds of unit.
/// With `whole_numbers`, every input is a small one and no sum is rounded.
[[nodiscard]] KernelCase draw_kernel_case(bool whole_numbers);

}  // namespace lastbit::test
