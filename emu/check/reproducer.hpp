// A few elements of a failed check, with all that it takes to judge them again.
#pragma once

#include <functional>
#include <string>

#include "kernel/problem.hpp"
#include "lastbit/report.hpp"

namespace lastbit::internal {

/// Writes the elements around the report's worst as safetensors, and returns the `check gemm` that judges
/// them. A convolution becomes the GEMM of the same terms. `make` gives the check's problem for any options.
[[nodiscard]] std::string write_reproducer(const std::string& path,
                                           const std::function<Problem(const GemmOptions&)>& make,
                                           GemmOptions options, const Tensor& got, const Report& report);

}  // namespace lastbit::internal
