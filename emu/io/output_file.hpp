#pragma once

#include <string>
#include <string_view>

#include "lastbit/tensor.hpp"

namespace lastbit::internal {

/// Writes beside the destination and renames on commit(), so that the destination is whole or untouched.
/// A device or a pipe, which cannot be replaced, is written directly.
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

 private:
  [[noreturn]] void fail_with(int error) const;

  std::string path_;
  std::string target_;     // The path with its symbolic links followed.
  std::string temporary_;  // Empty if there is nothing to rename or remove.
  int descriptor_ = -1;
};

void write_file(const std::string& path, std::string_view bytes);

}  // namespace lastbit::internal
