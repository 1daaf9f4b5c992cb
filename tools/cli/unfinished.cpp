#include "unfinished.hpp"

#include <unistd.h>

#include <csignal>

#include "io/file_observer.hpp"
#include "signal_list.hpp"
#include "support/held_signals.hpp"

namespace lastbit::cli {
namespace {

SignalList<std::string> unfinished_paths;

// The shell must still see that the signal ended us, or a script would go on after Ctrl-C.
void clean_up_and_stop(int signal) {
  remove_unfinished();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void clean_up_when_stopped() {
  internal::file_observer.named_temporary = add_unfinished;
  for (const int signal : internal::stop_signals) {
    struct sigaction action{};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_handler = clean_up_and_stop;
    sigfillset(&action.sa_mask);
    sigaction(signal, &action, nullptr);
  }
}

void add_unfinished(const std::string& path) { unfinished_paths.add(path); }

void remove_unfinished() {
  for (const auto* node = unfinished_paths.newest(); node != nullptr; node = node->older) {
    if (unlink(node->item.c_str()) != 0) rmdir(node->item.c_str());
  }
}

}  // namespace lastbit::cli
