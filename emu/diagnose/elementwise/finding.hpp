// What a diagnosis of single elements has found, and the words for where they lie.
#pragma once

#include "diagnose/residual/locate.hpp"

namespace lastbit::internal::diagnose::elementwise {

struct Finding {
  std::string id{};
  std::string message{};
  bool confirmed = false;
  std::optional<Sketch> sketch{};
  std::string flags{};
};

/// The one that accounts for most comes first.
using Findings = std::vector<Finding>;

/// Adds the causes, one for each id, and their sketches. Without any it adds a warning that says what was
/// `ruled_out`.
void report_findings(Report& report, const Findings& findings, std::string_view ruled_out);

/// `rows 8 to 15 and columns 0 to 3`, if the marks fill runs, a grid or every nth place.
[[nodiscard]] std::optional<std::string> region_text(const ElementMask& mask);

/// Leading axes are joined or added, so that it has three.
[[nodiscard]] Numbers as_stack(const Tensor& tensor);

/// The id for data that was taken from the wrong places; `shuffled` is that for a mere change of order.
[[nodiscard]] std::string misplacement_id(const Misplacement& found, const Place& extents,
                                          std::string shuffled);

}  // namespace lastbit::internal::diagnose::elementwise
