#include "check/worst.hpp"

#include <algorithm>

#include "check/difference.hpp"

namespace lastbit::internal {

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
