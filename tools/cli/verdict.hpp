// What the commands that end in a verdict share.
#pragma once

#include <functional>
#include <string>

#include "inputs.hpp"
#include "lastbit/report.hpp"

namespace lastbit::cli {

struct VerdictArguments {
  std::string accept = "exact";
  Text json{};

  void declare(const Command& command);

  /// Checks these arguments, then makes the report, publishes it and gives the exit status.
  [[nodiscard]] Exit judge(const std::function<Report()>& make_report) const;
};

}  // namespace lastbit::cli
