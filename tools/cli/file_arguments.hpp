// The files that one command reads and writes, so that it cannot destroy one by a slip.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace lastbit::cli {

struct FileArguments {
  struct Report {
    std::string flag;
    const std::optional<std::string>* path;
  };

  /// After the parse, each gives its `PATH` or `PATH:KEY` arguments.
  std::vector<std::function<std::vector<std::string>()>> inputs{};
  std::vector<Report> reports{};
  const std::string* output = nullptr;

  /// Throws InputError if a report would replace an input or another report, or if the output would replace
  /// tensors that the command does not read. An output may take the place of what it is computed from.
  void require_no_loss() const;
};

}  // namespace lastbit::cli
