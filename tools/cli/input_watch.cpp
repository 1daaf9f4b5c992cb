#include "input_watch.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <map>
#include <mutex>
#include <set>
#include <stdexcept>

#include "io/file_identity.hpp"
#include "io/file_observer.hpp"
#include "signal_list.hpp"
#include "support/interrupt.hpp"
#include "support/text.hpp"
#include "unfinished.hpp"

namespace lastbit::cli {
namespace {

struct MappedInput {
  std::uintptr_t start;
  std::size_t size;
  std::string last_words;
};

SignalList<MappedInput> mapped_inputs;

std::mutex watch_mutex;
std::map<std::string, struct stat> first_seen;
// Those that were mapped since the last output took its place. The earlier ones have done their work.
std::set<std::string> in_use;

std::string change_message(const std::string& path) {
  return fmt::format("{}: {}", internal::printable(path, 4096), internal::changed_file_message);
}

// Not an InputError, which the library may take for a fault of one recording or of one trial.
[[noreturn]] void refuse_changed(const std::string& path) { throw std::runtime_error(change_message(path)); }

void note_mapping(const std::string& path, const struct stat& status, std::string_view bytes) {
  const std::string_view wipe_progress = isatty(STDERR_FILENO) != 0 ? "\r\x1b[K" : "";
  mapped_inputs.add({.start = reinterpret_cast<std::uintptr_t>(bytes.data()),
                     .size = bytes.size(),
                     .last_words = fmt::format("{}lastbit: {}\n", wipe_progress, change_message(path))});
  const std::scoped_lock lock(watch_mutex);
  in_use.insert(path);
  // Two tensors of one container must come from the same version of it.
  const struct stat& first = first_seen.try_emplace(path, status).first->second;
  if (!internal::is_same_file(first, status) || internal::was_written_between(first, status))
    refuse_changed(path);
}

void confirm_inputs() {
  require_steady_inputs();
  const std::scoped_lock lock(watch_mutex);
  in_use.clear();
}

void on_bus_error(int signal, siginfo_t* fault, void* /*context*/) {
  // Every thread that reads the file comes here, and one speaks.
  static std::atomic_flag taken;
  while (taken.test_and_set()) pause();
  remove_unfinished();
  // An address may have served several files in turn, so the newest comes first.
  for (const auto* node = mapped_inputs.newest(); node != nullptr; node = node->older) {
    const MappedInput& input = node->item;
    if (reinterpret_cast<std::uintptr_t>(fault->si_addr) - input.start >= input.size) continue;
    [[maybe_unused]] const ssize_t written =
        write(STDERR_FILENO, input.last_words.data(), input.last_words.size());
    _exit(static_cast<int>(Exit::bad_input));
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

Exit with_inputs_watched(const std::function<Exit()>& run) {
  internal::file_observer.mapped = note_mapping;
  internal::file_observer.committing = confirm_inputs;
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);

  // A long run need not go on to its end.
  using Clock = std::chrono::steady_clock;
  const internal::Interruptible now_and_then([due = Clock::now()]() mutable {
    if (Clock::now() < due) return;
    require_steady_inputs();
    due = Clock::now() + std::chrono::milliseconds(500);
  });
  try {
    return run();
  } catch (...) {
    require_steady_inputs();
    throw;
  }
}

void require_steady_inputs() {
  const std::scoped_lock lock(watch_mutex);
  for (const std::string& path : in_use) {
    const struct stat& first = first_seen.at(path);
    // A file that was removed, or replaced by a rename, lives on in its map.
    if (struct stat now{}; stat(path.c_str(), &now) == 0 && internal::is_same_file(first, now) &&
                           internal::was_written_between(first, now)) {
      refuse_changed(path);
    }
  }
}

}  // namespace lastbit::cli
