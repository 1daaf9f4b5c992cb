// Flags that the tables of options declare.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "command.hpp"
#include "options/tables.hpp"

namespace lastbit::cli {

class OptionArguments {
 public:
  void declare(const Command& command, const internal::Options& rows);
  /// After the parse: sets each of these rows whose flag was given.
  void apply(const internal::Options& rows) const;
  [[nodiscard]] bool has(std::string_view name) const { return given_.at(name).text.has_value(); }

  template <typename Struct>
  void declare_all(const Command& command) {
    Struct options;
    declare(command, internal::options_of(options));
  }
  template <typename Struct>
  [[nodiscard]] Struct read() const {
    Struct options;
    apply(internal::options_of(options));
    return options;
  }

 private:
  struct Given {
    std::optional<std::string> text{};
    std::string required{};
    bool flag = false;
  };

  std::map<std::string_view, Given> given_;
};

/// For commands whose only options are --threads and --path.
class RunArguments {
 public:
  struct Run {
    int threads = 0;
    Path path = Path::tuned;
  };

  void declare(const Command& command);
  [[nodiscard]] Run read() const;

 private:
  OptionArguments flags_;
};

}  // namespace lastbit::cli
