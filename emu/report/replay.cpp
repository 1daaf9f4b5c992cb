// A replay, for a terminal and for other programs.
#include "lastbit/replay.hpp"

#include <fmt/core.h>

#include "report/json_parts.hpp"
#include "report/table.hpp"
#include "support/text.hpp"

namespace lastbit {

using namespace internal;

std::string to_text(const Replay& replay) {
  std::vector<Row> rows{{"origin", "device", "op", "unit", "elements", "mismatches", "file"}};
  std::string notes;
  std::vector<std::string> credits;
  std::int64_t judged = 0;
  std::int64_t elements = 0;
  std::int64_t from_model = 0;
  std::int64_t mismatches = 0;
  for (const Replay::Recording& one : replay.recordings) {
    const bool was_judged = one.not_judged.empty();
    const std::string file = printable(one.file, 4096);
    rows.push_back({one.origin, printable(one.device), printable(one.op), one.unit ? one.unit->name : "",
                    grouped(one.elements), was_judged ? grouped(one.mismatches) : "not judged", file});
    add_once(credits, fmt::format("  {}: {}\n", printable(one.source, 200), printable(one.method, 200)));
    if (!was_judged || one.mismatches > 0)
      notes += fmt::format("{}: {}{}\n", file, one.not_judged, one.first_mismatch);
    if (!was_judged) continue;
    ++judged;
    elements += one.elements;
    from_model += one.origin == "model" ? one.elements : 0;
    mismatches += one.mismatches;
  }
  std::string summary = fmt::format("{} mismatches in {} elements of {} recordings", grouped(mismatches),
                                    grouped(elements), grouped(judged));
  if (from_model > 0)
    summary += fmt::format("; {} of the elements come from a model, not a GPU", grouped(from_model));
  if (judged < std::ssize(replay.recordings)) {
    summary += fmt::format("; {} more not judged", grouped(std::ssize(replay.recordings) - judged));
  }
  return fmt::format("{}\nSources\n{}\n{}{}\n", table_text(rows, "llllrr"), join(credits, ""), notes,
                     summary);
}

std::string to_json(const Replay& replay) {
  OrderedJson recordings = OrderedJson::array();
  for (const Replay::Recording& one : replay.recordings) {
    const bool judged = one.not_judged.empty();
    recordings.push_back(
        {{"file", one.file},
         {"op", one.op},
         {"origin", one.origin},
         {"device", one.device},
         {"source", one.source},
         {"method", one.method},
         {"unit", or_null(one.unit, unit_json)},
         {"elements", one.elements},
         {"mismatches", judged ? OrderedJson(one.mismatches) : OrderedJson()},
         {"first_mismatch", one.mismatches > 0 ? OrderedJson(one.first_mismatch) : OrderedJson()},
         {"not_judged", judged ? OrderedJson() : OrderedJson(one.not_judged)}});
  }
  return json_text({{"schema", "lastbit.replay/1"}, {"passed", replay.passed()}, {"recordings", recordings}});
}

}  // namespace lastbit
