// Reports for a terminal.
#include <fmt/core.h>

#include <array>

#include "lastbit/report.hpp"
#include "lastbit/rounding.hpp"
#include "report/table.hpp"
#include "report/wording.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit {
namespace {

using namespace internal;

std::string mismatch_line(const Report& report) {
  std::string counts = fmt::format("{} of {}", grouped(report.mismatches), grouped(report.elements));
  if (report.mismatches == 0) return counts;
  return fmt::format("{} ({:.3g}%), by up to {} ULP{}", counts,
                     100 * static_cast<double>(report.mismatches) / static_cast<double>(report.elements),
                     grouped(report.max_finite_ulp), report.max_ulp ? "" : " where both are finite");
}

Row evidence_row(const Evidence& evidence) {
  return {"evidence", fmt::format("{}: {}", to_string(evidence.level), evidence.source)};
}

std::string overview(const Report& report) {
  std::vector<Row> rows{{"output", fmt::format("{} {}", bracketed(report.shape), report.format.name)},
                        {"differing", mismatch_line(report)}};
  if (report.unit && report.schedule) {
    rows.push_back(
        {"model", fmt::format("{}, one chain of K = {}", report.unit->name, report.schedule->instruction_k)});
    rows.push_back(evidence_row(report.unit->evidence));
  }
  if (report.profile) {
    rows.push_back({"profile", report.profile->name});
    rows.push_back(evidence_row(report.profile->evidence));
  }
  if (report.tolerance) {
    rows.push_back({"bound", fmt::format("{}: {}", report.tolerance->name, report.tolerance->rule)});
    rows.push_back(evidence_row(report.tolerance->evidence));
  }
  return table_text(rows, "", "  ");
}

std::string histogram_section(const Report& report) {
  if (report.mismatches == 0 || report.histogram.empty()) return "";
  constexpr std::int64_t bar_width = 40;
  const std::int64_t tallest = std::ranges::max(report.histogram, {}, &Report::Bin::count).count;
  const auto signed_text = [](std::int64_t ulp) { return (ulp > 0 ? "+" : "") + grouped(ulp); };
  std::vector<Row> rows;
  rows.reserve(report.histogram.size());
  for (const Report::Bin& bin : report.histogram) {
    rows.push_back(
        {bin.low == bin.high ? signed_text(bin.low) : signed_text(bin.low) + " to " + signed_text(bin.high),
         grouped(bin.count), std::string(1 + (bar_width - 1) * bin.count / tallest, '#')});
  }
  return "\nULP, got minus golden\n" + table_text(rows, "rr", "  ");
}

std::string specials_section(const Report& report) {
  if (!report.format.is_float()) return "";
  std::vector<Row> rows{{"", "got", "golden", "disagree"}};
  bool any = false;
  for (const auto& [name, special] : {std::pair("NaN", report.nan), std::pair("infinity", report.infinity),
                                      std::pair("-0", report.negative_zero)}) {
    rows.push_back({name, grouped(special.got), grouped(special.golden), grouped(special.mismatches)});
    any = any || special.got + special.golden > 0;
  }
  if (!any) return "\nNeither side has a NaN, an infinity or a -0.\n";
  if (report.nan_payload_mismatches > 0)
    rows.push_back({"NaN bits", "", "", grouped(report.nan_payload_mismatches)});
  return "\nSpecial values\n" + table_text(rows, "lrrr", "  ");
}

std::string value_text(std::uint64_t code, const Format& format) {
  if (format.is_float()) return fmt::format("{:.9g}", to_double(code, format));
  return format.kind == Format::Kind::signed_integer ? std::to_string(sign_extended(code, format.bits()))
                                                     : std::to_string(code);
}

std::string worst_section(const Report& report) {
  if (report.worst.empty()) return "";
  const auto code_and_value = [&](std::uint64_t code) {
    return hex_code(code, report.format) + " = " + value_text(code, report.format);
  };
  std::vector<Row> rows{{"index", "got", "golden", "ULP", report.worst.front().exact ? "exact" : ""}};
  for (const Report::Element& element : report.worst) {
    rows.push_back(
        {bracketed(element.index), code_and_value(element.got), code_and_value(element.golden),
         element.ulp ? fmt::format("{:+}", *element.ulp) : "-",
         element.exact ? fmt::format("{:.12g}", *element.exact) : "",
         element.wrong ? fmt::format("wrong: off by more than {:.3g}", element.allowed.value_or(0)) : ""});
  }
  return "\nWorst elements\n" + table_text(rows, "lllr", "  ");
}

std::string accuracy_section(const Report& report) {
  if (!report.accuracy || report.accuracy->measured == 0) return "";
  const Report::Accuracy& accuracy = *report.accuracy;
  std::vector<Row> rows{{"", "relative RMS", "largest", "median ULP", "largest ULP"}};
  for (const auto& [name, error] : {std::pair("got", accuracy.got), std::pair("golden", accuracy.golden)}) {
    rows.push_back({name, fmt::format("{:.3g}", error.relative_rms), fmt::format("{:.3g}", error.max_abs),
                    fmt::format("{:.3g}", error.median_ulp), fmt::format("{:.3g}", error.max_ulp)});
  }
  const std::int64_t left_out = accuracy.sampled - accuracy.measured;
  return fmt::format("\nError against the exact value, on {} {} elements{}\n{}",
                     accuracy.sampled == report.elements ? "all" : "a seeded sample of",
                     grouped(accuracy.sampled),
                     left_out == 0 ? "" : fmt::format(" (less {} that are not finite)", grouped(left_out)),
                     table_text(rows, "lrrrr", "  "));
}

}  // namespace

std::string internal::code_text(std::uint64_t code, const Format& format) {
  return hex_code(code, format) + " = " + value_text(code, format);
}

std::string_view to_string(Verdict verdict) {
  constexpr std::array<std::string_view, 3> names{"exact", "plausible", "wrong"};
  return names.at(static_cast<std::size_t>(verdict));
}

std::string to_text(const Report& report) {
  return fmt::format("{}: {}\n", to_string(report.verdict), report.reason) + overview(report) +
         histogram_section(report) + specials_section(report) + worst_section(report) +
         accuracy_section(report);
}

}  // namespace lastbit
