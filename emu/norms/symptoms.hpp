// What can be said of a wrong output that no model of a fault gives.
#pragma once

#include "lastbit/report.hpp"
#include "norms/suspects.hpp"

namespace lastbit::norms {

using Causes = std::vector<Report::Cause>;

/// Masked rows, NaNs, and results that are unwritten or misplaced. These leave no doubt.
[[nodiscard]] Causes plain_symptoms(const Scene& scene);

/// What the fits of the rows and of the columns show, or at least where the errors lie.
[[nodiscard]] Causes fitted_symptoms(const Scene& scene);

[[nodiscard]] Report::Cause cause_of(std::string id, std::string message);
[[nodiscard]] Causes first_symptom(const Scene& scene,
                                   std::initializer_list<Causes (*)(const Scene&)> readers);

/// `columns 32 to 63 of rows 2 to 4`.
[[nodiscard]] std::string wrong_region(const Scene& scene);

/// `row 3`, `rows 8 to 15`, `12 of 64 rows, from row 3`.
[[nodiscard]] std::string rows_text(const Problem& problem, std::vector<std::int64_t> rows);

/// The rows with a wrong element, or else the sampled rows with strays.
[[nodiscard]] std::vector<std::int64_t> failing_rows(const Scene& scene);

/// A plot of what the kernel used, for a cause with this id. Nothing if the fits do not show it.
[[nodiscard]] std::optional<Report::Details::Sketch> sketch_for(const Scene& scene, std::string_view id);

/// The line of one column's results against the true row before the weight, down the sampled rows.
[[nodiscard]] LineFit column_points(const Scene& scene, std::span<const Forecast> forecasts, std::int64_t j);
[[nodiscard]] std::vector<Forecast> forecasts_of(const Scene& scene);

}  // namespace lastbit::norms
