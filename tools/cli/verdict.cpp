#include "verdict.hpp"

#include "support/fail.hpp"
#include "support/text.hpp"
#include "terminal.hpp"

namespace lastbit::cli {

void VerdictArguments::declare(const Command& command) {
  command.option("--accept", "exact|plausible", "The weakest verdict that exits with 0", accept);
  command.option("--json", "PATH", "Write the report as JSON too; - prints it in place of the text", json);
}

Exit VerdictArguments::judge(const std::function<Report()>& make_report) const {
  if (accept != "exact" && accept != "plausible") {
    internal::fail("cannot --accept '{}'; choose exact or plausible", internal::printable(accept));
  }
  require_publishable(json);
  const Report report = make_report();
  publish(to_text(report), to_json(report), json);
  return report.verdict == Verdict::exact || to_string(report.verdict) == accept ? Exit::success
                                                                                 : Exit::rejected;
}

}  // namespace lastbit::cli
