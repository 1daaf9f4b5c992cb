#include "verdict.hpp"

#include <list>

#include "io/output_file.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "terminal.hpp"

namespace lastbit::cli {

void VerdictArguments::declare(const Command& command) {
  owner = command;
  command.in(Group::check)
      .option("--accept", "exact|plausible", "The weakest verdict that exits with 0", accept);
  command.report("--json", "Write the report as JSON too; - prints it in place of the text", json);
  command.report("--html", "Write it as one page, with a map of the mismatches", html);
  command.report("--junit", "Write it as a JUnit test case, for CI", junit);
}

Exit VerdictArguments::judge(const std::function<Report()>& make_report) const {
  if (accept != "exact" && accept != "plausible") {
    internal::fail("cannot --accept '{}'; choose exact or plausible", internal::printable(accept));
  }
  const Verdict weakest = accept == "exact" ? Verdict::exact : Verdict::plausible;
  const Report report = make_report();
  const std::string title = owner->invocation({"--json", "--html", "--junit", "--repro", "--threads"});

  // The files appear last, so that a failure of any output leaves none.
  std::list<internal::OutputFile> files;
  std::string shown = to_text(report);
  const auto emit = [&](const std::string& path, const std::string& content) {
    if (path == "-") {
      shown = content;
    } else {
      files.emplace_back(path).write(content);
    }
  };
  if (json) emit(*json, to_json(report));
  if (html) emit(*html, to_html(report, title));
  if (junit) emit(*junit, to_junit(report, title, weakest));
  print(shown);
  internal::OutputFile::commit_together(files);
  return report.verdict <= weakest ? Exit::success : Exit::rejected;
}

}  // namespace lastbit::cli
