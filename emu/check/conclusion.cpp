#include "check/conclusion.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "check/difference.hpp"
#include "support/text.hpp"

namespace lastbit::internal {

std::string reason_of(const Report::Bounds& bounds) {
  if (bounds.beyond_proven > 0) {
    return fmt::format("no order of summation on this unit can give {} of the elements",
                       grouped(bounds.beyond_proven));
  }
  if (bounds.beyond_trials > 0) {
    return fmt::format(
        "the error is far beyond that of other orders of summation in {} of the {} most suspect elements",
        bounds.beyond_trials, bounds.tried);
  }
  return "not the bits of this schedule, but no further off than another order of summation may be";
}

// A large ULP distance near zero is often innocent, so the elements that decided the verdict go first.
void list_worst(Report& report) {
  report.worst.clear();
  const auto offer = [&worst = report.worst](const Report::Element& element) {
    if (worst.size() < worst_shown &&
        std::ranges::count(worst, element.index, &Report::Element::index) == 0) {
      worst.push_back(element);
    }
  };
  for (const Report::Details::Suspect& suspect : report.details.suspects) {
    if (suspect.element.wrong) offer(suspect.element);
  }
  for (const Report::Element& element : report.details.farthest) offer(element);
}

}  // namespace lastbit::internal
