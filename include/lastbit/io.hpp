// Tensors in files: .npy, safetensors and raw dumps. docs/files.md has the rules and limits.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lastbit/tensor.hpp"

namespace lastbit {

struct LoadOptions {
  /// The format wanted. Unsigned integers and raw bytes are then its bit patterns. Floats are values, which
  /// must be exact in it; tf32 takes any f32 word. Without it the tensor has the file's own type.
  std::optional<Format> format{};
  /// Needed for a raw file. Any other file must agree with it.
  std::optional<Shape> shape{};
  /// For a raw file: the elements from the start of one row to the start of the next.
  std::optional<std::int64_t> leading_dimension{};
};

/// Reads `PATH`, or `PATH:KEY` for one tensor of several. The result may be a read-only map of the file.
[[nodiscard]] Tensor load(const std::string& source, const LoadOptions& options = {});

/// Writes safetensors to `*.safetensors` or `*.safetensors:KEY`, bare elements to `*.bin` or `*.raw`, and
/// otherwise .npy. An existing file is replaced whole or, on any failure, left as it was.
void save(const std::string& destination, const Tensor& tensor);

}  // namespace lastbit
