// Declaring commands and their arguments. CLI11 is slow to compile, so it stays in command.cpp.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "options/option.hpp"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's own.
class App;
}

namespace lastbit::cli {

enum class Exit : std::uint8_t { success = 0, rejected = 1, bad_input = 2 };

struct FileArguments;
using internal::Group;

/// A name without dashes is a positional argument. Targets must outlive the parse, so an action owns them.
/// An argument of the type `PATH[:KEY]` is an input, which no report may replace.
class Command {
 public:
  Command(CLI::App& app, Exit& status);

  [[nodiscard]] Command subcommand(const std::string& name, const std::string& help) const;

  /// The same command, whose further options go into this section of its help.
  [[nodiscard]] Command in(Group group) const;

  void required(const std::string& name, const std::string& type, const std::string& help,
                std::string& target) const;
  void required(const std::string& name, const std::string& type, const std::string& help,
                std::vector<std::string>& target) const;
  /// What the target holds now is the default.
  void option(const std::string& name, const std::string& type, const std::string& help,
              std::string& target) const;
  void option(const std::string& name, const std::string& type, const std::string& help,
              std::optional<std::string>& target) const;
  /// It may be repeated.
  void option(const std::string& name, const std::string& type, const std::string& help,
              std::vector<std::string>& target) const;
  void flag(const std::string& name, const std::string& help, bool& target) const;

  /// The required `-o`, for a file of tensors.
  void output(const std::string& help, std::string& target) const;
  /// An option that names the file of a report. The action runs only if that file can be written without
  /// loss.
  void report(const std::string& name, const std::string& help, std::optional<std::string>& target) const;
  /// Inputs that other arguments name. `sources` is called after the parse.
  void reads(const std::function<std::vector<std::string>()>& sources) const;

  /// After the parse: this command with the arguments that it was given, but for those in `left_out`.
  [[nodiscard]] std::string invocation(const std::vector<std::string>& left_out) const;

  void action(const std::function<Exit()>& run) const;

 private:
  template <typename Target>
  void note_input(const std::string& type, const Target& target) const;

  CLI::App* app_;
  Exit* status_;
  Group group_ = Group::main;
  std::shared_ptr<FileArguments> files_;
};

/// Declares the commands, parses the arguments and runs the one chosen. Throws InputError for bad usage.
[[nodiscard]] Exit run_program(int argc, const char* const* argv,
                               const std::function<void(const Command&)>& declare);

}  // namespace lastbit::cli
