#include <fmt/core.h>

#include "lastbit/report.hpp"
#include "report/markup.hpp"

namespace lastbit {

std::string to_junit(const Report& report, std::string_view name, Verdict accept) {
  using internal::markup_text;
  const bool failed = report.verdict > accept;
  const std::string text = markup_text(to_text(report), 1 << 16);
  std::string outcome = fmt::format("<system-out>{}</system-out>", text);
  if (failed) {
    const std::string_view verdict = to_string(report.verdict);
    const Report::Cause cause =
        report.causes.empty() ? Report::Cause{std::string(verdict), report.reason} : report.causes.front();
    outcome = fmt::format(R"(<failure type="{}" message="{}: {}">{}</failure>)", markup_text(cause.id),
                          verdict, markup_text(cause.message), text);
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="1" failures="{0}" errors="0">
  <testsuite name="lastbit" tests="1" failures="{0}" errors="0" skipped="0">
    <testcase classname="lastbit.{1}" name="{2}">
      {3}
    </testcase>
  </testsuite>
</testsuites>
)",
                     failed ? 1 : 0, markup_text(report.op), markup_text(name), outcome);
}

}  // namespace lastbit
