// Causes for a wrong product that no fault gives bit for bit.
#pragma once

#include "diagnose/fault_search.hpp"
#include "lastbit/report.hpp"

namespace lastbit::internal::diagnose {

/// How the message starts for a region that holds one value.
inline constexpr std::string_view uniform_region_text = "there is nothing but";

/// `pooled_cause` gives the pattern that the errors follow, if one explains them.
[[nodiscard]] std::vector<Report::Cause> likely_causes(
    const CheckRequest& request, const Tensor& golden, const ElementMask& mismatches, FaultSearch& search,
    const std::function<std::optional<Report::Cause>()>& pooled_cause);

}  // namespace lastbit::internal::diagnose
