#pragma once

#include <functional>
#include <list>
#include <string>
#include <string_view>

#include "lastbit/tensor.hpp"

namespace lastbit::internal {

/// Writes beside the destination and renames on commit(), so that the destination is whole or untouched.
/// Until then the file has no name, where the file system allows that, so even a killed program leaves
/// nothing. A device or a pipe, which cannot be replaced, is written directly.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  /// Throws the error that opening `path` would, so that it comes before a long computation.
  static void require_writable(const std::string& path);

  void write(std::string_view bytes);
  /// The bare elements, in row-major order.
  void write(const Tensor& tensor);
  void commit();
  /// No signal comes between them, and a full disk leaves none of them.
  static void commit_together(std::list<OutputFile>& files);

 private:
  void open_unnamed();
  /// `create` makes a file of that name, or fails and sets errno.
  void name_temporary(const std::function<bool(const char*)>& create);
  void sync();
  void take_place();
  [[noreturn]] void fail_with(int error) const;

  std::string path_;
  std::string target_;     // The path with its symbolic links followed. Empty for a device or a pipe.
  std::string temporary_;  // Empty if there is nothing to rename or remove.
  int descriptor_ = -1;
};

void write_file(const std::string& path, std::string_view bytes);

}  // namespace lastbit::internal
