// A replay, for a terminal and for other programs.
#include "lastbit/replay.hpp"

#include <fmt/core.h>

#include "report/json_parts.hpp"
#include "report/table.hpp"
#include "support/text.hpp"

namespace lastbit {

using namespace internal;

namespace {

std::string shown_path(const Replay::Recording& one) { return printable(one.file, 4096); }

std::string mismatches_cell(const Replay::Recording& one) {
  if (!one.not_judged.empty()) return "not judged";
  return one.found_no_schedule() ? "no schedule found" : grouped(one.mismatches);
}

// Empty for a recording that the model reproduces in an order that was known.
std::string replay_note(const Replay::Recording& one) {
  if (one.found_no_schedule()) return "no schedule found, but some legal order could give its errors";
  if (!one.schedule) return one.not_judged + one.first_mismatch;
  return fmt::format("exact {}{}",
                     one.schedule->flags.empty() ? "as one chain" : "under " + one.schedule->flags,
                     one.schedule->undetermined ? ", but the output does not determine the schedule" : "");
}

std::string replay_summary(const Replay& replay) {
  std::int64_t compared = 0;
  std::int64_t elements = 0;
  std::int64_t from_model = 0;
  std::int64_t mismatches = 0;
  std::int64_t without_schedule = 0;
  std::int64_t declined = 0;
  for (const Replay::Recording& one : replay.recordings) {
    if (!one.not_judged.empty()) {
      ++declined;
    } else if (one.found_no_schedule()) {
      ++without_schedule;
    } else {
      ++compared;
      elements += one.elements;
      from_model += one.origin == "model" ? one.elements : 0;
      mismatches += one.mismatches;
    }
  }
  std::string summary = fmt::format("{} mismatches in {} of {}", grouped(mismatches),
                                    counted(elements, "element"), counted(compared, "recording"));
  if (from_model > 0)
    summary += fmt::format("; {} of the elements come from a model, not a GPU", grouped(from_model));
  if (without_schedule > 0)
    summary += fmt::format("; {} more plausible, with no schedule found", grouped(without_schedule));
  if (declined > 0) summary += fmt::format("; {} more not judged", grouped(declined));
  return summary;
}

OrderedJson found_schedule_json(const Report::Schedule& schedule) {
  return {{"flags", schedule.flags},
          {"found", schedule.found},
          {"undetermined", schedule.undetermined},
          {"alike", schedule.alike}};
}

}  // namespace

std::string to_text(const Replay& replay) {
  std::vector<Row> rows{{"origin", "device", "op", "unit", "elements", "mismatches", "file"}};
  std::string notes;
  std::vector<std::string> credits;
  for (const Replay::Recording& one : replay.recordings) {
    rows.push_back({one.origin, printable(one.device), printable(one.op), one.unit ? one.unit->name : "",
                    grouped(one.elements), mismatches_cell(one), shown_path(one)});
    add_once(credits, fmt::format("  {}: {}\n", printable(one.source, 200), printable(one.method, 200)));
    if (const std::string note = replay_note(one); !note.empty())
      notes += fmt::format("{}: {}\n", shown_path(one), note);
  }
  return fmt::format("{}\nSources\n{}\n{}{}\n", table_text(rows, "llllrr"), join(credits, ""), notes,
                     replay_summary(replay));
}

std::string to_json(const Replay& replay) {
  OrderedJson recordings = OrderedJson::array();
  OrderedJson without_schedule = OrderedJson::array();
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
         {"first_mismatch", one.first_mismatch.empty() ? OrderedJson() : OrderedJson(one.first_mismatch)},
         {"not_judged", judged ? OrderedJson() : OrderedJson(one.not_judged)},
         {"verdict", or_null(one.verdict, [](Verdict verdict) { return to_string(verdict); })},
         {"schedule", or_null(one.schedule, found_schedule_json)}});
    if (one.found_no_schedule()) without_schedule.push_back(one.file);
  }
  return json_text({{"schema", "lastbit.replay/1"},
                    {"passed", replay.passed()},
                    {"no_schedule_found", without_schedule},
                    {"recordings", recordings}});
}

}  // namespace lastbit
