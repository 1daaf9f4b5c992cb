#include "command.hpp"

#include <CLI/CLI.hpp>
#include <sstream>

#include "examples.hpp"
#include "file_arguments.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "terminal.hpp"

namespace lastbit::cli {
namespace {

// In the order of Group.
constexpr std::array group_titles{"Options",
                                  "Formats",
                                  "Layout",
                                  "Order of the sum (docs/schedules.md)",
                                  "Stream-K",
                                  "Scales and epilogue",
                                  "Rounding",
                                  "Checking",
                                  "Reports",
                                  "Running",
                                  "Raw dumps and text files (docs/files.md)"};

std::string title_of(Group group) { return group_titles.at(static_cast<std::size_t>(group)); }

class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_help(const CLI::App* app, std::string name, CLI::AppFormatMode mode) const override {
    const std::size_t space = name.find(' ');
    const std::string command = space == std::string::npos ? "" : name.substr(space + 1);
    std::string text =
        fmt::format("{}\nExample:\n  lastbit {}\n\n", make_description(app), example_of(command));
    text += make_usage(app, name) + make_positionals(app);
    for (const std::string title : group_titles) {
      const auto options = app->get_options(
          [&](const CLI::Option* option) { return option->nonpositional() && option->get_group() == title; });
      if (!options.empty()) text += make_group(title, false, options);
    }
    return text + make_subcommands(app, mode) + '\n' + make_footer(app);
  }
};

const CLI::App& deepest_chosen(const CLI::App& root, std::string& path) {
  const CLI::App* app = &root;
  path = root.get_name();
  while (!app->get_subcommands().empty()) {
    app = app->get_subcommands().front();
    path += ' ' + app->get_name();
  }
  return *app;
}

[[noreturn]] void refuse_usage(const CLI::App& root, std::string message) {
  std::string path;
  const CLI::App& chosen = deepest_chosen(root, path);
  std::vector<std::string> choices;
  for (const CLI::App* command : chosen.get_subcommands({})) choices.push_back(command->get_name());
  const std::vector<std::string> unknown = chosen.remaining();
  // A mistyped name is the cause, though CLI11 would first complain of what is missing as a result.
  if (!unknown.empty()) message = fmt::format("unknown argument '{}'", internal::printable(unknown.front()));
  if (!choices.empty()) {
    internal::fail("{}; choose from {}, or see `{} --help`",
                   unknown.empty() ? "no command is given" : message, internal::join(choices), path);
  }
  internal::fail("{}; see `{} --help`", message, path);
}

}  // namespace

Command::Command(CLI::App& app, Exit& status)
    : app_(&app), status_(&status), files_(std::make_shared<FileArguments>()) {}

template <typename Target>
void Command::note_input(const std::string& type, const Target& target) const {
  if (type != "PATH[:KEY]") return;
  reads([&target] { return std::vector{std::optional<std::string>(target).value_or("")}; });
}

Command Command::subcommand(const std::string& name, const std::string& help) const {
  app_->require_subcommand(1);
  CLI::App* app = app_->add_subcommand(name, help);
  app->require_subcommand(0, 0);
  return {*app, *status_};
}

Command Command::in(Group group) const {
  Command grouped = *this;
  grouped.group_ = group;
  return grouped;
}

void Command::required(const std::string& name, const std::string& type, const std::string& help,
                       std::string& target) const {
  note_input(type, target);
  app_->add_option(name, target, help)->type_name(type)->required();
}

void Command::required(const std::string& name, const std::string& type, const std::string& help,
                       std::vector<std::string>& target) const {
  app_->add_option(name, target, help)->type_name(type)->required();
}

void Command::option(const std::string& name, const std::string& type, const std::string& help,
                     std::string& target) const {
  note_input(type, target);
  app_->add_option(name, target, help)->type_name(type)->group(title_of(group_))->capture_default_str();
}

void Command::option(const std::string& name, const std::string& type, const std::string& help,
                     std::optional<std::string>& target) const {
  note_input(type, target);
  app_->add_option_function<std::string>(
          name, [&target](const std::string& value) { target = value; }, help)
      ->type_name(type)
      ->group(title_of(group_));
}

void Command::option(const std::string& name, const std::string& type, const std::string& help,
                     std::vector<std::string>& target) const {
  app_->add_option(name, target, help)->type_name(type)->group(title_of(group_));
}

void Command::flag(const std::string& name, const std::string& help, bool& target) const {
  app_->add_flag(name, target, help)->group(title_of(group_));
}

void Command::output(const std::string& help, std::string& target) const {
  required("-o,--output", "PATH", help, target);
  files_->output = &target;
}

void Command::report(const std::string& name, const std::string& help,
                     std::optional<std::string>& target) const {
  in(Group::reports).option(name, "PATH", help, target);
  files_->reports.push_back({.flag = name, .path = &target});
}

void Command::reads(const std::function<std::vector<std::string>()>& sources) const {
  files_->inputs.push_back(sources);
}

std::string Command::invocation(const std::vector<std::string>& left_out) const {
  std::vector<std::string> words;
  for (const CLI::App* app = app_; app != nullptr; app = app->get_parent()) {
    words.insert(words.begin(), app->get_name());
  }
  for (const CLI::Option* option : app_->parse_order()) {
    if (std::ranges::count(left_out, option->get_name()) != 0) continue;
    if (option->nonpositional()) words.push_back(option->get_name());
    if (option->get_expected_max() > 0) words.push_back(internal::join(option->results(), " "));
  }
  return internal::join(words, " ");
}

void Command::action(const std::function<Exit()>& run) const {
  app_->callback([run, status = status_, files = files_] {
    files->require_no_loss();
    *status = run();
  });
}

Exit run_program(int argc, const char* const* argv, const std::function<void(const Command&)>& declare) {
  CLI::App app("The exact bits that a GPU gives, on any CPU.", "lastbit");
  app.formatter(std::make_shared<HelpFormatter>());
  app.set_version_flag("--version", "lastbit " LASTBIT_VERSION);
  app.footer("Exit status: 0 success, 1 the output was not accepted, 2 bad usage or input.");
  Exit status = Exit::success;
  declare(Command(app, status));
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    print(text.str());
  } catch (const CLI::ParseError& error) {
    refuse_usage(app, error.what());
  }
  return status;
}

}  // namespace lastbit::cli
