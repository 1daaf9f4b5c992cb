// What the commands that end in a verdict share.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "lastbit/report.hpp"
#include "tensor_argument.hpp"

namespace lastbit::cli {

struct VerdictArguments {
  std::string accept = "exact";
  Text json{};
  Text html{};
  Text junit{};
  std::optional<Command> owner{};

  void declare(const Command& command);

  /// Checks these arguments, then makes the report, publishes it and gives the exit status.
  [[nodiscard]] Exit judge(const std::function<Report()>& make_report) const;

  /// If not, standard output holds something for a program to read, and nothing else may go there.
  [[nodiscard]] bool prints_text() const { return json != "-" && html != "-" && junit != "-"; }
};

}  // namespace lastbit::cli
