#include <filesystem>
#include <memory>

#include "commands.hpp"
#include "lastbit/replay.hpp"
#include "recording/recording.hpp"
#include "support/fail.hpp"
#include "support/held_signals.hpp"
#include "support/text.hpp"
#include "tensor/interpret.hpp"
#include "terminal.hpp"
#include "unfinished.hpp"

namespace lastbit::cli {
namespace {

using internal::fail;

// Below this, the bits cost little more than the rest of the file, and they say where a later change differs.
constexpr std::int64_t small_output_bytes = 2048;

// The model can give back an output that it reproduces. Any other is evidence that nothing else holds,
// and a schedule that a check found cannot be found again from a digest.
bool compact_into(const Replay::Recording& replayed, const std::string& target) {
  const internal::Recording recording(replayed.file);
  const std::optional<Tensor> output = recording.output();
  if (output && replayed.not_judged.empty() && replayed.mismatches == 0 && !replayed.verdict &&
      output->size() * output->format().bytes() > small_output_bytes) {
    const Format format = parse_format(recording.description().output.format);
    recording.write_digest_only(target, internal::interpret(*output, format));
    return true;
  }
  internal::write_file(target, internal::InputFile::map(replayed.file).bytes);
  return false;
}

void make_unfinished_folder(const std::string& path) {
  const internal::HeldSignals held;
  if (std::error_code error; !std::filesystem::create_directory(path, error))
    fail("{}: {}; name a new folder inside one that exists", path, error ? error.message() : "it exists");
  add_unfinished(path);
}

std::string compact_all(const Replay& replayed, const std::filesystem::path& folder) {
  std::int64_t digests = 0;
  std::int64_t bytes = 0;
  for (const Replay::Recording& one : replayed.recordings) {
    const std::filesystem::path target = folder / std::filesystem::path(one.file).filename();
    if (std::filesystem::exists(target))
      fail("{}: another recording has its name; compact one folder at a time", one.file);
    add_unfinished(target);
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
    make_unfinished_folder(arguments->output);
    try {
      print(compact_all(replayed, arguments->output));
    } catch (...) {
      remove_unfinished();
      throw;
    }
    return Exit::success;
  });
}

}  // namespace lastbit::cli
