// Reports for a terminal.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "lastbit/report.hpp"
#include "report/wording.hpp"
#include "support/text.hpp"

namespace lastbit {
namespace {

using namespace internal;

std::string summary_section(const Report& report) {
  std::vector<Row> rows;
  for (const Report::Cause& cause : report.causes) {
    rows.push_back({rows.empty() ? "cause" : "or", cause.id + ": " + cause.message});
    rows.push_back({"", cause_status(cause)});
  }
  for (const Row& row : overview_rows(report)) rows.push_back(row);
  for (const std::string& warning : report.warnings) rows.push_back({"warning", warning});
  return table_text(rows, "", "  ");
}

// Joins neighbours of one sign until the histogram is short, so that the verdict stays on the screen.
std::vector<Report::Bin> coarse_bins(const std::vector<Report::Bin>& fine) {
  constexpr std::size_t most_bins = 11;
  std::vector<Report::Bin> bins = fine;
  for (int octaves = 2; bins.size() > most_bins && octaves <= 64; octaves *= 2) {
    const auto group = [&](const Report::Bin& bin) {
      const int number = bin_number(bin);
      return (number + (number < 0 ? 1 - octaves : octaves - 1)) / octaves;
    };
    bins.clear();
    for (const Report::Bin& bin : fine) {
      if (bins.empty() || group(bins.back()) != group(bin)) bins.push_back({.low = bin.low});
      bins.back().high = bin.high;
      bins.back().count += bin.count;
    }
  }
  return bins;
}

std::string histogram_section(const Report& report) {
  if (report.mismatches == 0 || report.histogram.empty()) return "";
  constexpr std::int64_t bar_width = 40;
  const std::vector<Report::Bin> bins = coarse_bins(report.histogram);
  const std::int64_t tallest = std::ranges::max(bins, {}, &Report::Bin::count).count;
  std::vector<Row> rows;
  rows.reserve(bins.size());
  for (const Report::Bin& bin : bins) {
    rows.push_back(
        {bin_text(bin), grouped(bin.count), std::string(1 + (bar_width - 1) * bin.count / tallest, '#')});
  }
  const Sides sides(report);
  return fmt::format("\nULP, {} minus {}\n{}", sides.got, sides.golden, table_text(rows, "rr", "  "));
}

std::string table_section(std::string_view title, const std::vector<Row>& rows, std::string_view alignment) {
  return rows.empty() ? "" : fmt::format("\n{}\n{}", title, table_text(rows, alignment, "  "));
}

std::string specials_section(const Report& report) {
  if (!report.format.is_float()) return "";
  const std::vector<Row> rows = special_rows(report);
  return rows.empty() ? "\nNeither side has a NaN, an infinity or a -0.\n"
                      : table_section("Special values", rows, "lrrr");
}

}  // namespace

std::string_view to_string(Verdict verdict) {
  constexpr std::array<std::string_view, 3> names{"exact", "plausible", "wrong"};
  return names.at(static_cast<std::size_t>(verdict));
}

std::string to_text(const Report& report) {
  std::string text = fmt::format("{}: {}\n", to_string(report.verdict), report.reason) +
                     summary_section(report) + histogram_section(report) + specials_section(report) +
                     table_section("Worst elements", worst_rows(report), "lllr");
  if (!report.accuracy) return text;
  return text + table_section("Error against the true value, " + accuracy_basis(report),
                              accuracy_rows(report), "lrrrr");
}

}  // namespace lastbit
