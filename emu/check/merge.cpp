// Reports on windows, joined. Each keeps in its details whatever the report on the whole could draw from it.
#include <algorithm>

#include "check/accuracy_summary.hpp"
#include "check/decide.hpp"
#include "check/difference.hpp"
#include "check/worst.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit {
namespace internal::merging {

using Parts = std::vector<const Report*>;

bool overlap(const Report& one, const Report& other) {
  for (std::size_t axis = 0; axis < one.shape.size(); ++axis) {
    const std::int64_t gap = other.window->first[axis] - one.window->first[axis];
    if (gap >= one.window->shape[axis] || -gap >= other.window->shape[axis]) return false;
  }
  return true;
}

// The model and schedule that the caller stated; nothing where a search chose them.
std::optional<std::string> stated_model(const Report& report) {
  if (!report.unit || !report.schedule || report.schedule->found || report.schedule->undetermined)
    return std::nullopt;
  return report.unit->name + ' ' + report.schedule->flags;
}

void require_one_check(const Report& one, const Report& other) {
  if (!one.window || !other.window)
    fail("only reports on windows can be merged; set the window of each check");
  if (one.op != other.op || one.format != other.format || one.shape != other.shape ||
      one.sample.has_value() != other.sample.has_value() ||
      (stated_model(one) && stated_model(other) && stated_model(one) != stated_model(other))) {
    fail("these reports are of different checks; give every window the same inputs and options");
  }
  if (overlap(one, other)) {
    fail("the windows from {} and {} overlap; judge each element once", bracketed(one.window->first),
         bracketed(other.window->first));
  }
}

void set_box(Report& merged, const Parts& parts) {
  Shape first = merged.shape;
  Shape& box = merged.window->shape;
  Shape end(first.size(), 0);
  std::int64_t covered = 0;
  for (const Report* part : parts) {
    covered += element_count(part->window->shape);
    for (std::size_t axis = 0; axis < first.size(); ++axis) {
      first[axis] = std::min(first[axis], part->window->first[axis]);
      end[axis] = std::max(end[axis], part->window->first[axis] + part->window->shape[axis]);
    }
  }
  std::ranges::transform(end, first, box.begin(), std::minus{});
  if (covered != element_count(box)) {
    fail("the windows leave out {} of the {} elements from {}; add the reports that are missing",
         grouped(element_count(box) - covered), bracketed(box), bracketed(first));
  }
  merged.window->first = first;
  if (box == merged.shape) merged.window.reset();
}

template <typename Cell, typename Join>
void join_cells(std::vector<Cell>& total, const std::vector<Cell>& part, const Join& join) {
  total.resize(std::max(total.size(), part.size()));
  for (std::size_t i = 0; i < part.size(); ++i) total[i] = join(total[i], part[i]);
}

void add_counts(Report& total, const Report& part) {
  total.elements += part.elements;
  total.mismatches += part.mismatches;
  total.nan_payload_mismatches += part.nan_payload_mismatches;
  total.max_finite_ulp = std::max(total.max_finite_ulp, part.max_finite_ulp);
  total.max_ulp = total.max_ulp && part.max_ulp ? std::optional(total.max_finite_ulp) : std::nullopt;
  if (total.sample) total.sample->of += part.sample->of;
  for (const auto kind : {&Report::nan, &Report::infinity, &Report::negative_zero}) {
    (total.*kind).got += (part.*kind).got;
    (total.*kind).golden += (part.*kind).golden;
    (total.*kind).mismatches += (part.*kind).mismatches;
  }
  for (const Report::Bin& bin : part.histogram) {
    auto at = std::ranges::lower_bound(total.histogram, bin.low, {}, &Report::Bin::low);
    if (at == total.histogram.end() || at->low != bin.low)
      at = total.histogram.insert(at, {bin.low, bin.high, 0});
    at->count += bin.count;
  }
  if (part.bounds) {
    if (!total.bounds) total.bounds = Report::Bounds{};
    total.bounds->beyond_proven += part.bounds->beyond_proven;
    total.bounds->beyond_pooled |= part.bounds->beyond_pooled;
    total.bounds->tried += part.bounds->tried;
  }
  Report::Details& details = total.details;
  join_cells(details.map, part.details.map, std::plus{});
  join_cells(details.folded_map, part.details.folded_map, std::plus{});
  join_cells(details.gap_map, part.details.gap_map, std::ranges::max);
  std::ranges::copy(part.details.points, std::back_inserter(details.points));
  std::ranges::copy(part.details.farthest, std::back_inserter(details.farthest));
  std::ranges::copy(part.details.suspects, std::back_inserter(details.suspects));
  if (details.sketches.empty()) details.sketches = part.details.sketches;
  details.suspect_limit = std::max(details.suspect_limit, part.details.suspect_limit);
}

// The whole's most suspect elements are among those of its windows, and so are its farthest.
void choose_elements(Report& merged) {
  using Suspect = Report::Details::Suspect;
  Report::Details& details = merged.details;
  std::ranges::sort(details.farthest, {}, [&](const Report::Element& element) {
    return std::pair(-badness_of(element, merged.format), element.index);
  });
  details.farthest.resize(std::min(details.farthest.size(), worst_shown));
  std::ranges::sort(details.suspects, {}, [](const Suspect& suspect) {
    return std::tuple(!suspect.beyond_proven, -suspect.relative_error, suspect.element.index);
  });
  details.suspects.resize(std::min<std::size_t>(details.suspects.size(), details.suspect_limit));
  if (merged.bounds) {
    // No trials are made once the proven bound is broken.
    const bool tried = merged.bounds->tried > 0 && merged.bounds->beyond_proven == 0;
    for (Suspect& suspect : details.suspects) suspect.element.wrong &= tried || suspect.beyond_proven;
    merged.bounds->tried = tried ? std::ssize(details.suspects) : 0;
    merged.bounds->beyond_trials =
        tried ? std::ranges::count_if(details.suspects, [](const Suspect& one) { return one.element.wrong; })
              : 0;
  }
  list_worst(merged);
}

// A cause is confirmed only if it explains every window that differs.
void join_causes(Report& merged, const Parts& parts) {
  const auto find = [](auto& causes, const Report::Cause& cause) {
    return std::ranges::find_if(
        causes, [&](const auto& one) { return one.id == cause.id && one.message == cause.message; });
  };
  for (const Report* part : parts) {
    for (const Report::Cause& cause : part->causes) {
      if (find(merged.causes, cause) == merged.causes.end()) merged.causes.push_back(cause);
    }
  }
  for (Report::Cause& cause : merged.causes) {
    cause.confirmed = std::ranges::all_of(parts, [&](const Report* part) {
      const auto found = find(part->causes, cause);
      return found == part->causes.end() ? part->mismatches == 0 : found->confirmed;
    });
  }
}

// What the data of one window cannot show, or tell apart, that of another may.
void keep_common_doubts(Report& merged, const Parts& parts) {
  const auto lacks = [](const std::vector<std::string>& list, const std::string& entry) {
    return std::ranges::count(list, entry) == 0;
  };
  std::vector<std::string> others;
  for (const Report* part : parts) {
    std::erase_if(merged.warnings,
                  [&](const std::string& warning) { return lacks(part->warnings, warning); });
    if (!merged.schedule || !part->schedule) continue;
    std::vector<std::string> fitting = part->schedule->alike;
    fitting.push_back(part->schedule->flags);
    std::erase_if(merged.schedule->alike, [&](const std::string& flags) { return lacks(fitting, flags); });
    if (lacks(fitting, merged.schedule->flags)) {
      add_once(others, part->schedule->flags.empty() ? "one chain" : part->schedule->flags);
    }
  }
  if (others.empty()) return;
  merged.warnings.push_back(fmt::format(
      "some windows were judged under another schedule ({}); state one for all", join(others, "; ")));
}

}  // namespace internal::merging

Report merge(std::span<const Report> parts) {
  using namespace internal;
  if (parts.empty()) fail("there are no reports to merge");
  if (parts.size() == 1 && !parts[0].window) return parts[0];
  merging::Parts sorted;
  for (const Report& part : parts) {
    for (const Report* earlier : sorted) merging::require_one_check(*earlier, part);
    sorted.push_back(&part);
  }
  // The gravest window speaks for all, whatever order they came in.
  std::ranges::sort(sorted, {}, [](const Report* part) {
    return std::tuple(-static_cast<int>(part->verdict), part->causes.empty(),
                      !(part->schedule && part->schedule->found), -part->mismatches, part->window->first);
  });
  Report merged = *sorted.front();
  for (const Report* part : std::span(sorted).subspan(1)) merging::add_counts(merged, *part);
  merging::set_box(merged, sorted);
  merging::choose_elements(merged);
  if (merged.accuracy) summarise_accuracy(merged);
  merging::join_causes(merged, sorted);
  merging::keep_common_doubts(merged, sorted);
  const bool beyond = merged.bounds && merged.bounds->beyond_proven + merged.bounds->beyond_trials > 0;
  // A window tries elements, and pools them, as the whole would not. What it found wrong stays so.
  if (!merged.got_unit && (beyond || merged.verdict == Verdict::plausible))
    conclude(merged, {.basis = Findings::Basis::product, .causes_sought = merged.details.causes_sought});
  return merged;
}

}  // namespace lastbit
