#include "lastbit/replay.hpp"

#include <filesystem>

#include "case/recording.hpp"
#include "check/difference.hpp"
#include "kernel/problem.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "tensor/interpret.hpp"

namespace lastbit {
namespace {

using namespace internal;

std::vector<std::string> find_recordings(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (!fs::is_directory(path, error)) return {path};
  std::vector<std::string> found;
  for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() == recording_extension) found.push_back(entry->path().string());
  }
  if (error) fail("{}: cannot search it: {}", path, error.message());
  if (found.empty()) {
    fail("{}: holds no {} recording; convert published data first, with tools/import/import_recordings.py",
         path, recording_extension);
  }
  std::ranges::sort(found);
  return found;
}

Replay::Recording replay_file(const std::string& file, const ReplayOptions& options) {
  const Recording recording = read_recording(file);
  Replay::Recording result{.file = file,
                           .op = recording.op,
                           .origin = recording.provenance.origin,
                           .device = recording.provenance.device,
                           .source = recording.provenance.source,
                           .method = recording.provenance.method,
                           .not_judged = recording.not_modelled,
                           .elements = recording.output.size()};
  if (!recording.gemm) return result;

  GemmOptions gemm_options = recording.gemm->options;
  gemm_options.threads = options.threads;
  gemm_options.path = options.path;
  const Problem problem = make_problem(recording.gemm->a, recording.gemm->b, gemm_options);
  require_comparable(recording.output, problem.shape);
  Tensor golden(problem.out_format, problem.shape);
  solve(problem, gemm_options, golden);

  const Report report = measure_difference(interpret(recording.output, problem.out_format), golden);
  result.unit = problem.instruction.unit->info;
  result.mismatches = report.mismatches;
  if (!report.worst.empty()) {
    const Report::Element& worst = report.worst.front();
    result.worst_mismatch =
        fmt::format("at {} the recording has {} and the model {}", bracketed(worst.index),
                    hex_code(worst.got, report.format), hex_code(worst.golden, report.format));
  }
  return result;
}

}  // namespace

bool Replay::passed() const {
  return std::ranges::any_of(recordings, [](const Recording& one) { return one.not_judged.empty(); }) &&
         std::ranges::all_of(recordings, [](const Recording& one) { return one.mismatches == 0; });
}

Replay replay(const std::vector<std::string>& paths, const ReplayOptions& options) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    const std::vector<std::string> found = find_recordings(path);
    files.insert(files.end(), found.begin(), found.end());
  }
  Replay result;
  for (const std::string& file : files) {
    result.recordings.push_back(about(file, [&] { return replay_file(file, options); }));
    if (options.progress)
      options.progress(static_cast<double>(result.recordings.size()) / static_cast<double>(files.size()));
  }
  return result;
}

}  // namespace lastbit
