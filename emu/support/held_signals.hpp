#pragma once

#include <array>
#include <csignal>

namespace lastbit::internal {

/// Those by which a user, a shell or a scheduler ends a program.
inline constexpr std::array stop_signals{SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXCPU};

/// While it lives, those signals wait for this thread, so that a few steps are taken together. It changes no
/// handler.
class HeldSignals {
 public:
  HeldSignals() {
    sigset_t held{};
    sigemptyset(&held);
    for (const int signal : stop_signals) sigaddset(&held, signal);
    pthread_sigmask(SIG_BLOCK, &held, &saved_);
  }
  ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;

 private:
  sigset_t saved_{};
};

}  // namespace lastbit::internal
