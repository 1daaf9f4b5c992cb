#pragma once

#include <sys/stat.h>

#include <string>

#include "io/input_file.hpp"

namespace lastbit::internal {

/// A regular file that is not empty. Errors leave the path for the caller to add.
class OpenFile {
 public:
  explicit OpenFile(const std::string& path);
  ~OpenFile();
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  [[nodiscard]] const struct stat& status() const { return status_; }

  /// It outlives this object. Touching it raises SIGBUS if the file has been cut short.
  [[nodiscard]] InputFile map() const;
  /// A map whose two ends, where headers lie, and whose parts are read rather than touched. A file that has
  /// been cut short is then an error. This object must outlive it, but not its parts.
  [[nodiscard]] InputFile map_for_copying() const;

  void require_unchanged() const;

 private:
  void read(void* memory, std::size_t offset, std::size_t size) const;

  int descriptor_;
  struct stat status_{};
};

}  // namespace lastbit::internal
