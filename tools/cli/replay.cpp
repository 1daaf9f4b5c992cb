#include "lastbit/replay.hpp"

#include <memory>

#include "commands.hpp"
#include "option_arguments.hpp"
#include "recording/recording.hpp"
#include "tensor_argument.hpp"
#include "terminal.hpp"

namespace lastbit::cli {

void add_replay(const Command& program) {
  struct Arguments {
    std::vector<std::string> paths;
    Text json;
    RunArguments run;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Command command = program.subcommand("replay", "Hold the model against recordings of real GPUs");
  command.required("PATH", "", "Recordings, or folders to search for *.lbrec", arguments->paths);
  command.reads([arguments] { return internal::find_recordings(arguments->paths); });
  command.report("--json", "Write the result as JSON too; - prints it in place of the text", arguments->json);
  arguments->run.declare(command);
  command.action([arguments] {
    ProgressLine progress;
    const Replay result = replay(arguments->paths, {.threads = arguments->run.read().threads,
                                                    .path = arguments->run.read().path,
                                                    .progress = progress.callback()});
    publish(to_text(result), to_json(result), arguments->json);
    return result.passed() ? Exit::success : Exit::rejected;
  });
}

}  // namespace lastbit::cli
