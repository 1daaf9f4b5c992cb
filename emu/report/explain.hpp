// One element of a product, step by step, for a terminal.
#pragma once

#include <optional>
#include <string>

#include "kernel/problem.hpp"

namespace lastbit::internal {

/// `problem` has one element. The instructions that take any of `terms` are shown bit by bit; by default,
/// all of a short sum, and else the first and the one that loses most.
[[nodiscard]] std::string explain_element(const Problem& problem, const std::optional<Range>& terms);

}  // namespace lastbit::internal
