// What the program writes to its standard streams.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "lastbit/gemm.hpp"

namespace lastbit::cli {

/// To standard output. Throws InputError if that fails, as on a full disk, and fails if an input has changed.
void print(std::string_view text);

/// Prints `text`, and writes `json` to `json_path`. A path of `-` prints the JSON in place of the text.
void publish(const std::string& text, const std::string& json, const std::optional<std::string>& json_path);

/// Shows on standard error, if that is a terminal, how far a long run has come, and wipes the line after it.
class ProgressLine {
 public:
  ProgressLine() = default;
  ~ProgressLine() { wipe(); }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  [[nodiscard]] Progress callback();

 private:
  using Clock = std::chrono::steady_clock;

  void show(double share);
  void wipe();

  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_ = start_;
  bool visible_ = false;
};

}  // namespace lastbit::cli
