#include "recording/suite.hpp"

#include <memory>

#include "commands.hpp"
#include "io/output_file.hpp"
#include "terminal.hpp"

namespace lastbit::cli {

void add_suite(const Command& program) {
  const auto output = std::make_shared<std::optional<std::string>>();
  const Command command = program.subcommand("suite", "Write the cases that tools/capture runs on a GPU");
  command.option("-o,--output", "PATH", "One case on each line, as JSON; default: standard output", *output);
  command.action([output] {
    std::string text;
    for (const internal::Case& one : internal::capture_suite()) text += internal::case_json(one) + '\n';
    if (*output) {
      internal::write_file(**output, text);
    } else {
      print(text);
    }
    return Exit::success;
  });
}

}  // namespace lastbit::cli
