#include "report/wording.hpp"

#include <fmt/core.h>

#include "check/decide.hpp"
#include "lastbit/rounding.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {
namespace {

std::string output_line(const Report& report) {
  if (!report.window) return fmt::format("{} {}", bracketed(report.shape), report.format.name);
  return fmt::format("{} {}, of which a window of {} from {} was judged", bracketed(report.shape),
                     report.format.name, bracketed(report.window->shape), bracketed(report.window->first));
}

// A sum that cancels is many ULP from any other, so where there is an error to report, that says more.
std::string mismatch_line(const Report& report) {
  std::string counts = fmt::format("{} of {}", grouped(report.mismatches), grouped(report.elements));
  if (report.mismatches == 0) return counts;
  counts += fmt::format(" ({})", percent_text(report.mismatches, report.elements));
  if (report.max_finite_ulp == 0 || (report.accuracy && report.accuracy->measured > 0)) return counts;
  return fmt::format("{}, by up to {} ULP{}", counts, grouped(report.max_finite_ulp),
                     report.max_ulp ? "" : " where both are finite");
}

std::string error_percent(double relative) {
  return relative >= 0.995 ? ratio_text(100 * relative) + "%" : fmt::format("{:.2g}%", 100 * relative);
}

std::string error_line(const Report& report) {
  const Report::Accuracy& accuracy = *report.accuracy;
  const Sides sides(report);
  const std::string own = error_percent(accuracy.got.relative_rms) + " of the true value";
  if (report.mismatches == 0) return own + " (RMS)";
  const std::string other = sides.golden == "golden" ? "the golden output" : sides.golden;
  if (!accuracy.ratio) return fmt::format("{} (RMS), where {} has none", own, other);
  return fmt::format("{} times that of {}: {} against {} (RMS)", ratio_text(*accuracy.ratio), other, own,
                     error_percent(accuracy.golden.relative_rms));
}

Row evidence_row(const Evidence& evidence) {
  return {"evidence", fmt::format("{}: {}", to_string(evidence.level), evidence.source)};
}

void add_schedule_rows(std::vector<Row>& rows, const Report::Schedule& schedule) {
  constexpr std::size_t alike_shown = 4;
  if (!schedule.kernel.empty()) rows.push_back({"kernel", schedule.kernel});
  if (schedule.kernel_evidence) rows.push_back(evidence_row(*schedule.kernel_evidence));
  const std::string chain =
      fmt::format("one chain over ascending k, {} terms to an instruction", schedule.instruction_k);
  if (!schedule.undetermined) {
    rows.push_back({"schedule", (schedule.flags.empty() ? chain : schedule.flags) +
                                    (schedule.found ? " (found by search)" : "")});
  } else {
    rows.push_back({"schedule", "undetermined: the output does not show the kernel's order"});
    if (!schedule.flags.empty()) rows.push_back({"judged with", schedule.flags});
  }
  for (std::size_t i = 0; i < std::min(schedule.alike.size(), alike_shown); ++i) {
    rows.push_back({i == 0 ? "fits too" : "", schedule.alike[i].empty() ? chain : schedule.alike[i]});
  }
  if (schedule.alike.size() > alike_shown) {
    rows.push_back(
        {"", fmt::format("and {} more, which the JSON lists", schedule.alike.size() - alike_shown)});
  }
}

}  // namespace

std::string code_text(std::uint64_t code, const Format& format) {
  const std::string bits = hex_code(code, format);
  if (format.is_float()) {
    return fmt::format("{} = {:.{}g}", bits, to_double(code, format), format.fraction_bits > 23 ? 17 : 9);
  }
  return format.is_signed() ? fmt::format("{} = {}", bits, sign_extended(code, format.bits()))
                            : fmt::format("{} = {}", bits, code);
}

std::string percent_text(std::int64_t part, std::int64_t whole) {
  const double share =
      100 * static_cast<double>(part) / static_cast<double>(std::max<std::int64_t>(whole, 1));
  return part < whole && share > 99.9 ? "over 99.9%" : fmt::format("{:.3g}%", share);
}

int bin_number(const Report::Bin& bin) {
  const auto low = static_cast<std::uint64_t>(bin.low);
  return bin.low < 0 ? -static_cast<int>(std::bit_width(0 - low)) : static_cast<int>(std::bit_width(low));
}

std::string bin_text(const Report::Bin& bin) {
  const auto signed_text = [](std::int64_t ulp) { return (ulp > 0 ? "+" : "") + grouped(ulp); };
  return bin.low == bin.high ? signed_text(bin.low) : signed_text(bin.low) + " to " + signed_text(bin.high);
}

std::string cause_status(const Report::Cause& cause) {
  if (!cause.confirmed) return "not confirmed by a rerun of the model";
  return cause.flags.empty() ? "confirmed: the model with this fault gives these bits"
                             : fmt::format("confirmed: the model with {} gives these bits", cause.flags);
}

std::string accuracy_basis(const Report& report) {
  const Report::Accuracy& accuracy = report.accuracy.value();
  const std::int64_t left_out = accuracy.sampled - accuracy.measured;
  return fmt::format("on {} {}{}",
                     accuracy.sampled == report.elements && !report.sample ? "all" : "a seeded sample of",
                     counted(accuracy.sampled, "element"),
                     left_out == 0 ? "" : fmt::format(" (less {} that are not finite)", grouped(left_out)));
}

std::vector<Row> overview_rows(const Report& report) {
  std::vector<Row> rows;
  if (report.accuracy && report.accuracy->measured > 0) rows.push_back({"error", error_line(report)});
  rows.push_back({"output", output_line(report)});
  if (report.sample) {
    rows.push_back(
        {"sample", fmt::format("only {} of {} elements were judged (seed {})", grouped(report.elements),
                               grouped(report.sample->of), report.sample->seed)});
  }
  rows.push_back({"differing", mismatch_line(report)});
  if (report.unit) {
    rows.push_back({"model", report.unit->name});
    rows.push_back(evidence_row(report.unit->evidence));
  }
  if (report.got_unit) {
    rows.push_back({"against", report.got_unit->name});
    rows.push_back(evidence_row(report.got_unit->evidence));
  }
  if (report.schedule) add_schedule_rows(rows, *report.schedule);
  if (report.profile) {
    rows.push_back({"profile", report.profile->name});
    rows.push_back(evidence_row(report.profile->evidence));
  }
  if (report.tolerance) {
    rows.push_back({"bound", fmt::format("{}: {}", report.tolerance->name, report.tolerance->rule)});
    rows.push_back(evidence_row(report.tolerance->evidence));
  }
  return rows;
}

std::vector<Row> special_rows(const Report& report) {
  const Sides sides(report);
  std::vector<Row> rows{{"", sides.got, sides.golden, "disagree"}};
  bool any = false;
  for (const auto& [name, special] : {std::pair("NaN", report.nan), std::pair("infinity", report.infinity),
                                      std::pair("-0", report.negative_zero)}) {
    rows.push_back({name, grouped(special.got), grouped(special.golden), grouped(special.mismatches)});
    any = any || special.got + special.golden > 0;
  }
  if (report.nan_payload_mismatches > 0) {
    rows.push_back({"NaN bits", "", "", grouped(report.nan_payload_mismatches)});
  }
  return any ? rows : std::vector<Row>{};
}

std::vector<Row> worst_rows(const Report& report) {
  if (report.worst.empty()) return {};
  const Sides sides(report);
  std::vector<Row> rows{
      {"index", sides.got, sides.golden, "ULP", report.worst.front().exact ? "true value" : "", ""}};
  for (const Report::Element& element : report.worst) {
    const std::string excess =
        element.allowed ? fmt::format(": the allowed error is {:.3g}", *element.allowed) : "";
    rows.push_back(
        {bracketed(element.index), code_text(element.got, report.format),
         code_text(element.golden, report.format), element.ulp ? fmt::format("{:+}", *element.ulp) : "-",
         element.exact ? fmt::format("{:.12g}", *element.exact) : "", element.wrong ? "wrong" + excess : ""});
  }
  return rows;
}

std::vector<Row> accuracy_rows(const Report& report) {
  if (!report.accuracy || report.accuracy->measured == 0) return {};
  const Sides sides(report);
  std::vector<Row> rows{{"", "relative RMS", "largest", "median ULP", "largest ULP"}};
  for (const auto& [name, error] :
       {std::pair(sides.got, report.accuracy->got), std::pair(sides.golden, report.accuracy->golden)}) {
    rows.push_back({name, fmt::format("{:.3g}", error.relative_rms), fmt::format("{:.3g}", error.max_abs),
                    fmt::format("{:.3g}", error.median_ulp), fmt::format("{:.3g}", error.max_ulp)});
  }
  return rows;
}

}  // namespace lastbit::internal
