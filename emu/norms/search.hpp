// Looks for a recipe that gives every bit of an output.
#pragma once

#include "lastbit/report.hpp"
#include "norms/fault.hpp"

namespace lastbit::norms {

/// The recipes with these casts that fit the rows that were compared; the first gives the whole output. Empty
/// if none was found. `telling_rows` are compared first.
[[nodiscard]] std::vector<Recipe> search_recipes(const Problem& problem, const Fault& fault,
                                                 const Tensor& got, std::span<const Casts> casts,
                                                 std::span<const std::int64_t> telling_rows, int threads);

/// Names only the choices on which all the recipes agree, since the output does not show the others.
[[nodiscard]] Report::Schedule schedule_of(const Problem& problem, std::span<const Recipe> recipes);

}  // namespace lastbit::norms
