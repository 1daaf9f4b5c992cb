#include "check/decide.hpp"

#include <fmt/core.h>

#include <cmath>

#include "support/text.hpp"

namespace lastbit::internal {
namespace {

Decision decide_exact_product(const Findings& findings) {
  if (findings.atomic)
    return {Verdict::exact, "every element has the bits that some order of the atomic additions gives"};
  const Report::Schedule schedule = findings.schedule.value_or(Report::Schedule{});
  if (schedule.undetermined)
    return {Verdict::exact, "a legal order of summation gives every bit, but which one is undetermined"};
  // The cuts of many tiles would fill pages.
  constexpr std::size_t longest_flags = 240;
  return {Verdict::exact, "every bit equals the golden output" +
                              (schedule.found ? ", under " + printable(schedule.flags, longest_flags) : "")};
}

std::string wrong_product_reason(const Findings& findings) {
  const Report::Bounds bounds = findings.bounds.value_or(Report::Bounds{});
  if (bounds.beyond_proven > 0) {
    return fmt::format("no order of summation on this unit can give {} of the elements",
                       grouped(bounds.beyond_proven));
  }
  if (bounds.beyond_trials > 0) {
    return fmt::format(
        "the error is far beyond that of other orders of summation in {} of the {} most suspect elements",
        bounds.beyond_trials, bounds.tried);
  }
  if (bounds.beyond_pooled) return findings.pooled_reason;
  return findings.fault_decides
             ? "a fault gives the bits of the output, which no legal order would meet by chance"
             : "";
}

Decision decide_product(const Findings& findings) {
  if (findings.mismatches == 0 && !findings.lse_differs) return decide_exact_product(findings);
  // A ratio near 1 would read as an excuse: the sample that it comes from may miss the wrong elements.
  constexpr double notable_ratio = 1.1;
  const std::optional<double>& ratio = findings.error_ratio;
  const std::string size =
      ratio ? fmt::format("; its error is {} times the golden output's", ratio_text(*ratio)) : "";
  std::string reason = wrong_product_reason(findings);
  if (reason.empty() && findings.mismatches == 0)
    return {Verdict::plausible, "the output has every bit of a known order, and the LSE is within its bound"};
  if (reason.empty()) {
    return {Verdict::plausible,
            fmt::format("the bits differ, but only as another legal order of summation {}makes them{}",
                        findings.basis == Findings::Basis::rows ? "or of roundings "
                        : findings.has_formula                  ? "or formula for the activation "
                                                                : "",
                        size)};
  }
  if (findings.causes_sought && !findings.has_cause) reason += no_known_fault;
  return {Verdict::wrong, reason + (ratio >= notable_ratio ? size : "")};
}

Decision decide_rows(const Findings& findings) {
  if (findings.mismatches == 0 && !findings.schedule)
    return {Verdict::exact, "every bit equals the correctly rounded result"};
  Decision decision = decide_product(findings);
  const Report::Bounds bounds = findings.bounds.value_or(Report::Bounds{});
  const auto reword = [&](const std::string& start) {
    decision.reason.replace(0, wrong_product_reason(findings).size(), start);
  };
  if (bounds.beyond_proven > 0) {
    reword(fmt::format("no legal kernel can give {} of the elements", grouped(bounds.beyond_proven)));
  } else if (bounds.beyond_trials > 0) {
    reword(fmt::format("the error of {} is far beyond that of any order that was tried",
                       counted(bounds.beyond_trials, "element")));
  } else if (findings.fault_decides && !bounds.beyond_pooled) {
    reword("no legal order of operations gives the output, but a known fault does");
  }
  return decision;
}

Decision decide_cast(const Findings& findings) {
  if (findings.mismatches > 0) {
    return {Verdict::wrong,
            findings.has_cause
                ? "the bits differ from the stated conversion"
                : "the bits differ, and no single change of mode, policy or profile gives them, nor any two"};
  }
  if (!findings.random_bits_unknown) return {Verdict::exact, "every bit is equal"};
  return {Verdict::plausible,
          "every element is a neighbour of its input; to judge which, give the random bits with --random"};
}

Decision decide_by_tolerance(const Report::Tolerance& tolerance, std::int64_t elements) {
  const std::string unjudged =
      tolerance.unpromised == 0 ? ""
                                : fmt::format("; {} that differ lie outside its domain and were not judged",
                                              grouped(tolerance.unpromised));
  if (tolerance.beyond == 0) {
    return {Verdict::plausible, fmt::format("the largest error is {:.3g}% of the {} bound{}",
                                            100 * tolerance.largest_share, tolerance.name, unjudged)};
  }
  return {Verdict::wrong, fmt::format("the {} bound is broken in {} of {} elements{}", tolerance.name,
                                      grouped(tolerance.beyond), grouped(elements), unjudged)};
}

Decision decide_operation(const Findings& findings) {
  const std::string under = findings.formula.empty() ? "" : ", under " + findings.formula;
  if (findings.mismatches == 0) return {Verdict::exact, "every bit equals the golden output" + under};
  if (findings.tolerance) return decide_by_tolerance(*findings.tolerance, findings.elements);
  if (findings.mismatches == findings.nan_payload_mismatches) {
    if (findings.nan_bits_fixed)
      return {Verdict::wrong, "only the bits of NaNs differ, but the cuda profile fixes those"};
    return {Verdict::plausible, "only the bits of NaNs differ, and IEEE 754 leaves those open" + under};
  }
  if (!findings.formula.empty()) {
    return {Verdict::plausible, "the bits differ from the true result, but are those of " + findings.formula +
                                    ", which is legal"};
  }
  if (findings.has_cause) return {Verdict::wrong, "the bits differ from the stated operation"};
  return {Verdict::wrong,
          findings.basis == Findings::Basis::function
              ? "the bits differ from the correctly rounded ones; judge an approximation with --bound"
              : "the bits differ, the operation has only one right result, and no known fault gives them"};
}

Decision decide_instruction(const Findings& findings) {
  if (findings.mismatches == 0) return {Verdict::exact, "every bit equals the golden output"};
  if (!findings.formula.empty()) return {Verdict::plausible, "the bits differ, but " + findings.formula};
  return {Verdict::wrong, fmt::format("the bits differ from the stated approximation{}",
                                      findings.has_cause ? "" : no_known_fault)};
}

Decision decide_quantizer(const Findings& findings, const Findings::Quantizer& quantizer) {
  if (findings.mismatches > 0 &&
      (quantizer.breaks_stated || !quantizer.within_bounds || findings.has_cause)) {
    std::string reason = fmt::format(
        "the output differs from {} in {}",
        quantizer.breaks_stated ? "the stated recipe's" : "the nearest legal recipe's", quantizer.differing);
    if (!findings.has_cause && !quantizer.within_bounds) reason += ", and no known fault explains it";
    if (quantizer.error_ratio >= 1.1)
      reason +=
          fmt::format("; its error is {} times the golden output's", ratio_text(*quantizer.error_ratio));
    return {Verdict::wrong, reason};
  }
  if (quantizer.clips)
    return {Verdict::plausible,
            "the tensor scale makes blocks saturate; if it is a static one, state it with --tensor-scale"};
  if (findings.mismatches > 0) {
    return {Verdict::plausible,
            fmt::format("the bits differ in {}, but only as another order of operations rounds them",
                        quantizer.differing)};
  }
  return {Verdict::exact, "every bit equals the golden output" +
                              (quantizer.found.empty() ? "" : ", under " + quantizer.found)};
}

}  // namespace

Decision decide(const Findings& findings) {
  using enum Findings::Basis;
  const bool equal = findings.mismatches == 0;
  switch (findings.basis) {
    case product: return decide_product(findings);
    case rows: return decide_rows(findings);
    case quantizer: return decide_quantizer(findings, findings.quantizer.value());
    case cast: return decide_cast(findings);
    case instruction: return decide_instruction(findings);
    case operation:
    case function: return decide_operation(findings);
    case two_models:
      if (equal) return {Verdict::exact, findings.models + " give the same bits for these inputs"};
      return {Verdict::plausible,
              findings.models + " give different bits, and each is right by its own rules"};
    case two_files: break;
  }
  if (equal) return {Verdict::exact, "every bit is equal"};
  return {Verdict::wrong,
          "the bits differ; to learn whether another order of summation explains that, give the inputs to "
          "`lastbit check`"};
}

void conclude(Report& report, Findings findings) {
  findings.elements = report.elements;
  findings.mismatches = report.mismatches;
  findings.nan_payload_mismatches = report.nan_payload_mismatches;
  findings.has_cause = !report.causes.empty();
  findings.error_ratio = report.accuracy ? report.accuracy->ratio : std::nullopt;
  findings.schedule = report.schedule;
  findings.bounds = report.bounds;
  findings.tolerance = report.tolerance;
  const Decision decision = decide(findings);
  report.verdict = decision.verdict;
  report.reason = decision.reason;
}

std::string ratio_text(double ratio) {
  return ratio >= 100 && ratio < 1e9 ? grouped(std::llround(ratio)) : fmt::format("{:.3g}", ratio);
}

}  // namespace lastbit::internal
