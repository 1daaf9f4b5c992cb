#include <filesystem>
#include <memory>

#include "case/recording.hpp"
#include "commands.hpp"
#include "lastbit/replay.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/interpret.hpp"
#include "terminal.hpp"

namespace lastbit::cli {
namespace {

using internal::fail;

// Below this, the bits cost little more than the rest of the file, and they say where a later change differs.
constexpr std::int64_t small_output_bytes = 2048;

// The model can give back an output that it reproduces. Any other is evidence that nothing else holds.
bool compact_into(const Replay::Recording& replayed, const std::string& target) {
  const internal::Recording recording(replayed.file);
  const std::optional<Tensor> output = recording.output();
  if (output && replayed.not_judged.empty() && replayed.mismatches == 0 &&
      output->size() * output->format().bytes() > small_output_bytes) {
    const Format format = parse_format(recording.description().output.format);
    recording.write_digest_only(target, internal::interpret(*output, format));
    return true;
  }
  internal::write_file(target, internal::InputFile::map(replayed.file).bytes);
  return false;
}

std::string compact_all(const Replay& replayed, const std::filesystem::path& folder) {
  std::int64_t digests = 0;
  std::int64_t bytes = 0;
  for (const Replay::Recording& one : replayed.recordings) {
    const std::filesystem::path target = folder / std::filesystem::path(one.file).filename();
    if (std::filesystem::exists(target))
      fail("{}: another recording has its name; compact one folder at a time", one.file);
    digests += internal::about(one.file, [&] { return compact_into(one, target); }) ? 1 : 0;
    bytes += static_cast<std::int64_t>(std::filesystem::file_size(target));
  }
  return fmt::format("{} recordings in {} bytes; {} now keep only a digest of their output\n",
                     internal::grouped(std::ssize(replayed.recordings)), internal::grouped(bytes),
                     internal::grouped(digests));
}

}  // namespace

void add_compact(const Command& program) {
  struct Arguments {
    std::vector<std::string> paths;
    std::string output;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Command command = program.subcommand(
      "compact", "Copy recordings, with digests for the large outputs that the model reproduces");
  command.required("PATH", "", "Recordings, or folders to search for *.lbrec", arguments->paths);
  command.required("-o,--output", "FOLDER", "A new folder", arguments->output);
  command.action([arguments] {
    ProgressLine progress;
    const Replay replayed = replay(arguments->paths, {.progress = progress.callback()});
    std::error_code error;
    if (!std::filesystem::create_directory(arguments->output, error)) {
      fail("{}: {}; name a new folder inside one that exists", arguments->output,
           error ? error.message() : "it exists");
    }
    try {
      print(compact_all(replayed, arguments->output));
    } catch (...) {
      std::filesystem::remove_all(arguments->output, error);
      throw;
    }
    return Exit::success;
  });
}

}  // namespace lastbit::cli
