// One `--arg` of `run`.
#pragma once

#include <string>

#include "lastbit/ptx.hpp"
#include "lastbit/tensor.hpp"

namespace lastbit::cli {

class KernelArgument {
 public:
  /// Reads no file. Throws InputError if the text has none of the forms.
  explicit KernelArgument(const std::string& text);

  /// The file that it reads, or empty.
  [[nodiscard]] const std::string& source() const { return source_; }
  /// The file that it writes, or empty.
  [[nodiscard]] const std::string& destination() const { return destination_; }

  /// Reads its file. A pointer points into `memory()`.
  [[nodiscard]] ptx::Argument load();
  [[nodiscard]] const Tensor& memory() const { return memory_; }

 private:
  std::string text_;
  std::string kind_;
  std::string source_;
  std::string destination_;
  /// Of an `out` or of a value.
  Format format_ = formats::u8;
  Shape shape_;
  std::uint64_t code_ = 0;
  Tensor memory_;
};

}  // namespace lastbit::cli
