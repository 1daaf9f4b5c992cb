// Signals belong to the host program. One that handles them learns here which files the library has in hand.
#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>

namespace lastbit::internal {

/// Each hook may be null, may be called on any thread, and may throw to stop the work.
struct FileObserver {
  void (*mapped)(const std::string& path, const struct stat& status, std::string_view bytes) = nullptr;
  /// An output is about to take its place.
  void (*committing)() = nullptr;
  /// An unfinished output has a name, which would outlast the program.
  void (*named_temporary)(const std::string& path) = nullptr;
};

/// Set it before the first file is opened.
inline FileObserver file_observer{};

}  // namespace lastbit::internal
