#include "option_arguments.hpp"

#include <algorithm>
#include <array>

namespace lastbit::cli {
namespace {

std::string placeholder_of(const internal::Option& row) {
  // In the order of ValueKind.
  constexpr std::array by_kind{"", "yes|no", "N", "X", "NAME", "FORMAT", "LIST", "RANGES"};
  std::string text(row.values.empty() ? by_kind.at(static_cast<std::size_t>(row.kind)) : row.values);
  std::ranges::replace(text, ' ', '|');
  return text;
}

}  // namespace

void OptionArguments::declare(const Command& command, const internal::Options& rows) {
  for (const internal::Option& row : rows) {
    const std::string flag = "--" + std::string(row.off_flag.empty() ? row.name : row.off_flag);
    const std::string help(row.help);
    Given& given = given_[row.name];
    if (row.required) {
      command.required(flag, placeholder_of(row), help, given.required);
    } else if (row.kind == internal::ValueKind::flag) {
      command.in(row.group).flag(flag, help, given.flag);
    } else {
      command.in(row.group).option(flag, placeholder_of(row), help, given.text);
    }
  }
}

void OptionArguments::apply(const internal::Options& rows) const {
  for (const internal::Option& row : rows) {
    const Given& given = given_.at(row.name);
    if (row.required) row.set(given.required);
    if (given.flag) row.set(row.off_flag.empty() ? "yes" : "no");
    if (given.text) row.set(*given.text);
  }
}

void RunArguments::declare(const Command& command) {
  Run run;
  flags_.declare(command, internal::run_options(run.threads, run.path));
}

RunArguments::Run RunArguments::read() const {
  Run run;
  flags_.apply(internal::run_options(run.threads, run.path));
  return run;
}

}  // namespace lastbit::cli
