// Warnings about an output that is not wrong.
#pragma once

#include <string>
#include <vector>

#include "diagnose/request.hpp"

namespace lastbit::internal::diagnose {

/// What it costs, if the output is that of an fp8 sum without promotion and nobody said that it would be.
[[nodiscard]] std::optional<std::string> unpromoted_sum_warning(const CheckRequest& request, bool is_exact);

/// The kinds of fault that would have left the output of this problem as it is, and so passed the check.
[[nodiscard]] std::vector<std::string> blind_spots(const CheckRequest& request, const Tensor& golden);

}  // namespace lastbit::internal::diagnose
