// The words and tables that the terminal and the HTML page share. The first row of a table is its heading,
// and a table with nothing to show has no rows.
#pragma once

#include <string>
#include <vector>

#include "check/sides.hpp"
#include "lastbit/report.hpp"
#include "report/table.hpp"

namespace lastbit::internal {

/// `3c00 = 1`.
[[nodiscard]] std::string code_text(std::uint64_t code, const Format& format);
[[nodiscard]] std::string percent_text(std::int64_t part, std::int64_t whole);
/// Bin n holds the distances of n bits, and bin -n their negatives.
[[nodiscard]] int bin_number(const Report::Bin& bin);
/// `+4 to +7`.
[[nodiscard]] std::string bin_text(const Report::Bin& bin);
/// How sure a cause is, and the flags that reproduce it.
[[nodiscard]] std::string cause_status(const Report::Cause& cause);
[[nodiscard]] std::string accuracy_basis(const Report& report);

/// What was judged, and against which model. It has labels down its first column, and no heading.
[[nodiscard]] std::vector<Row> overview_rows(const Report& report);
[[nodiscard]] std::vector<Row> special_rows(const Report& report);
[[nodiscard]] std::vector<Row> worst_rows(const Report& report);
[[nodiscard]] std::vector<Row> accuracy_rows(const Report& report);

}  // namespace lastbit::internal
