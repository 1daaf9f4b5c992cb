#include "terminal.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "input_watch.hpp"
#include "io/output_file.hpp"
#include "support/fail.hpp"

namespace lastbit::cli {

void print(std::string_view text) {
  require_steady_inputs();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    internal::fail("cannot write to standard output: {}", std::generic_category().message(errno));
  }
}

void publish(const std::string& text, const std::string& json, const std::optional<std::string>& json_path) {
  if (!json_path || *json_path == "-") {
    print(json_path ? json : text);
    return;
  }
  // The file appears last, so that a failure of either leaves none.
  internal::OutputFile file(*json_path);
  file.write(json);
  print(text);
  file.commit();
}

Progress ProgressLine::callback() {
  if (isatty(STDERR_FILENO) == 0) return {};
  return [this](double share) { show(share); };
}

void ProgressLine::show(double share) {
  const Clock::time_point now = Clock::now();
  if (share >= 1) {
    wipe();
    start_ = now;  // A check may have a second pass.
  } else if (now - shown_ >= std::chrono::milliseconds(250)) {
    const double left = std::chrono::duration<double>(now - start_).count() * (1 - share) / share;
    std::fprintf(stderr, "\r%3.0f%% done, about %.0f s left\x1b[K", 100 * share, left);
    shown_ = now;
    visible_ = true;
  }
}

void ProgressLine::wipe() {
  if (visible_) std::fputs("\r\x1b[K", stderr);
  visible_ = false;
}

}  // namespace lastbit::cli
