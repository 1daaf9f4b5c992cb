// The printed forms of what probing found.
#include <fmt/core.h>

#include "io/json.hpp"
#include "lastbit/probe.hpp"
#include "support/text.hpp"

namespace lastbit {

std::string to_text(const ProbeResult& result) {
  std::string text =
      fmt::format("{} of {} {}\n", internal::counted(result.calls, "probe"), result.subject,
                  result.causes.empty() ? "all give the right output: no element is out of place."
                                        : "show what the kernel does:");
  for (const ProbeResult::Finding& cause : result.causes)
    text += fmt::format("  {}: {}.\n", cause.id, cause.message);
  for (const std::string& warning : result.warnings) text += fmt::format("  {}\n", warning);
  return text;
}

std::string to_json(const ProbeResult& result) {
  using internal::OrderedJson;
  OrderedJson causes = OrderedJson::array();
  for (const ProbeResult::Finding& cause : result.causes)
    causes.push_back({{"id", cause.id}, {"message", cause.message}});
  return internal::json_text({{"schema", "lastbit.probe/1"},
                              {"subject", result.subject},
                              {"calls", result.calls},
                              {"causes", causes},
                              {"warnings", result.warnings}});
}

}  // namespace lastbit
